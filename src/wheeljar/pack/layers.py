"""Assigns an archive's entries to layers, starting with the one that changes least."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from wheeljar.boot import PACKAGE
from wheeljar.boot.archive.spring_indexes import LayersIndex, is_layer_name
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.pack.merged_index import CLASSES, ArchivedWheel
from wheeljar.project.options import LayerRule

DEPENDENCIES, LOADER, SNAPSHOTS, APPLICATION = _STANDARD_LAYERS = (
    "dependencies",
    "loader",
    "snapshot-dependencies",
    "application",
)
INTERPRETER = "interpreter"


def assign_layers(
    entries: list[str], wheels: list[ArchivedWheel], python_entries: Collection[str], rules: tuple[LayerRule, ...]
) -> LayersIndex:
    """Assign each of ``entries`` to a layer.

    The bundled Python (``python_entries``) comes first. The custom layers of ``rules`` follow ``dependencies``.
    """
    for rule in rules:
        if not is_layer_name(rule.name):
            raise WheeljarError(f"the layer name {rule.name!r} is not valid. Use only letters, digits and hyphens.")
    layers = {entry: LOADER if entry.startswith((f"{PACKAGE}/", "__main__.")) else APPLICATION for entry in entries}
    for wheel in wheels:
        for entry in filter(None, (wheel.entry, wheel.pack_entry)):
            layers[entry] = _select_wheel_layer(wheel, rules)
    layers |= dict.fromkeys(python_entries, INTERPRETER)
    leading = [INTERPRETER, DEPENDENCIES] if python_entries else [DEPENDENCIES]
    custom = [rule.name for rule in rules if rule.name not in (*leading, *_STANDARD_LAYERS)]
    return LayersIndex.from_entries([*leading, *custom, *_STANDARD_LAYERS[1:]], layers)


def _select_wheel_layer(wheel: ArchivedWheel, rules: tuple[LayerRule, ...]) -> str:
    if wheel.directory == CLASSES:
        return APPLICATION
    for rule in rules:
        if any(fnmatchcase(wheel.name, pattern.lower().replace("_", "-").replace(".", "-")) for pattern in rule.wheels):
            return rule.name
    file = wheel.compiled.wheel
    return SNAPSHOTS if file.is_snapshot or file.version.is_prerelease else DEPENDENCIES
