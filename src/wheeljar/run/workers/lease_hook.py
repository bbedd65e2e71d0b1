"""Marks the environment of ``wheeljar run`` as in use. It is copied there, and a .pth file imports it."""

import os
import sys

# On Windows, having a file open keeps its directory from being moved.
_config_file = open(os.path.join(sys.prefix, "pyvenv.cfg"), "rb")  # noqa: SIM115
if sys.platform != "win32":
    import fcntl
    import mmap

    # The lock lasts while the file is mapped, even if a daemon closes every descriptor. The fork hook only keeps the
    # mapping alive, since Python frees those hooks last.
    try:  # noqa: SIM105
        fcntl.flock(_config_file, fcntl.LOCK_SH)
    except OSError:  # Where locks fail, an environment always counts as in use.
        pass
    os.register_at_fork(before=mmap.mmap(_config_file.fileno(), 0, access=mmap.ACCESS_READ).tell)
    _config_file.close()
