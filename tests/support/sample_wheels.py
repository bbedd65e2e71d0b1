"""Small sample wheels that together use the features of real packages."""

import sysconfig

from support.factories import NATIVE_TAG, compile_c, make_wheel
from support.processes import run

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nbm90IGEgcmVhbCBvbmU=\n-----END CERTIFICATE-----\n"
KIT = {
    "kit/__init__.py": "import os\nDIRECTORY = os.path.dirname(__file__)\n",
    "kit/__main__.py": "import sys\nprint(__name__, __spec__.name, sys.argv[1:])\n",
    "kit/cli.py": """
        import argparse

        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("words", nargs="*")
            print("kit says", *parser.parse_args().words)
    """,
    "kit/faulty.py": '''
        """A docstring."""
        import warnings

        def fail():
            raise ValueError("as promised")

        def check():
            assert False
            return "unchecked"

        warnings.warn("kit.faulty is old", DeprecationWarning, stacklevel=2)
    ''',
    "kit/unparsable.py": "def (:\n",
    "kit/latin.py": b"# coding: latin-1\r\nTEXT = '\xe9'\r\n",
    "kit/value.py": "VALUE = 1\n",
    "kit/plugins/__init__.py": "",
    "kit/plugins/first.py": "NAME = 'first'\n",
    "kit/plugins/second/__init__.py": "NAME = 'second'\n",
    "kit/tests/__init__.py": "",
    "kit/tests/check.py": "RESULT = 1 is 1\n",
    "kit/tests/sample.txt": "a sample\n",
    "kit/tests/rows.json.gz": "rows\n",
    "kit/data/words.txt": "alpha\nbeta\n",
    "kit/data/deep/er/naïve name.json": "{}\n",
    # Enough files that the launcher does not unpack the wheel before the program starts.
    **{f"kit/many/{number}.txt": "" for number in range(20)},
    "kit/data/trust.pem": CERTIFICATE,
    "kit/include/kit.h": "#define KIT 7\n",
    "kit/types.pyi": "VALUE: int\n",
    "kit/tool.sh": "#!/bin/sh\necho tool ran\n",
    "kit/_vendor/vendored.py": "WHERE = 'vendored'\n",
    "single.py": "ALONE = True\n",
    ".data/data/share/kit/shared.txt": "shared\n",
    ".data/scripts/kit-legacy": "#!python\nimport kit\nprint('legacy ran')\n",
    ".data/scripts/kit-shell": "#!/bin/sh\necho shell ran\n",
    ".data/scripts/kit-wrapper": "#!/bin/sh\nexec python -m kit\n",
    ".data/headers/kit_api.h": "int kit(void);\n",
    ".data/purelib/from_purelib.py": "FOUND = True\n",
}
ENTRY_POINTS = "[console_scripts]\nkit = kit.cli:main\n[kit.plugins]\nfirst = kit.plugins.first:NAME\n"
_EXTENSION = r"""
#include <Python.h>
int middle(void);
static PyObject *answer(PyObject *self, PyObject *unused) { return PyLong_FromLong(middle()); }
static PyObject *first_line(PyObject *self, PyObject *path) {
    char line[80] = "";
    FILE *file = fopen(PyUnicode_AsUTF8(path), "r");
    if (!file) return PyErr_SetFromErrno(PyExc_OSError);
    fgets(line, sizeof line, file);
    fclose(file);
    return PyUnicode_FromString(line);
}
static PyObject *append(PyObject *self, PyObject *path) {
    FILE *file = fopen(PyUnicode_AsUTF8(path), "a");
    if (!file) return PyErr_SetFromErrno(PyExc_OSError);
    fputs("appended\n", file);
    fclose(file);
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {
    {"answer", answer, METH_NOARGS}, {"first_line", first_line, METH_O}, {"append", append, METH_O}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "core", NULL, -1, methods};
PyMODINIT_FUNC PyInit_core(void) {
    PyObject *core = PyModule_Create(&module);
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(core, Py_MOD_GIL_NOT_USED);
#endif
    return core;
}
"""


def make_pure_wheels(directory):
    return [
        make_wheel(directory, "kit", KIT, entry_points=ENTRY_POINTS, executable=["kit/tool.sh"]),
        make_wheel(directory, "space-one", {"space/one/__init__.py": "N = 1\n", "space/deep/a.py": "N = 'a'\n"}),
        make_wheel(
            directory, "space-two", {"space/two.py": "N = 2\n", "space/deep/b.py": "N = 'b'\n", "space/two.txt": "2"}
        ),
    ]


def make_startup_wheel(directory):
    files = {
        "startup.pth": "# a comment\nstartup_extra\nimport startup_hook\n",
        "startup_extra/added_by_pth.py": "ADDED = True\n",
        "startup_hook.py": "import sys\nsys.hooked = True\ndef start():\n    sys.started = True\n",
        "later.start": "startup_hook:start\n",
        "sitecustomize.py": "import sys\nsys.customized = True\n",
    }
    return make_wheel(directory, "startup", files)


def get_extension_options(python):
    """Return the compiler options and the file suffix of an extension module for ``python``."""
    query = "import sysconfig; print(sysconfig.get_path('include'), sysconfig.get_config_var('EXT_SUFFIX'))"
    include, suffix = run(python, "-c", query).stdout.split()
    return ("-shared", "-fPIC", f"-I{include}"), suffix


def make_native_wheels(directory, python):
    """Write three wheels: an extension module, a library that it links to, and that library's dependency."""
    options, suffix = get_extension_options(python)
    shared = ("-shared", "-fPIC")
    bottom = compile_c("int bottom(void) { return 40; }", *shared)
    middle = compile_c(
        "int bottom(void); int middle(void) { return bottom() + 2; }",
        *shared,
        "-Wl,-rpath,$ORIGIN/../bottom",
        libraries={"libbottom.so.1": bottom},
    )
    core = compile_c(_EXTENSION, *options, "-Wl,-rpath,$ORIGIN/../middle", libraries={"libmiddle.so": middle})
    program = compile_c('#include <stdio.h>\nint main(void) { puts("program ran"); }')
    machine = sysconfig.get_platform().rpartition("-")[2]
    tag = NATIVE_TAG.replace(f"linux_{machine}", f"manylinux_2_17_{machine}")
    fast = {
        "fast/__init__.py": "",
        f"fast/core{suffix}": core,
        "fast/core.py": "SLOW = True\n",
        "fast/program": program,
    }
    return [
        make_wheel(directory, "fast", fast, tag=tag, executable=["fast/program"]),
        make_wheel(directory, "middle", {"middle/__init__.py": "", "middle/libmiddle.so": middle}, tag=tag),
        make_wheel(directory, "bottom", {"bottom/__init__.py": "", "bottom/libbottom.so.1": bottom}, tag=tag),
    ]
