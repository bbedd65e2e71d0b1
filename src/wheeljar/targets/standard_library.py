"""Looks up entry points in the standard library of a Python interpreter."""

import os
import subprocess
from enum import Enum
from pathlib import Path
from typing import NamedTuple

#: Added after Python 3.10. An archive may run on a Python that lacks one, whichever Python it was built for.
RECENT_MODULES = frozenset({"annotationlib", "compression", "profiling", "tomllib"})
_TIMEOUT_SECONDS = 20
#: Only importing shows names such as ``os.path``, which a module creates as it runs. A module that is run as a program
#: is only located.
_LOOKUP_SCRIPT = """
import os, site, sys
from importlib import import_module
from importlib.util import find_spec

def exit_with(status, file=""):
    os.write(output, os.fsencode(f"{status} {file}"))
    os._exit(0)

def locate_module(name):
    parent = name.rpartition(".")[0]
    if parent and (parent.endswith(".__main__") or not locate_module(parent)):
        return None
    if parent and not hasattr(import_module(parent), "__path__") and name not in sys.modules:
        return None
    return find_spec(name)

output = os.dup(1)
os.dup2(2, 1)
# A few modules run a program as they are imported. Exit before one has any effect.
effects = ("subprocess.", "webbrowser.", "socket.", "os.mkdir", "os.system")
sys.addaudithook(lambda event, _: event.startswith(effects) and os._exit(0))
site.setquit(), site.setcopyright(), site.sethelper()
module, _, function = sys.argv.pop().partition(":")
if not locate_module(module.partition(".")[0]):
    exit_with("unknown")
if not (spec := locate_module(module)):
    exit_with("no-module")
if not function:
    if spec.submodule_search_locations is not None and not (spec := locate_module(f"{module}.__main__")):
        exit_with("no-main")
    exit_with("found" if spec.loader.get_code(spec.name) else "native")
first, *rest = function.split(".")
if "__main__" in (module.rpartition(".")[2], first):
    exit_with("unknown")
value = __import__(module, fromlist=[first])
file = getattr(value, "__file__", "")
for name in (first, *rest):
    if not hasattr(value, name):
        exit_with("no-function", file)
    value = getattr(value, name)
exit_with("found" if callable(value) else "not-callable")
"""


class LookupStatus(Enum):
    FOUND = "found"
    #: This Python lacks the whole package, or cannot import it. Another installation may differ, as with tkinter.
    UNKNOWN = "unknown"
    NO_MODULE = "no-module"
    NO_MAIN = "no-main"
    #: It is not written in Python, so ``python -m`` cannot run it.
    NATIVE = "native"
    NO_FUNCTION = "no-function"
    NOT_CALLABLE = "not-callable"


class LookupResult(NamedTuple):
    status: LookupStatus
    #: The source of a module that lacks the function, if it has one.
    source: bytes | None = None


def look_up_entry_point(executable: Path, reference: str) -> LookupResult:
    """Check whether ``executable`` can run ``reference``, a standard library ``module`` or ``module:function``."""
    command = [str(executable), "-I", "-S", "-B", "-c", _LOOKUP_SCRIPT, reference]
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False
        )
        status, _, file = os.fsdecode(result.stdout).partition(" ")
        return LookupResult(LookupStatus(status), Path(file).read_bytes() if file.endswith(".py") else None)
    except OSError, ValueError, subprocess.TimeoutExpired:
        return LookupResult(LookupStatus.UNKNOWN)
