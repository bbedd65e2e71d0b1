"""Predicts which of a wheel's modules will be imported at startup, using only that wheel's source.

Their bytecode is stored uncompressed, since decompressing takes as long as unmarshalling. The result affects an
archive's size and speed, but never its behaviour.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

_IMPORT = re.compile(rb"\n([ \t]*)(?:from +(\.*)([\w.]*) +import +(\([^)]*\)|.*)|import +([\w.]+))")
#: How much a wheel and its bytecode may grow, as a fraction of their size with all bytecode compressed. The higher
#: limit is for modules that the wheel's top-level packages import, and the lower one is for other imported modules.
_MAX_GROWTH_RATIO, _MAX_TOP_PACKAGE_GROWTH_RATIO = 0.28, 0.55
#: A module that less than this fraction of the wheel's modules import is probably one of many plug-ins.
_MIN_IMPORTER_FRACTION = 0.01


class StartupModulePredictor:
    def __init__(self, sources: Mapping[str, bytes]) -> None:
        paths = {path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): path for path in sources}
        at_top_level: dict[str, set[str]] = {path: set() for path in sources}
        importers: Counter[str] = Counter()
        for path, source in sources.items():
            imports = {(paths[name], is_top) for name, is_top in _scan_imports(path, source) if name in paths}
            at_top_level[path] = {imported for imported, is_top in imports if is_top}
            importers.update({imported for imported, _ in imports} - {path})
        self._always_imported = _find_reachable({path for name, path in paths.items() if "." not in name}, at_top_level)
        # A module is needed at least as often as any module that imports it at the top level.
        weight: dict[str, int] = {}
        for path, count in sorted(importers.items(), key=lambda item: (-item[1], item[0])):
            if count >= _MIN_IMPORTER_FRACTION * len(sources):
                weight |= dict.fromkeys(_find_reachable({path}, at_top_level, weight), count)
        self._ranked_paths = sorted(
            {*self._always_imported, *weight}, key=lambda p: (p not in self._always_imported, -weight.get(p, 0), p)
        )

    def select_uncompressed(self, growth: Mapping[str, int], min_size: int) -> set[str]:
        """Choose the modules to store uncompressed. ``growth`` is how many bytes each one would add."""
        selected = set()
        total_growth = 0
        for path in self._ranked_paths:
            max_ratio = _MAX_TOP_PACKAGE_GROWTH_RATIO if path in self._always_imported else _MAX_GROWTH_RATIO
            if path in growth and total_growth + growth[path] <= min_size * max_ratio:
                selected.add(path)
                total_growth += growth[path]
        return selected


def _scan_imports(path: str, source: bytes) -> Iterator[tuple[str, bool]]:
    """Yield each imported name that may be a module, and its parent packages, with whether the import is top-level."""
    for indent, dots, base, members, module in _IMPORT.findall(b"\n" + source):
        parts = (path.split("/")[: -len(dots)] if dots else []) + (module or base).decode().split(".")
        parts = list(filter(None, parts))
        for count in range(1, len(parts) + 1):
            yield ".".join(parts[:count]), not indent
        for member in re.findall(rb"\w+", members):
            yield ".".join([*parts, member.decode()]), not indent


def _find_reachable(
    pending: set[str], imports: Mapping[str, set[str]], excluded: Mapping[str, int] | None = None
) -> set[str]:
    reached: set[str] = set()
    while pending := {path for path in pending - reached if path not in (excluded or ())}:
        reached |= pending
        pending = {imported for path in pending for imported in imports[path]}
    return reached
