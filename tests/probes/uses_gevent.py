# /// script
# requires-python = ">=3.11"
# dependencies = ["gevent", "pygments"]
# ///
"""Imports in a greenlet after monkey-patching, and gevent's own way of starting a child."""
from gevent import monkey
monkey.patch_all()
import importlib, subprocess
import gevent
module = gevent.spawn(importlib.import_module, "pygments.lexers.c_cpp").get()
print(len(subprocess.check_output(["cat", module.__file__])))
