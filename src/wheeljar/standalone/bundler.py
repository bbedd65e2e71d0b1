"""What the bundled Python adds to an archive: zip entries, manifest and SBOM lines, and the shell script."""

import marshal
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from wheeljar.boot.archive.manifest import BUNDLED_PYTHON, PYTHON_LIBRARIES
from wheeljar.boot.archive.targets import Target, format_version, parse_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.venv import bundled_python
from wheeljar.cache.build_cache import BuildCache, hash_values
from wheeljar.compile.compiler import WheelCompiler
from wheeljar.pack import merged_index
from wheeljar.pack.merged_index import ArchivedWheel
from wheeljar.pack.plan import ArchivePlan, InterpreterProvider
from wheeljar.pack.writer import ArchivePrefix
from wheeljar.progress import Progress
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.project.model import Project
from wheeljar.standalone import shell_stub
from wheeljar.standalone.bootstrap_python import get_or_build_bootstrap
from wheeljar.standalone.python_installation import PythonComponent
from wheeljar.standalone.python_selection import select_python

_BOOTSTRAP_ENTRY = bundled_python.ENTRY_PREFIX + "seed.zip"


class PythonBundler(InterpreterProvider):
    def __init__(
        self, project: Project, cache: BuildCache, pool: Executor, compiler: WheelCompiler, progress: Progress
    ) -> None:
        self._packed_python, self.target = select_python(project, cache, pool, progress)
        self._python, self._platform = self.target.python, self.target.platform
        self._bootstrap_future = pool.submit(get_or_build_bootstrap, self._packed_python, self._python, cache)
        self._compiled_future = compiler.submit_wheel(self._packed_python.wheel, self._python)

    @cached_property
    def _archived_wheel(self) -> ArchivedWheel:
        return ArchivedWheel(
            self._compiled_future.result(), bundled_python.ENTRY_PREFIX, self._python, layout=ApplicationLayout.SPLIT
        )

    @cached_property
    def _directory_name(self) -> str:
        digest = hash_values(self._packed_python.wheel.sha256, self._archived_wheel.segment.table)
        return f"{self._packed_python.version}-{digest[:12]}"

    def restrict_targets(self, targets: list[Target]) -> list[Target]:
        platform, version = self._platform, parse_version(self._packed_python.version)
        for target in targets:
            is_for_machine = platform.machine in (target.machines or [platform.machine])
            is_for_python = target.python_from <= version < target.python_below
            if platform.system in target.systems and is_for_machine and is_for_python:
                narrowed = target.restrict_to_minor(version[:2])
                restricted = Target(
                    index=target.index,
                    python_from=narrowed.python_from,
                    python_below=narrowed.python_below,
                    systems=[platform.system],
                    machines=[platform.machine],
                    abi=self._python.abi,
                    libc=platform.libc,
                    libc_version=max(target.libc_version, self._packed_python.min_glibc),
                    macos_version=target.macos_version,
                    without=target.without,
                )
                return [restricted]
        raise WheeljarError(f"the wheels do not run on Python {format_version(version)}. Choose another --python.")

    def get_manifest_attributes(self) -> dict[str, str]:
        _, *libraries = self._packed_python.components
        return {BUNDLED_PYTHON: self._directory_name, PYTHON_LIBRARIES: ", ".join(map(str, libraries))}

    def list_sbom_components(self) -> list[dict[str, object]]:
        python, *libraries = self._packed_python.components
        component = {
            **_describe_component(python, "platform"),
            "bom-ref": self._archived_wheel.entry,
            "hashes": [{"alg": "SHA-256", "content": self._packed_python.wheel.sha256}],
            "components": [_describe_component(library, "library") for library in libraries],
        }
        return [component]

    def create_entries(self) -> dict[str, bytes | Path]:
        archived, packed = self._archived_wheel, self._packed_python
        bootstrap = self._bootstrap_future.result()
        dependencies = {**packed.library_dependencies, bundled_python.STARTUP_KEY: bootstrap.startup_files}
        assert archived.compiled.pack_path
        return {
            _BOOTSTRAP_ENTRY: bootstrap.modules_zip,
            archived.entry: packed.wheel.path,
            archived.pack_entry: archived.compiled.pack_path,
            bundled_python.INDEX_ENTRY: merged_index.serialize_index([archived]),
            bundled_python.DEPENDENCIES_ENTRY: marshal.dumps(
                {path: needed for path, needed in dependencies.items() if needed}, 2
            ),
        }

    def create_prefix(self, plan: ArchivePlan) -> ArchivePrefix:
        changes_user = any(wheel.segment.changes_user for wheel in plan.wheels)
        return ArchivePrefix(
            bytes(shell_stub.STUB_BYTES),
            partial(self._render_stub, glibc=plan.targets[0].libc_version, changes_user=changes_user),
        )

    def _render_stub(self, archive: Path, *, glibc: tuple[int, ...], changes_user: bool) -> bytes:
        packed = self._packed_python
        binaries = {
            path: f"{self._archived_wheel.entry}!/{packed.get_member_name(path)}" for path in packed.bootstrap_binaries
        }
        return shell_stub.render_stub(
            archive,
            name=self._directory_name,
            program=packed.executable,
            bootstrap_entries={**binaries, f"lib/{packed.name.replace('.', '')}.zip": _BOOTSTRAP_ENTRY},
            startup_files=self._bootstrap_future.result().startup_files,
            system=self._platform.system,
            required_platform=str(replace(self._platform, version=glibc or self._platform.version)) + "+",
            changes_user=changes_user,
        )


def _describe_component(component: PythonComponent, kind: str) -> dict[str, object]:
    fields = {"type": kind, "name": component.name, "version": component.version, "purl": component.purl}
    return {
        **{key: value for key, value in fields.items() if value},
        **({"licenses": [{"license": {"name": component.license}}]} if component.license else {}),
        **({"hashes": [{"alg": "SHA-256", "content": component.sha256}]} if component.sha256 else {}),
    }
