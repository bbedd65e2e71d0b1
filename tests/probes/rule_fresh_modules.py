# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""The C modules are dropped and imported again, which gives new functions."""
import sys, pygments
del sys.modules["posix"]
import posix
print(posix.stat(pygments.__path__[0] + "/scanner.py").st_size)
