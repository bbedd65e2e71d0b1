"""Selects the Python version and the system that an archive is extracted for."""

import sys
from typing import NamedTuple

from ..archive import index
from ..archive.archive import Archive
from ..archive.targets import Host, Target, describe_targets, parse_version, read_targets
from ..system.errors import WheeljarError
from ..system.syscalls import IS_WINDOWS
from ..venv import layout


class ExtractTarget(NamedTuple):
    """The Python version and system that an archive is extracted for."""

    target: Target
    #: As in "3.12" or "3.13t".
    python_version: str
    system: str
    #: Whether the archive has bytecode for that Python.
    has_bytecode: bool

    @property
    def minor_version(self) -> tuple[int, ...]:
        return parse_version(self.python_version.removesuffix("t"))

    @property
    def is_current_python(self) -> bool:
        return f"python{self.python_version}" == layout.PYTHON_NAME and sys.implementation.name == "cpython"


def select_extract_target(archive: Archive, *, python: str, system: str, machine: str, libc: str) -> ExtractTarget:
    """Select among the matching targets. Prefer the host's platform, then bytecode, then the running Python."""
    host = Host(system=system, machine=machine, libc=libc)
    targets = read_targets(archive.manifest, archive.location)
    requested_version = ".".join(python.removesuffix("t").split(".")[:2]) + ("t" if python.endswith("t") else "")
    candidates = []
    for target in targets:
        if machine and target.machines and host.machine not in target.machines:
            continue
        if libc and target.libc not in ("", libc):
            continue
        packs = [row.pack for row in index.ArchiveIndex(archive.region(target.index)).rows]
        suffixes = ["t" if target.abi.endswith("t") else ""] if target.abi else ["", "t"]
        for minor in target.list_minor_versions():
            for version in (minor + suffix for suffix in suffixes):
                has_bytecode = any(pack.endswith(f".{get_abi_tag(version)}.pack") for pack in packs)
                candidates += [
                    ExtractTarget(target, version, system_name, has_bytecode)
                    for system_name in target.systems
                    if requested_version in ("", version) and system in ("", system_name)
                ]
    # Only on Linux can an extracted environment find its Python at run time. Elsewhere it links to the current one.
    extractable = [
        candidate
        for candidate in candidates
        if (candidate.system == "linux" and not IS_WINDOWS)
        or (candidate.system == sys.platform and candidate.is_current_python)
    ]
    if candidates and not extractable:
        raise WheeljarError(
            f"a tree for {candidates[0].target} can only be extracted with that Python on that system. "
            "Run the archive there with WHEELJAR_MODE=tools."
        )
    if not extractable:
        request = " ".join(filter(None, [python and f"Python {python}", system, machine, libc]))
        raise WheeljarError(
            f"{archive.location} runs on {', or '.join(describe_targets(targets))}, not on {request or 'any Python'}. "
            "Choose one of those, or build it again with --python and --platform."
        )
    return max(
        extractable,
        key=lambda candidate: (
            candidate.target.supports_system(host) and candidate.system == host.system,
            candidate.has_bytecode,
            candidate.is_current_python and candidate.target.supports_python(host),
            # Whether the target includes the latest patch releases.
            candidate.target.python_below >= (candidate.minor_version[0], candidate.minor_version[1] + 1),
        ),
    )


def get_abi_tag(python: str) -> str:
    return "cp" + python.replace(".", "")
