# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["eventlet", "pygments"]
# ///
"""Monkey-patching replaces every lock in the process, and complains of any that it cannot."""
import warnings
warnings.simplefilter("ignore")
import eventlet
eventlet.monkey_patch()
import importlib, os
print(eventlet.spawn(importlib.import_module, "pygments.lexers.c_cpp").wait().__name__, flush=True)
print(os.waitpid(os.fork() or os._exit(0), 0)[1])
