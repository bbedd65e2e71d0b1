# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""The program lowers its limits on descriptors and file size, and then reads."""
import resource, pygments
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
resource.setrlimit(resource.RLIMIT_NOFILE, (8, 8))
print(len(open(pygments.__path__[0] + "/lexers/python.py", "rb").read()))
