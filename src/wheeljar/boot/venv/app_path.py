"""Puts the right application root on ``sys.path``.

Builds that share a virtual environment may run from different roots, but the environment's .pth file names ``app``.
"""

import sys

from ..system.syscalls import original_os
from . import layout
from .install_root import Environment

#: For each ``app`` directory, the root that this process uses instead.
_root_redirects: dict[str, str] = {}


def register_app_root(environment: Environment) -> None:
    if environment.app.name != layout.APP:
        _root_redirects[original_os.join(environment.root, layout.APP)] = environment.app.root


def redirect_sys_path() -> None:
    """Apply the redirects. The launcher's .pth file calls this before a wheel's can import the application."""
    if _root_redirects:
        sys.path[:] = dict.fromkeys(_root_redirects.get(entry, entry) for entry in sys.path)
