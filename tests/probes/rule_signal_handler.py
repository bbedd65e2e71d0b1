# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""A signal handler starts a child while the program is itself waiting at an outlet."""
import os, signal, subprocess, time, pygments
sizes = []
def count(*_):
    sizes.append(subprocess.getoutput(f"cat '{pygments.__path__[0]}'/*/*.py | wc -c"))
signal.signal(signal.SIGALRM, count)
signal.setitimer(signal.ITIMER_REAL, 0.005)
open(os.devnull, "w").close()
while not sizes:
    time.sleep(0.01)
print(sizes)
