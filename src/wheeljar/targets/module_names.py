"""The top-level names in the standard library of a Python that is not installed, and so cannot be queried."""

import sys

#: The differences in ``sys.stdlib_module_names`` between each version and the one before it.
_ADDED_MODULES = {
    (3, 11): "_tokenize _typing tomllib",
    (3, 12): "_pydatetime _pylong _sha2",
    (3, 13): "_android_support _colorize _interpchannels _interpqueues _interpreters _ios_support _opcode_metadata "
    "_pyrepl _suggestions _sysconfig _wmi",
    (3, 14): "_apple_support _ast_unparse _hmac _py_warnings _remote_debugging _types _zstd annotationlib compression",
    (3, 15): "_math_integer profiling",
}
_REMOVED_MODULES = {
    (3, 11): "binhex",
    (3, 12): "_bootsubprocess _sha256 _sha512 asynchat asyncore distutils imp smtpd",
    (3, 13): "_crypt _msi aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib ossaudiodev "
    "pipes sndhdr spwd sunau telnetlib uu xdrlib",
    (3, 14): "_compression",
    (3, 15): "sre_compile sre_constants sre_parse",
}


def derive_standard_modules(minor: tuple[int, ...]) -> frozenset[str]:
    """Return the names of Python ``minor``, by undoing the later versions' changes to the running Python's."""
    added = (name for version, names in _ADDED_MODULES.items() if version > minor for name in names.split())
    removed = (name for version, names in _REMOVED_MODULES.items() if version > minor for name in names.split())
    return sys.stdlib_module_names.difference(added).union(removed)
