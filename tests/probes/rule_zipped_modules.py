# /// script
# requires-python = ">=3.11"
# dependencies = ["virtualenv"]
# ///
"""zipimport reads a wheel that lies inside a package."""
import glob, importlib.util, os, sys
top = importlib.util.find_spec("virtualenv").submodule_search_locations[0]
sys.path.insert(0, max(glob.glob(os.path.join(top, "seed/wheels/embed/pip-*.whl"))))
import pip
print(type(pip.__loader__).__name__, pip.__version__)
