"""The Main-Class: every step of a start, in order.

An archive holds wheels, and an index of the files that installing them would create. A first start creates a virtual
environment, and runs the program while worker processes unpack those files. Meanwhile, modules are imported from the
archive, and wrappers around ``open``, ``stat`` and similar functions unpack a file on demand. A call that cannot be
intercepted, such as loading native code, blocks at the unpack barrier until every file is on disk. Later starts find
the files unpacked, so they need no workers, wrappers or barrier.

``launch`` runs an archive. ``attach_archive`` only makes it importable, in a host program or a child Python.
"""

import os
from _thread import RLock

from .archive.archive import Archive
from .archive.targets import Target, read_targets
from .import_cache.caches import install_import_caches
from .imports.importer import install_importer
from .installation.opener import BUILD_VARIABLE, open_environment
from .startup import isolation
from .startup.config import LaunchConfig
from .startup.entry_point import apply_settings, get_app_directory
from .startup.interpreter import get_base_python, require_target, restart_with_supported_python, select_target
from .startup.main_class import open_archive
from .system.errors import FatalExit, WheeljarError, exit_immediately, exit_with_error
from .venv import app_path, layout
from .venv.install_root import Environment
from .venv.nested_wheel import NestedWheel, read_target_wheels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .interception.barrier import UnpackBarrier

#: The archives that this process imports from.
_attached_locations: set[str] = set()
#: Two threads may import an archive's stub modules at the same time.
_attach_lock = RLock()


def launch(archive: Archive) -> None:
    """Run ``archive``, as in ``python app.pyz``. The first four steps may restart Python or exit."""
    _enter_bundled_python(archive)
    _run_tools_if_requested(archive)
    target = _select_target(archive)
    apply_app_variables = apply_settings(archive.manifest)  # Variables that contain {app} are deferred.
    config = LaunchConfig(archive)
    wheels = read_target_wheels(archive, target)
    host_path = isolation.isolate_sys_path(archive.location)  # Hides the host's packages.
    environment = _activate_environment(archive, wheels, config.compute_variant(host_path))
    barrier = _start_unpacking(environment, config.wait_reason)  # None unless files are missing.
    apply_app_variables(get_app_directory(environment))
    importer = install_importer(environment, barrier, install_import_caches(environment, barrier))
    override_count = config.overrides.prepend_to_sys_path(environment)  # WHEELJAR_PATH
    isolation.add_site_packages(environment, config.excluded_packages, host_path)
    config.entry_point.start(importer, override_count)  # Runs the program.


def _enter_bundled_python(archive: Archive) -> None:
    if archive.manifest.bundled_python:
        from .startup import standalone

        standalone.ensure_bundled_python(archive)


def _run_tools_if_requested(archive: Archive) -> None:
    if mode := os.environ.pop("WHEELJAR_MODE", ""):
        from .tools.command_line import run_tools_mode

        run_tools_mode(archive.location, mode)


def _select_target(archive: Archive) -> Target:
    """Return the target of ``archive`` that this Python matches. If there is none, restart with another Python."""
    targets = read_targets(archive.manifest, archive.location)
    return select_target(targets) or restart_with_supported_python(archive.location, targets)


def _activate_environment(archive: Archive, wheels: list[NestedWheel], variant: str) -> Environment:
    """Find or create the installation of ``archive``, and point ``sys.prefix`` and PATH at its virtual environment."""
    environment, is_shared = open_environment(archive, wheels, get_base_python(), variant)
    _register_environment(archive.location, environment)
    isolation.activate_environment(environment)
    if is_shared:  # Another build is running in this environment, so tell child Pythons which build is theirs.
        os.environ[BUILD_VARIABLE] = environment.file_tree.application.row.identity
    return environment


def _register_environment(location: str, environment: Environment) -> None:
    _attached_locations.add(location)
    app_path.register_app_root(environment)


def _start_unpacking(environment: Environment, wait_reason: str | None) -> "UnpackBarrier | None":
    """Start unpacking, and block until it finishes if ``wait_reason`` is set. Return None if no file is missing."""
    if all(install_root.is_unpacked() for install_root in environment.install_roots):
        return None
    from .interception.activation import start_unpacking

    return start_unpacking(environment, wait_reason)


def attach_archive(location: str) -> None:
    """Make the wheels at ``location`` importable, in a host program or in a child on the environment's Python."""
    is_child = os.path.basename(location) == layout.STATE
    try:
        try:
            with _attach_lock:
                if is_child:
                    _attach_child(os.path.dirname(location))
                else:
                    _attach_hosted(location)
        except WheeljarError as error:
            exit_with_error(error)
    except FatalExit:
        if is_child:
            exit_immediately()  # During interpreter startup, SystemExit is treated as a fatal error.
        raise


def _attach_child(prefix: str) -> None:
    from .startup.child_process import open_environment_or_restart, pin_scripts_to_build

    environment = open_environment_or_restart(prefix)
    archive = environment.file_tree.application.archive
    if archive and archive.manifest.bundled_python:
        from .startup import standalone

        standalone.attach_bundled_python(archive)
    _register_environment(archive.location if archive else prefix, environment)
    barrier = _start_unpacking(environment, "this is a child process")
    install_importer(environment, barrier, install_import_caches(environment, barrier))
    pin_scripts_to_build(environment)


def _attach_hosted(location: str) -> None:
    from .installation.child_environment import find_parent_prefix, open_child_environment
    from .startup import hosted

    if location in _attached_locations:  # A child of the archive may also have the archive on its sys.path.
        hosted.hide_stubs(location)
        return
    archive = open_archive(location)
    target = require_target(read_targets(archive.manifest, location), location)
    wheels = read_target_wheels(archive, target, hosted=True)
    if prefix := find_parent_prefix(location, wheels[0].row.identity):
        environment = open_child_environment(prefix, get_base_python())
    else:
        environment, _ = open_environment(archive, wheels, get_base_python())
    _register_environment(location, environment)
    install_importer(environment, _start_unpacking(environment, "this is hosted mode"))
    hosted.add_to_sys_path(location, environment)


def attach_for_stub(namespace: dict[str, object]) -> None:
    from .startup import hosted

    attach_archive(os.path.dirname(os.path.abspath(str(namespace["__file__"]))))
    hosted.replace_stub(namespace)
