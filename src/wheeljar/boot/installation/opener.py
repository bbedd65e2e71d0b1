"""Prepares an archive's installation for a start: finds or creates it, upgrades it, and marks it as in use."""

import os
import sys
import zlib

from ..archive.archive import Archive
from ..system import cache, machine, permissions
from ..system.directory_writer import STAGING_PREFIX
from ..system.errors import WheeljarError
from ..system.syscalls import (
    SEP,
    call_ignoring_oserror,
    is_from_signal,
    is_signal_or_resource_error,
    list_directory,
    log_debug,
    original_os,
    path_exists,
)
from ..venv import layout
from ..venv.install_root import (
    UNPACKED_MARKER,
    UNPACKING_MARKER,
    Environment,
    InstallRoot,
    compute_key,
    find_unsynced_markers,
)
from ..venv.nested_wheel import NestedWheel
from . import leases, lookup, registry
from .deployment import Deployment, remove_version
from .installation import Installation, InstallationMetadata
from .leases import Lease

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

#: Tells a child Python which build it belongs to, when several builds are running in one environment.
BUILD_VARIABLE = "WHEELJAR_BUILD"
#: The maximum number of lookups of an installation that another process has just evicted or moved.
_MAX_ATTEMPTS = 5


def open_environment(
    archive: Archive, wheels: list[NestedWheel], python: str, variant: str = ""
) -> tuple[Environment, bool]:
    """Return the environment for ``wheels``, and whether another build is running in its virtual environment.

    ``variant`` identifies any other settings that affect the environment's contents, such as WHEELJAR_PATH.
    """
    opener = _InstallationOpener(archive, wheels, python, variant)
    for _ in range(_MAX_ATTEMPTS):
        if environment := opener.find_and_open():
            return environment, opener.is_shared
    raise WheeljarError(f"the installation of {archive.location} keeps being removed. Start the program again.")


class _DisklessEnvironment(Environment):
    def create_write_error(self, error: OSError) -> WheeljarError:
        return WheeljarError(
            "this program needs real files, and there is no directory for them that is writable, private, "
            "executable and has enough free space. "
            "Set WHEELJAR_CACHE to such a directory, or deploy the output of `wheeljar extract`."
        )


class _InstallationOpener:
    def __init__(self, archive: Archive, wheels: list[NestedWheel], python: str, variant: str) -> None:
        self._location = archive.location
        self._wheels = wheels
        self._size = sum(wheel.row.size for wheel in wheels)
        self.is_shared = False
        self._python = python
        launcher_digest = archive.manifest.launcher_digest  # Children load the environment's copy of it.
        self._settings = python + sys.version + launcher_digest + variant
        self._deployment = Deployment(archive.location, archive.manifest)
        self._has_native_code = archive.manifest.has_native_code
        self._changes_user = any(wheel.row.changes_user for wheel in wheels)

    def find_and_open(self) -> Environment | None:
        """Return None if the installation was removed or moved in the meantime."""
        deployment = self._deployment
        if root := lookup.find_in_home_override(deployment):
            return self._open_or_raise(root, can_create=True)
        root, superseded = lookup.find_existing_installation(deployment)
        if root is None:
            return self._create_installation()
        if registry.is_temporary(root):
            root = self._move_to_persistent_root(root)
        environment = self._open_or_raise(root, can_create=False)
        if environment:
            for entry in superseded:
                call_ignoring_oserror(original_os.unlink, entry.path)
        return environment

    def _open_or_raise(self, root: str, *, can_create: bool) -> Environment | None:
        """Open ``root``, with no fallback to another directory, which would not have the user data."""
        try:
            return self._open_installation(Installation(root), can_create=can_create)
        except OSError as error:
            if is_from_signal(error):
                raise
            raise self._create_environment(root).create_write_error(error) from None

    def _list_usable_roots(self, roots: "Iterable[str]") -> "Iterator[str]":
        return registry.list_usable_roots(
            roots, size=self._size, is_native=self._has_native_code, changes_user=self._changes_user
        )

    def _list_default_roots(self) -> "Iterator[str]":
        yield from registry.get_persistent_roots(changes_user=self._changes_user)
        yield from registry.get_temporary_roots()

    def _move_to_persistent_root(self, root: str) -> str:
        for parent in self._list_usable_roots(registry.get_persistent_roots(changes_user=self._changes_user)):
            from .relocation import move_installation

            return move_installation(Installation(root), parent)
        return root

    def _create_installation(self) -> Environment | None:
        roots = registry.get_cache_override_roots() if os.environ.get("WHEELJAR_CACHE") else self._list_default_roots()
        for parent in self._list_usable_roots(roots):
            installation = self._choose_new_installation(parent)
            try:
                return self._open_installation(installation, can_create=True, is_unregistered=True)
            except OSError as error:
                if is_from_signal(error):
                    raise
                if is_signal_or_resource_error(error) or installation.read_metadata().title:
                    raise self._create_environment(installation.root).create_write_error(error) from None
                from . import eviction

                log_debug(f"not installing in {installation.root}: {error.strerror}")
                call_ignoring_oserror(eviction.evict_installation, installation)
        # No directory was usable. Use a path that can never exist: one below a file of the archive.
        root = SEP.join([self._location, "META-INF", "MANIFEST.MF", "wheeljar"])
        return _DisklessEnvironment(self._wheels, root, layout.ENVIRONMENT, self._python, is_writable=False)

    def _choose_new_installation(self, parent: str) -> Installation:
        """Choose an available name in ``parent``, the same for concurrent starts of one file or of its versions."""
        directory, file_name = os.path.split(self._deployment.archive_paths[-1])
        hash_input = original_os.join(directory, remove_version(file_name))
        while True:
            name = registry.format_installation_name(self._deployment.title, hash_input)
            installation = Installation(original_os.join(parent, name))
            if self._can_reuse(installation):
                return installation
            hash_input += "\0"

    def _can_reuse(self, installation: Installation) -> bool:
        if not installation.read_metadata().title:
            return True
        from . import matcher

        return matcher.can_reuse_installation(self._deployment, installation)

    def _compute_config_hash(self, root: str) -> str:
        return f"{zlib.crc32(os.fsencode(root + self._settings)):08x}"

    def _create_environment(
        self, root: str, name: str = layout.ENVIRONMENT, app_name: str = layout.APP, *, is_writable: bool = True
    ) -> Environment:
        config_hash = self._compute_config_hash(root)
        return Environment(self._wheels, root, name, self._python, config_hash, app_name, is_writable=is_writable)

    def _open_installation(
        self, installation: Installation, *, can_create: bool, is_unregistered: bool = False
    ) -> Environment | None:
        root, deployment = installation.root, self._deployment
        if not self._require_directory(installation, can_create=can_create) or not installation.lock():
            return None
        try:
            if is_unregistered and not self._can_reuse(installation):
                return None
            previous = installation.read_metadata()
            is_new = not previous.title
            if is_new and registry.is_in_managed_root(root) and len(list_directory(original_os.dirname(root))) > 2:
                from . import eviction

                if not installation.list_roots(layout.ENVIRONMENT):
                    dependencies = compute_key("", self._wheels)[1:-1]
                    call_ignoring_oserror(eviction.reuse_orphaned_environment, installation, dependencies)
            environment = self._prepare_installation(installation, previous)
        finally:
            installation.unlock()
        registry.register_installation(root, deployment.archive_paths)
        self._warn_and_evict(installation, previous)
        return environment

    def _require_directory(self, installation: Installation, *, can_create: bool) -> bool:
        """Check that the directory of ``installation`` can be trusted. Return False if it does not exist."""
        root = installation.root
        is_missing = not path_exists(installation.state.root)
        if is_missing and not can_create:
            return False
        # Check twice, since another process may have just created the installation.
        if (
            is_missing
            and set(list_directory(root)) - {layout.APP, layout.STATE}
            and not path_exists(installation.state.root)
        ):
            raise WheeljarError(
                f"{root} is not empty, and is not an installation. Set WHEELJAR_HOME to another directory."
            )
        if is_missing:
            permissions.make_directories(original_os.dirname(root), 0o755)
            permissions.make_directories(root, 0o700)
        try:
            # A volume is often group-writable. Allow that if the user chose the directory with WHEELJAR_HOME.
            trusts_group = not registry.is_in_managed_root(root)
            registry.require_private(root, root, self._deployment.name, trusts_group=trusts_group)
        except FileNotFoundError:
            return False
        if is_missing:
            installation.state.make_directory("")
        return True

    def _prepare_installation(self, installation: Installation, previous: InstallationMetadata) -> Environment:
        root, deployment, build_id = installation.root, self._deployment, self._wheels[0].row.identity
        if self._has_native_code and registry.is_noexec(root):
            raise WheeljarError(
                f"the installation at {root} is on a disk that is mounted noexec, and this build has native code. "
                f"Move it to DIR/{deployment.name} on another disk, and set WHEELJAR_HOME to that DIR."
            )
        read_access = permissions.get_read_access(deployment.archive_paths[-1])
        # Preserve a mode that the user has set, unless the archive's has changed.
        if repr(read_access) != previous.read_access:
            permissions.set_read_access(root, *read_access)
        environment = self._prepare_roots(installation, previous)
        name, app_name = environment.venv.name, environment.app.name
        if not previous.title and (directories := cache.list_format_1_directories()):
            from . import format_1

            format_1.migrate_user_data(directories, deployment.archive_paths, environment)
        lease = Lease.from_build(root, name, app_name, build_id)
        self.is_shared = any(
            other.environment_name == name and other.build_id != build_id
            for other in leases.list_held_leases(root, exclude=lease)
        )
        lease.acquire(deployment.archive_paths[-1])
        metadata = InstallationMetadata(
            title=deployment.title,
            size=str(self._size),
            archive_path=deployment.archive_paths[0],
            environment_name=name,
            read_access=repr(read_access),
            name=deployment.name,
            app_root_name=app_name,
            file_identity=machine.identify_file(deployment.archive_paths[-1]),
        )
        installation.save_metadata(metadata)
        return environment

    def _prepare_roots(self, installation: Installation, previous: InstallationMetadata) -> Environment:
        root = installation.root
        if not original_os.access(installation.state.root, os.W_OK):
            environment = self._create_environment(
                root, previous.environment_name, previous.app_root_name, is_writable=False
            )
            _update_roots(installation, environment)
            return environment
        environment = self._create_environment(root)
        has_siblings = len(installation.list_roots()) > 2 or previous.environment_name != layout.ENVIRONMENT
        is_current = all(
            install_root.read_saved_key() == install_root.key for install_root in environment.install_roots
        )
        if not has_siblings and (is_current or not leases.list_held_leases(root)):
            _update_roots(installation, environment)
            return environment
        from .root_selection import RootSelection

        selection = RootSelection(installation, environment.file_tree, self._compute_config_hash(root))
        environment = self._create_environment(root, selection.environment_name, selection.app_root_name)
        selection.prepare_roots(environment, lambda: _update_roots(installation, environment))
        return environment

    def _warn_and_evict(self, installation: Installation, previous: InstallationMetadata) -> None:
        deployment, root = self._deployment, original_os.dirname(installation.root)
        if not previous.title:
            roots = {root, *registry.get_home_roots(), *registry.get_persistent_roots()}
            others = {entry.installation_path for entry in registry.list_registry_entries(roots)}
            others.discard(installation.root)
            if others:
                from . import eviction, notices

                notices.warn_about_existing_data(deployment, list(map(Installation, others)))
                if registry.is_in_managed_root(installation.root):
                    eviction.evict_over_limit(root)
            if sys.platform != "win32" and os.geteuid() == 0:
                from .other_users import warn_about_other_users

                warn_about_other_users(deployment.archive_paths)
        elif not previous.is_same_application(deployment.name, deployment.title):
            from . import notices

            notices.warn_about_name_change(installation, previous, deployment)
        if registry.is_temporary(installation.root):
            from .temporary_data import TemporaryDataMonitor

            TemporaryDataMonitor(installation).start()


def _update_roots(installation: Installation, environment: Environment) -> None:
    for install_root in environment.install_roots:
        _update_root(installation, environment, install_root)


def _update_root(installation: Installation, environment: Environment, install_root: InstallRoot) -> None:
    state_names = list_directory(install_root.state.root)
    key = install_root.read_saved_key()
    is_current = key == install_root.key
    is_unsynced = bool(find_unsynced_markers(state_names))
    has_temporary_files = any(name.startswith(STAGING_PREFIX) for name in state_names)
    is_complete = UNPACKED_MARKER in state_names and not (is_unsynced or has_temporary_files)
    if is_current and (is_complete or not environment.is_writable):
        return
    from ..unpack import unpacker

    if has_temporary_files and UNPACKED_MARKER in state_names:
        with unpacker.JobTable(install_root) as job_table:
            job_table.lock_all()
            install_root.state.remove_stale_temp_files()
    if not is_current and (key is not None or path_exists(install_root.root)):
        from .upgrade import upgrade_root

        upgrade_root(installation, environment, install_root)
    if is_unsynced or UNPACKING_MARKER in state_names:
        from ..unpack import repair

        repair.remove_partial_files(install_root)
        if is_unsynced:
            repair.repair_after_reboot(install_root)
    unpacker.prepare_root(environment, install_root)
