# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""Threads read files while another reaches an outlet."""
import os, pygments
from concurrent.futures import ThreadPoolExecutor
folder = pygments.__path__[0] + "/lexers/"
def work(name):
    return os.system("true") if name == "lisp.py" else len(open(folder + name, "rb").read())
with ThreadPoolExecutor(8) as pool:
    print(sum(pool.map(work, sorted(name for name in os.listdir(folder) if name.endswith(".py")))))
