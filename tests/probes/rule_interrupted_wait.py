# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""Exceptions from a signal handler keep breaking off the wait at an outlet."""
import os, signal, subprocess, pygments
def interrupt(*_):
    raise TimeoutError
signal.signal(signal.SIGALRM, interrupt)
for _ in range(20):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.003)
        os.nice(0)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except TimeoutError:
        pass
print(subprocess.getoutput(f"cat '{pygments.__path__[0]}'/*/*.py | cksum"))
