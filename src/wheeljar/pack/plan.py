"""Decides which wheels, targets and entry point an archive has."""

from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheeljar.boot.archive.targets import Target
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import WheelFile
from wheeljar.compile.compiler import CompiledWheel, WheelCompiler
from wheeljar.pack import merged_index, provenance
from wheeljar.pack.entry_point import EntryPointSpec, select_start_class
from wheeljar.pack.merged_index import ArchivedWheel
from wheeljar.pack.targets import list_targets
from wheeljar.project.model import Project
from wheeljar.targets.interpreters import PythonInterpreter
from wheeljar.wheels.collector import PendingWheel
from wheeljar.wheels.compatibility import WheelSet

#: In the application's .dist-info directory.
BUILD_INFO_FILE = "build-info.properties"


class InterpreterProvider:
    """What a standalone archive's Python adds to the archive. This base class, for ordinary archives, adds nothing."""

    def restrict_targets(self, targets: list[Target]) -> list[Target]:
        return targets

    def create_entries(self) -> dict[str, bytes | Path]:
        return {}

    def get_manifest_attributes(self) -> dict[str, str]:
        return {}

    def list_sbom_components(self) -> list[dict[str, object]]:
        return []


class CompiledWheelSet(NamedTuple):
    """One build target's compiled wheels, the application first."""

    wheel_set: WheelSet
    wheels: list[ArchivedWheel]


@dataclass(frozen=True)
class ArchivePlan:
    project: Project
    interpreter: InterpreterProvider
    build_info: bytes
    #: The wheels of each index, by the index's entry name.
    indexes: dict[str, CompiledWheelSet]
    targets: list[Target]

    @cached_property
    def wheels(self) -> list[ArchivedWheel]:
        """The wheels of all targets. The first is the application."""
        return [wheel for _, wheels in self.indexes.values() for wheel in wheels]

    @cached_property
    def start_class(self) -> EntryPointSpec:
        specs = [select_start_class(self.project, wheels) for _, wheels in self.indexes.values()]
        # A script may call a different function in each target's version of its wheel.
        return specs[0] if len(set(specs)) == 1 else EntryPointSpec(self.project.main or specs[0].script)


def plan_archive(
    project: Project, compiled_sets: list[CompiledWheelSet], build_info: bytes, interpreter: InterpreterProvider
) -> ArchivePlan:
    indexes = {f"{merged_index.INDEXES}{compiled.wheel_set.target.name}.idx": compiled for compiled in compiled_sets}
    targets = list_targets((name, *compiled_set) for name, compiled_set in indexes.items())
    return ArchivePlan(project, interpreter, build_info, indexes, interpreter.restrict_targets(targets))


def schedule_compilation(project: Project, pending_wheels: Iterable[PendingWheel], compiler: WheelCompiler) -> None:
    """Submit each of ``pending_wheels`` to ``compiler`` when it completes, so that compilation overlaps downloads."""

    def submit_result(pending: PendingWheel, future: Future[WheelFile]) -> None:
        if not future.cancelled() and not future.exception():
            wheel = future.result()
            with suppress(WheeljarError):  # compile_wheels repeats the call, and reports the error.
                metadata = {BUILD_INFO_FILE: create_build_info(project, wheel)} if pending.is_application else None
                compiler.submit_wheel(wheel, pending.python, metadata)

    for pending in pending_wheels:
        pending.future.add_done_callback(partial(submit_result, pending))


def compile_wheels(
    project: Project, wheel_sets: list[WheelSet], build_info: bytes, compiler: WheelCompiler
) -> list[CompiledWheelSet]:
    """Wait for the compilation of each wheel in ``wheel_sets``, and assign its entry in the archive."""
    metadata = {BUILD_INFO_FILE: build_info}
    provided = set(map(canonicalize_name, project.options.provided))
    first_hashes: dict[str, str] = {}

    def assign_entry(compiled: CompiledWheel, python: PythonInterpreter, is_application: bool) -> ArchivedWheel:
        wheel = compiled.wheel
        # Two Pythons can build different wheels with the same file name from one source.
        is_first = first_hashes.setdefault(wheel.path.name, wheel.sha256) == wheel.sha256
        variant = "" if is_first else f"{wheel.sha256[:12]}/"
        if is_application:
            return ArchivedWheel(compiled, merged_index.CLASSES, python, variant, project.layout)
        directory = merged_index.LIB_PROVIDED if wheel.name in provided else merged_index.LIB
        return ArchivedWheel(compiled, directory, python, variant)

    compiled_sets = []
    for wheel_set in wheel_sets:
        python, (application, *dependencies) = wheel_set.target.python, wheel_set.wheels
        futures = [
            compiler.submit_wheel(application, python, metadata),
            *(compiler.submit_wheel(dependency, python) for dependency in dependencies),
        ]
        wheels = [assign_entry(future.result(), python, future is futures[0]) for future in futures]
        compiled_sets.append(CompiledWheelSet(wheel_set, wheels))
    return compiled_sets


def create_build_info(project: Project, application: WheelFile) -> bytes:
    return provenance.format_build_info(project, application.name, str(application.version))
