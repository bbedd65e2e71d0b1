# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""A Unix socket is bound in a package's folder that nothing has touched."""
import os, socket, stat, pygments
path = os.path.relpath(pygments.__path__[0] + "/filters/s")
with socket.socket(socket.AF_UNIX) as server:
    server.bind(path)
    print(stat.S_ISSOCK(os.stat(path).st_mode))
os.remove(path)
