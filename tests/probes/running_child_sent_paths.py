# /// script
# requires-python = ">=3.11"
# dependencies = ["rich", "matplotlib-fontja"]
# ///
"""A long-running child (git's batch mode) is sent paths of a font and of a module."""
import importlib.util, subprocess, rich.console
folder = importlib.util.find_spec("matplotlib_fontja").submodule_search_locations[0]
for path in (folder + "/fonts/ipaexg.ttf", rich.console.__file__):
    child = subprocess.Popen(["git", "hash-object", "--stdin-paths"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    child.stdin.write(path + "\n"); child.stdin.close(); print(repr(child.stdout.readline()), child.wait())
