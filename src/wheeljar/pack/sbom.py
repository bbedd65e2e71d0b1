"""The CycloneDX bill of materials: each wheel, and which of the others it requires."""

import json
import re
import uuid
from collections.abc import Container
from urllib.parse import quote

from packaging.utils import canonicalize_name

from wheeljar import __version__
from wheeljar.cache.build_cache import WheelFile
from wheeljar.pack.merged_index import ArchivedWheel
from wheeljar.pack.plan import ArchivePlan
from wheeljar.project.model import Project
from wheeljar.resolve.selection import find_patch_boundaries
from wheeljar.targets.platforms import BuildTarget
from wheeljar.wheels.dependency_check import find_active_requirements

ENTRY = "META-INF/sbom/application.cdx.json"
_REQUIREMENT_NAME = re.compile(r"[\w.-]+")


def serialize_sbom(plan: ArchivePlan, wheels: list[ArchivedWheel]) -> bytes:
    """Return the SBOM of ``plan``. ``wheels`` is in archive order, the application first."""
    application, *others = {wheel.entry: wheel for wheel in wheels}.values()
    edges = {
        edge
        for wheel_set, set_wheels in plan.indexes.values()
        for edge in _find_dependency_edges(plan.project, wheel_set.target, set_wheels)
    }
    required: dict[str, list[str]] = {wheel.entry: [] for wheel in wheels}
    for entry, other in sorted(edges):
        required[entry].append(other)
    origins = {
        wheel.sha256: wheel_set.origins[wheel.name]
        for wheel_set, _ in plan.indexes.values()
        for wheel in wheel_set.wheels
        if wheel.name in wheel_set.origins
    }
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "wheeljar", "version": __version__}]},
            "component": _describe_component(application, "application", origins),
        },
        "components": [
            _describe_component(wheel, "application" if wheel.name == application.name else "library", origins)
            for wheel in others
        ]
        + plan.interpreter.list_sbom_components(),
        "dependencies": [{"ref": entry, "dependsOn": entries} for entry, entries in required.items()],
    }
    # Some consumers require a serial number. Deriving it from the content keeps builds reproducible.
    document["serialNumber"] = uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(document)).urn
    return json.dumps(document, indent=1).encode() + b"\n"


def _describe_component(archived: ArchivedWheel, kind: str, origins: dict[str, str]) -> dict[str, object]:
    wheel = archived.compiled.wheel
    return {
        "type": kind,
        "bom-ref": archived.entry,
        "name": wheel.name,
        "version": str(wheel.version),
        "purl": _format_purl(wheel, origins.get(wheel.sha256)),
        "hashes": [{"alg": "SHA-256", "content": wheel.sha256}],
        **({"licenses": [{"expression": archived.segment.license}]} if archived.segment.license else {}),
    }


def _format_purl(wheel: WheelFile, origin: str | None) -> str:
    """Return a package URL that distinguishes a local or private ``wheel`` from a public package of the same name."""
    qualifier = f"?repository_url={quote(origin, safe=':/')}" if origin else ""
    return f"pkg:{'generic' if wheel.is_snapshot else 'pypi'}/{wheel.name}@{quote(str(wheel.version))}{qualifier}"


def _find_dependency_edges(project: Project, target: BuildTarget, wheels: list[ArchivedWheel]) -> set[tuple[str, str]]:
    """Return the dependency graph of ``wheels`` as (entry, required entry) pairs. Only the extras in use count."""
    application = wheels[0]
    by_name = {wheel.name: wheel for wheel in wheels}
    lines = {wheel.name: _list_packed_requirements(wheel, by_name) for wheel in wheels}
    # Groups, requirements files and a script's block are not in the application's metadata.
    lines[application.name] += project.inputs.declared.named_lines
    # The archive has the wheels for each patch release of the target's Python.
    minor = target.python.minor_version
    patches = find_patch_boundaries([line for group in lines.values() for line in group if ";" in line], minor)
    environments = [target.platform.get_markers((*minor, patch)) for patch in patches]
    extras = [(application.name, extra) for extra in project.options.extras]
    edges = {
        (by_name[name].entry, other.entry)
        for name, requirement in find_active_requirements(lines, extras, environments)
        if (other := by_name.get(canonicalize_name(requirement.name)))
    }
    edges = {(entry, other) for entry, other in edges if entry != other}
    # A wheel that no other requires came from the project's lock or a URL, so the application requires it.
    required = {other for _, other in edges}
    return edges | {(application.entry, wheel.entry) for wheel in wheels[1:] if wheel.entry not in required}


def _list_packed_requirements(wheel: ArchivedWheel, packed: Container[str]) -> list[str]:
    """Return the requirements of ``wheel`` that are in ``packed``. Most others are unused extras, and slow to parse."""
    return [
        line
        for line in wheel.segment.requirements
        if (name := _REQUIREMENT_NAME.match(line)) and canonicalize_name(name[0]) in packed
    ]
