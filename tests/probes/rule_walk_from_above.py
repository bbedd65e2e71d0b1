# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""A walk comes down from the folder above the prefix, and never names a package."""
import os, pathlib, sys
os.chdir(os.path.dirname(sys.prefix))
found = pathlib.Path(os.path.basename(sys.prefix)).glob("lib/*/*/pygments/**/*.py")
print(sum(path.stat().st_size for path in found))
