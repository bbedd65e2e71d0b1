# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""A path starts at the descriptor of a folder outside the environment."""
import os, pygments
root = os.open("/", os.O_RDONLY)
print(os.stat(pygments.__path__[0][1:] + "/lexers/rust.py", dir_fd=root).st_size)
