"""Files that run on the target's Python, and so use only Python 3.10 and the standard library."""
