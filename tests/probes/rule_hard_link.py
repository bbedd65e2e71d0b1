# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""A file that nothing has touched is linked to, copied by the kernel, and given a new mode."""
import os, pygments
top = pygments.__path__[0]
os.link(top + "/token.py", top + "/linked")
os.chmod(top + "/util.py", 0o600)
print(os.path.getsize(top + "/linked"), oct(os.stat(top + "/util.py").st_mode), flush=True)
os.sendfile(1, os.open(top + "/modeline.py", os.O_RDONLY), 0, 40)
os.remove(top + "/linked")
