"""Computes which packages ``--exclude-with-deps`` leaves to the host."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheeljar.resolve.selection import list_marker_environments
from wheeljar.targets.platforms import BuildTarget
from wheeljar.wheels.dependency_check import find_active_requirements


class Exclusion(NamedTuple):
    #: The dependencies that only the excluded packages require.
    dropped: set[str]
    #: Their other dependencies, which stay in the archive.
    shared: set[str]


def compute_exclusion(
    excluded: set[str],
    direct: set[str],
    requires_dist: Mapping[str, list[str]],
    extras: Iterable[tuple[str, str]],
    target: BuildTarget,
) -> Exclusion:
    """Partition the dependencies of the ``excluded`` packages.

    ``direct`` names the direct requirements. ``requires_dist`` has the requirements of every package, and
    ``extras`` the (package, extra) pairs that the user selected.
    """
    environments = list_marker_environments(target, [line for lines in requires_dist.values() for line in lines])
    graph: dict[str, set[str]] = defaultdict(set)
    for name, requirement in find_active_requirements(requires_dist, extras, environments):
        graph[name].add(canonicalize_name(requirement.name))
    candidates = (_find_reachable(excluded, graph, set()) & requires_dist.keys()) - excluded
    # A lock file need not record why it has a package, so every package outside the candidates is a root.
    roots = direct | (requires_dist.keys() - candidates)
    required = _find_reachable(roots, graph, excluded)
    return Exclusion(candidates - required, candidates & required)


def _find_reachable(roots: set[str], graph: Mapping[str, set[str]], skipped: set[str]) -> set[str]:
    """Return the nodes that are reachable from ``roots`` without visiting one in ``skipped``."""
    reachable: set[str] = set()
    frontier = roots - skipped
    while frontier:
        reachable |= frontier
        frontier = {child for name in frontier for child in graph.get(name, ())} - reachable - skipped
    return reachable
