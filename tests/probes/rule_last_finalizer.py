# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""The first outlet is in a finalizer that runs as the modules are cleared."""
import os, pygments
class Last:
    def __del__(self, system=os.system, top=pygments.__path__[0]):
        system(f"cat '{top}'/styles/*.py | wc -c")
last = Last()
