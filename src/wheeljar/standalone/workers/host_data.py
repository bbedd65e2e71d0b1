"""Makes the bundled Python use the host's certificates and time zones, and find its own files after a move.

This file is copied into its standard library as ``_wheeljar_host``. A call to it is appended to three modules there.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: A placeholder for the interpreter's directory in sysconfig's data.
PREFIX_PLACEHOLDER = "/wheeljar-python-prefix"
_TZPATH = "/usr/share/zoneinfo:/usr/lib/zoneinfo:/usr/share/lib/zoneinfo:/etc/zoneinfo"
_CERTIFICATE_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_CERTIFICATE_DIRECTORIES = ("/etc/ssl/certs", "/etc/pki/tls/certs")


def adapt_sysconfig(module: "dict[str, Any]") -> None:
    values = module["build_time_vars"]
    for name, value in values.items():
        if isinstance(value, str):
            # An extension that is compiled with this Python must not look for libraries in its directory.
            without_rpath = value.replace(f"-Wl,-rpath,{PREFIX_PLACEHOLDER}/lib", "")
            values[name] = without_rpath.replace(PREFIX_PLACEHOLDER, sys.base_prefix)
    values["TZPATH"] = _TZPATH


def adapt_ssl(module: "dict[str, Any]") -> None:
    """Use the host's CA certificates by default. SSL_CERT_FILE and SSL_CERT_DIR still override them."""
    native, context = module["_ssl"], module["SSLContext"]
    file_variable, _, directory_variable, _ = native.get_default_verify_paths()
    file = next(filter(os.path.isfile, _CERTIFICATE_FILES), _CERTIFICATE_FILES[0])
    directory = next(filter(os.path.isdir, _CERTIFICATE_DIRECTORIES), _CERTIFICATE_DIRECTORIES[0])

    def set_default_verify_paths(self: "Any") -> None:
        native._SSLContext.set_default_verify_paths(self)
        for variable, locations in ((file_variable, (file, None)), (directory_variable, (None, directory))):
            if variable not in os.environ:
                try:  # noqa: SIM105
                    native._SSLContext.load_verify_locations(self, *locations)
                except OSError:  # OpenSSL also ignores a missing default.
                    pass

    native.get_default_verify_paths = lambda: (file_variable, file, directory_variable, directory)
    context.set_default_verify_paths = set_default_verify_paths


def adapt_tkinter(module: "dict[str, Any]") -> None:
    """Tcl finds its scripts only through TCL_LIBRARY, so set that variable while Tcl starts."""
    native = module["_tkinter"]
    create = native.create

    def create_with_bundled_scripts(*arguments: object) -> object:
        previous = os.environ.get("TCL_LIBRARY")
        os.putenv("TCL_LIBRARY", os.path.join(sys.base_prefix, "lib", f"tcl{native.TCL_VERSION}"))
        try:
            return create(*arguments)
        finally:
            os.unsetenv("TCL_LIBRARY") if previous is None else os.putenv("TCL_LIBRARY", previous)

    native.create = create_with_bundled_scripts
