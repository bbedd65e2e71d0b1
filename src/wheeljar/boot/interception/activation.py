"""Starts unpacking, and decides whether the program can start before it has finished."""

import sys

from ..system.syscalls import call_ignoring_oserror, original_os, path_exists
from ..venv.install_root import USER_OWNED_PATHS_FILE, Environment
from .barrier import UnpackBarrier

#: Below this size, unpacking everything is faster than installing the wrappers.
_MAX_EAGER_UNPACK_BYTES = 128 << 10


def start_unpacking(environment: Environment, wait_reason: str | None) -> UnpackBarrier:
    barrier = UnpackBarrier(environment)
    is_small = environment.file_tree.size <= _MAX_EAGER_UNPACK_BYTES
    if not (is_small or barrier.unpack_error):
        barrier.workers.start()
    reason = wait_reason or ("the archive is small" if is_small else _find_wait_reason(barrier))
    if reason and barrier.unpack_remaining(reason):
        return barrier
    from . import barrier_calls, file_hooks

    file_hooks.install_hooks(barrier)
    barrier_calls.install_hooks(barrier)
    barrier.patcher.rebind_references()
    if barrier_calls.has_native_code():
        barrier.unpack_remaining("the host has loaded native code")
    return barrier


def _find_wait_reason(barrier: UnpackBarrier) -> str:
    if (call_ignoring_oserror(original_os.getcwd) or "").startswith(barrier.environment.root):
        return "the working directory is in the environment"
    if any(path_exists(root.state.prefix + USER_OWNED_PATHS_FILE) for root in barrier.install_roots):
        return "the program has deleted files that the index still lists"
    return "each EncodingWarning would point at our wrappers" if sys.flags.warn_default_encoding else ""
