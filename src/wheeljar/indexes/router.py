"""Selects the indexes that each package may come from."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from wheeljar.project.installers.settings import IndexPin, IndexPriority, PackageIndex


class IndexRouter(NamedTuple):
    """Indexes are searched in tiers. The highest version in a tier wins, and a tier with no suitable one is skipped."""

    #: If two indexes have the same file, the earlier index wins.
    indexes: list[PackageIndex]
    index_pins: list[IndexPin]
    #: Whether to combine a release's files from all the indexes in a tier.
    merges_indexes: bool

    @property
    def max_tier_count(self) -> int:
        return 1 + sum(index.priority is IndexPriority.SUPPLEMENTAL for index in self.indexes)

    def list_tiers(self, name: str, environment: Mapping[str, str] | None = None) -> list[list[PackageIndex]]:
        """Return the indexes to search for ``name``, in tiers. Without ``environment``, those of every platform."""
        pins = [pin for pin in self.index_pins if fnmatchcase(name, pin.pattern)]
        active_pins = [pin for pin in pins if environment and (not pin.marker or pin.marker.evaluate(environment))]
        pinned_names = {pin.index_name for pin in active_pins or pins} or {None}
        allowed = [
            index
            for index in self.indexes
            if index.name in pinned_names or (None in pinned_names and _is_searched_by_default(index, name))
        ]
        first_tier = [index for index in allowed if index.priority is not IndexPriority.SUPPLEMENTAL]
        return list(filter(None, [first_tier, *([index] for index in allowed if index not in first_tier)]))


def _is_searched_by_default(index: PackageIndex, name: str) -> bool:
    is_excluded = any(fnmatchcase(name, pattern) for pattern in index.excluded_patterns)
    return index.priority is not IndexPriority.EXPLICIT and not is_excluded
