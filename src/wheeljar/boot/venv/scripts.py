"""The files that an installer generates: scripts that name their interpreter, and RECORD."""

import os

from ..archive import index
from ..system.syscalls import IS_WINDOWS, SEP
from . import layout

#: The program that starts a console script on Windows. An archive for any architecture has only x86_64's.
WINDOWS_STUB = "BOOT-INF/index/script-stub-{machine}.exe"
WINDOWS_SCRIPT_SUFFIX = "-script.py"
#: Each holds the prefix of an environment that the user has activated.
ACTIVATION_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX")
_MAX_SHEBANG_BYTES = 127


def is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def render_entry_point(reference: str) -> bytes:
    """Return the body of a script that calls ``reference``, a ``module:function`` of two dotted names."""
    module, _, function = reference.partition(":")
    strip_suffix = f'    sys.argv[0] = sys.argv[0].removesuffix("{WINDOWS_SCRIPT_SUFFIX}").removesuffix(".exe")\n'
    return (
        "import sys\n"
        f"from {module} import {function.partition('.')[0]}\n"
        'if __name__ == "__main__":\n'
        f"{strip_suffix if IS_WINDOWS else ''}"
        f"    sys.exit({function}())\n"
    ).encode()


def quote_for_shell(text: str) -> str:
    return "'" + text.replace("'", "'\"'\"'") + "'"


def render_shebang(python: str) -> bytes:
    line = b"#!" + os.fsencode(python) + b"\n"
    if IS_WINDOWS:
        return f'#!"{python}"\n'.encode()
    if len(line) <= _MAX_SHEBANG_BYTES and python.split() == [python]:
        return line
    # The kernel splits a shebang at spaces and truncates it.
    return render_shell_header(os.fsencode(f'exec {quote_for_shell(python)} "$0" "$@"'))


def render_shell_header(command: bytes) -> bytes:
    """Render ``command`` for sh. After a form feed, only Python reads "#" as a comment, so a docstring stays first."""
    return b"#!/bin/sh\n\f#/ 2>/dev/null; " + command + b"\n"


def render_activation_wrapper(directory: str, name: str, *, is_python: bool = False) -> bytes:
    """Render a wrapper, for sh or Python, that runs ``name`` with ``directory`` (and its ``python``) first on PATH.

    A script that ``is_python`` names its interpreter, so it leaves PATH alone if the user has activated an environment.
    """
    script = f"{directory}/{name}"
    command = f'export PATH={quote_for_shell(directory)}:"$PATH"; exec {quote_for_shell(script)} "$@"'
    if is_python:
        activated_prefixes = "".join(f"${{{variable}-}}" for variable in ACTIVATION_VARIABLES)
        command = f'[ -n "{activated_prefixes}" ] || {command}'
    return (
        render_shell_header(os.fsencode(command))
        + f"import runpy\nrunpy.run_path({script!a}, run_name='__main__')\n".encode()
    )


def build_windows_executable(stub: bytes, shebang: bytes, source: bytes) -> bytes:
    import io
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), source)
    return stub + shebang + buffer.getvalue()


def rewrite_record(
    record: bytes, distribution: str, dist_info: str, data_root_path: str, added_paths: list[str]
) -> bytes:
    """Return ``record`` with each path replaced by its installed path, and with ``added_paths`` appended.

    ``data_root_path`` is the relative path from the parent of ``dist_info`` to the root of the data scheme.
    """
    lines = []
    for line in record.decode().splitlines():
        quote = '"' if line.startswith('"') else ""
        top, _, rest = line.removeprefix('"').partition("/")
        scheme, _, rest = rest.partition("/")
        if "/__pycache__/" in line:
            continue
        if top.endswith(".data") and _is_same_name(top.removesuffix(".data"), dist_info.removesuffix(".dist-info")):
            if scheme in (index.SCRIPTS, index.HEADERS, index.DATA):
                directory = layout.get_scheme_directory(scheme, distribution).replace(SEP, "/")
                rest = data_root_path + f"{directory}/{rest}".lstrip("/")
            # A script's first line changes, and so its hash.
            line = quote + (rest.rsplit(",", 2)[0] + ",," if scheme == index.SCRIPTS else rest)
        lines.append(line)
    lines += ['"' + path.replace('"', '""') + '",,' for path in added_paths]
    return "".join(line + "\n" for line in lines).encode()


def _is_same_name(name: str, other_name: str) -> bool:
    return normalize_name(name) == normalize_name(other_name)


def normalize_name(distribution: str) -> str:
    return distribution.lower().replace("-", "_").replace(".", "_")
