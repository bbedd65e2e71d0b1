# /// script
# requires-python = ">=3.11"
# dependencies = ["libclang", "pybind11"]
# ///
"""A C compiler in the process, reading another wheel's headers."""
import os
import pybind11
from clang import cindex
source = "#if !__has_include(<pybind11/pybind11.h>)\n#error no header\n#endif\n"
included = os.path.join(os.path.dirname(pybind11.__file__), "include")
unit = cindex.Index.create().parse("a.c", [f"-I{included}"], [("a.c", source)])
print([diagnostic.spelling for diagnostic in unit.diagnostics])
