# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""A path leads in through the links in /proc, and has doubled slashes."""
import os, pygments
top = pygments.__path__[0]
print(os.path.getsize(f"/proc/self/root{top}/token.py"), os.path.getsize(f"/{top}//styles//monokai.py"))
os.chdir("/")
print(len(open(f"/proc/self/cwd{top}/lexers/../util.py").read()))
