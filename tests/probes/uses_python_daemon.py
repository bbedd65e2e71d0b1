# /// script
# requires-python = ">=3.11"
# dependencies = ["python-daemon", "pygments"]
# ///
"""A daemon that has closed every descriptor goes on importing and reading."""
import os
import daemon
reading, writing = os.pipe()
if not os.fork():
    with daemon.DaemonContext(files_preserve=[writing], detach_process=True):
        from pygments.lexers import c_cpp
        os.write(writing, b"%d" % len(open(c_cpp.__file__).read()))
    os._exit(0)
os.close(writing)
print(int(os.read(reading, 100)))
