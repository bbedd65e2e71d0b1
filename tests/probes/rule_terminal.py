# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""A path is typed at a shell on a pseudo-terminal."""
import os, pty, pygments
child, terminal = pty.fork()
if not child:
    os.execv("/bin/sh", ["sh", "-c", 'read -r path; wc -c < "$path"'])
os.write(terminal, os.fsencode(pygments.__path__[0] + "/util.py\n"))
with open(terminal, "rb", 0) as screen:
    print([screen.readline() for _ in range(2)][1])
os.waitpid(child, 0)
