# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""ctypes reaches the C library through pythonapi, loading no library."""
import ctypes, pygments
print(ctypes.pythonapi.access((pygments.__path__[0] + "/filters/__init__.py").encode(), 4))
