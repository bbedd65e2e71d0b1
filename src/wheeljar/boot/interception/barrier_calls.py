"""Wraps the barrier calls: those that could let anything but Python code open an environment's file or learn its path.

Examples are loading native code, starting a child process and connecting a socket. Each waits for unpacking to finish.

When in doubt, a call is a barrier call. So most lists here are allowlists, which cover what a new Python adds.
"""

import _imp
import _signal  # type: ignore[import-not-found]
import os
import sys
from _frozen_importlib_external import EXTENSION_SUFFIXES

from ..imports.loaders import is_standard_library
from ..imports.post_import_hooks import hook_finder
from ..system.syscalls import original_os
from .barrier import UnpackBarrier
from .patcher import FunctionWrapper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from .patcher import PreCallHook

#: The standard library's C modules that take no path, or whose few calls that do are wrapped below.
_ALLOWLISTED_MODULE_NAMES = """
    _abc _ast _asyncio _bisect _blake2 _bz2 _codecs _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr
    _codecs_tw _collections _contextvars _csv _datetime _decimal _elementtree _functools _hashlib _heapq _hmac _imp _io
    _json _locale _lsprof _lzma _math_integer _md5 _multibytecodec _multiprocessing _opcode _operator _overlapped
    _pickle _queue _random _sha1 _sha2 _sha256 _sha3 _sha512 _signal _sre _stat _statistics _string _struct _suggestions
    _symtable _sysconfig _thread _tokenize _tracemalloc _types _typing _uuid _warnings _weakref _wmi _zoneinfo _zstd
    array atexit binascii builtins cmath errno faulthandler fcntl gc grp itertools marshal math math.integer mmap msvcrt
    pwd pyexpat select sys termios time unicodedata zlib
"""
_ALLOWLISTED_MODULES = set(_ALLOWLISTED_MODULE_NAMES.split())
#: C modules that are allowlisted only when imported through one of the listed Python modules, which we then patch.
_PYTHON_MODULES_BY_C_MODULE = {
    "_ctypes": ["ctypes"],
    "_socket": ["socket", "ssl"],
    "_sqlite3": ["sqlite3"],
    "_ssl": ["ssl"],
}
#: In each of these modules, every function is a barrier call unless its name starts with one of these.
_ALLOWLISTED_CALLS = {
    os.name: """
        W _create_environ _get _inputhook _is_ _path_ _supports_ abort close confstr cpu_count ctermid device_encoding
        dup fdatasync fpathconf fspath fstat fsync get isatty kill lseek major makedev minor pipe pread read
        register_at_fork sched_get sched_yield set_blocking set_handle_inheritable set_inheritable strerror sysconf
        tcgetpgrp times ttyname umask uname unsetenv urandom waitstatus_to_exitcode
    """,
    "_interpreters": "get_ is_ list_",
    "_posixshmem": "",
    "_posixsubprocess": "",
    "_winapi": "CloseHandle GetACP GetCurrentProcess GetLastError GetStdHandle GetVersion LCMap Need _mimetypes",
    "resource": "get",
    "winreg": "Close Enum Expand Open Query",
}
_TEXT_OUTPUT_CALLS = (
    (os.name, "putenv"),
    ("_locale", "setlocale"),
    ("_locale", "bindtextdomain"),
    ("builtins", "input"),
)
#: Other barrier calls, keyed by the module whose import triggers their patching. For a class, the wait happens when
#: the module attribute is read.
_BARRIER_CALLS = {
    "ctypes": """
        ctypes.CDLL.__init__ ctypes.CDLL.__getitem__ ctypes.CFUNCTYPE ctypes.PYFUNCTYPE ctypes.WINFUNCTYPE
        _ctypes.dlopen _ctypes.dlsym _ctypes.LoadLibrary _ctypes.call_function _ctypes.call_cdeclfunction
    """,
    "_io": "_io.FileIO",
    "io": "io.FileIO",
    # Creating and binding a socket are not listed, because libraries do that just to test for IPv6. A socket cannot
    # pass on a path until it has a peer.
    "socket": """
        socket.socket.connect socket.socket.connect_ex socket.socket.listen socket.socket.send socket.socket.sendall
        socket.socket.sendto socket.socket.sendmsg socket.socket.sendfile socket.SocketType _socket.socket
        _socket.SocketType
    """,
    "sqlite3": """
        sqlite3.connect sqlite3.dbapi2.connect _sqlite3.connect
        sqlite3.Connection sqlite3.dbapi2.Connection _sqlite3.Connection
    """,
    "ssl": """
        ssl.SSLContext.__new__ ssl.SSLContext.load_verify_locations ssl.SSLContext.load_cert_chain
        ssl.SSLContext.load_dh_params _ssl._SSLContext _ssl._test_decode_cert
    """,
}
#: A path is recognized by its letters and digits alone, so that a line break or a wide encoding does not hide it.
_NON_ALPHANUMERIC_BYTES = bytes(code for code in range(256) if not bytes([code]).isalnum())


def install_hooks(barrier: UnpackBarrier) -> None:
    _hook_native_imports(barrier)
    _hook_output_calls(barrier)
    _hook_child_process_calls(barrier)
    patcher = barrier.patcher

    def create_barrier_hook(name: str) -> "PreCallHook":
        return lambda args, kwargs: barrier.wait_before_call(f"{name} is called", args, kwargs)

    def wrap_module_functions(module: "ModuleType") -> None:
        allowlisted_prefixes = tuple(_ALLOWLISTED_CALLS[module.__name__].split())
        for name, value in list(vars(module).items()):
            if type(value) is type(len) and not name.startswith(allowlisted_prefixes):
                patcher.wrap_function(module, name, create_barrier_hook(name))

    def wrap_listed_calls(module: "ModuleType") -> None:
        python_module = module.__name__.lstrip("_")  # It re-exports the classes of its C module.
        for reference in _BARRIER_CALLS[module.__name__].split():
            owner_name, _, name = reference.rpartition(".")
            owner = sys.modules.get(owner_name) or vars(module).get(owner_name.rpartition(".")[2])
            if owner is not None and isinstance(vars(owner).get(name), type):
                patcher.hook_attribute_read(
                    owner, name, lambda: barrier.unpack_remaining("a C class is used"), exempt_reader=python_module
                )
            elif owner is not None:
                patcher.wrap_function(owner, name, create_barrier_hook(reference))

    def intercept_bind(args: "tuple[Any, ...]", kwargs: "dict[str, Any]") -> None:
        if not isinstance(args[-1], tuple):
            barrier.wait_before_call("a socket is bound to a path", args)

    patcher.patch_on_import("socket", lambda module: patcher.wrap_function(module.socket, "bind", intercept_bind))
    for name in _ALLOWLISTED_CALLS:
        patcher.patch_on_import(name, wrap_module_functions)
    for name in _BARRIER_CALLS:
        patcher.patch_on_import(name, wrap_listed_calls)


def _is_allowlisted(name: str, origin: str | None) -> bool:
    is_standard = origin in (None, "built-in") or is_standard_library(original_os.dirname(origin or ""))
    # It is unpatched if another finder imported it without going through ``hook_finder``.
    if name in _PYTHON_MODULES_BY_C_MODULE or name in _ALLOWLISTED_CALLS:
        return is_standard and not hook_finder.hooked_modules.isdisjoint(_PYTHON_MODULES_BY_C_MODULE.get(name, [name]))
    return is_standard and name in _ALLOWLISTED_MODULES


def has_native_code() -> bool:
    """Whether one of the host's .pth files has already loaded native code."""
    for name, module in list(sys.modules.items()):
        origin = vars(module).get("__file__") if type(module).__name__ == "module" else ""
        is_native = name in sys.builtin_module_names or str(origin).endswith(tuple(EXTENSION_SUFFIXES))
        if is_native and not _is_allowlisted(name, origin):
            return True
    return False


def _hook_native_imports(barrier: UnpackBarrier) -> None:
    def intercept_native_import(args: "tuple[Any, ...]", kwargs: "dict[str, Any]") -> None:
        name, origin = args[0].name, getattr(args[0], "origin", None)
        if not _is_allowlisted(name, origin):
            barrier.wait_before_call(f"{name} is native code", origin)

    barrier.patcher.wrap_function(_imp, "create_dynamic", intercept_native_import)
    barrier.patcher.wrap_function(_imp, "create_builtin", intercept_native_import)


def _hook_output_calls(barrier: UnpackBarrier) -> None:
    """Wrap calls such as ``os.write`` and ``os.putenv``, which wait only if given a path in the environment.

    Such a path is recognized by the name of the environment's root directory.
    """
    root_name = os.fsencode(original_os.basename(barrier.environment.root)).translate(None, _NON_ALPHANUMERIC_BYTES)
    #: The end of what was last written, since a path may span several writes.
    output_tail = b""

    def intercept_output(args: "tuple[Any, ...]", kwargs: "dict[str, Any]") -> None:
        nonlocal output_tail
        if not (barrier.unpack_error or barrier.is_complete()):
            data = b"".join(map(_to_bytes, (*args, *kwargs.values())))
            output = output_tail + data.translate(None, _NON_ALPHANUMERIC_BYTES)
            output_tail = output[-len(root_name) :]
            if root_name in output:
                barrier.unpack_remaining("a path of the environment is passed on")

    def wrap_on_import(module_name: str, function: str) -> None:
        patcher = barrier.patcher
        patcher.patch_on_import(module_name, lambda module: patcher.wrap_function(module, function, intercept_output))

    for module_name, function in (*_TEXT_OUTPUT_CALLS, (os.name, "write")):
        wrap_on_import(module_name, function)
    for stream in (sys.__stdout__, sys.__stderr__):
        if buffer := getattr(stream, "buffer", None):
            barrier.patcher.set_attribute(buffer, "write", FunctionWrapper(buffer.write, intercept_output))


def _to_bytes(value: "Any") -> bytes:
    try:
        return bytes(memoryview(value))
    except TypeError:
        return b"" if isinstance(value, int) else str(value).encode("utf-8", "replace")


def _hook_child_process_calls(barrier: UnpackBarrier) -> None:
    """Stop the unpack workers, which are child processes, before the program could detect them."""

    def intercept_signal(args: "tuple[Any, ...]", kwargs: "dict[str, Any]") -> None:
        if args[:1] == (getattr(_signal, "SIGCHLD", None),):
            barrier.unpack_remaining("SIGCHLD gets a handler")

    patcher = barrier.patcher
    patcher.wrap_function(_signal, "signal", intercept_signal)
    patcher.wrap_function(_signal, "pthread_sigmask", lambda *_: barrier.wait_before_call("signals are blocked"))
    patcher.wrap_function(sys.modules[os.name], "_exit", lambda *_: barrier.workers.stop())
