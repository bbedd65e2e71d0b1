"""The least-recently-used policy that bounds everything wheeljar stores."""

from .syscalls import call_ignoring_oserror, list_directory, original_os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import TypeVar

    Entry = TypeVar("Entry")

MAX_IDLE_SECONDS = 30 * 24 * 3600
_UNLIMITED = float("inf")


def list_by_last_use(directory: str) -> list[tuple[str, float]]:
    """List the names in ``directory`` with the time of their last use, most recent first."""
    statuses = [
        (name, call_ignoring_oserror(original_os.lstat, original_os.join(directory, name)))
        for name in list_directory(directory)
    ]
    return sorted([(name, status.st_mtime) for name, status in statuses if status], key=lambda entry: -entry[1])


def select_evictable(
    entries: "Iterable[tuple[Entry, float]]",
    *,
    max_count: float = _UNLIMITED,
    max_bytes: float = _UNLIMITED,
    max_per_group: float = _UNLIMITED,
    get_size: "Callable[[Entry], int]" = lambda entry: 0,
    get_group: "Callable[[Entry], str]" = lambda entry: "",
) -> "list[Entry]":
    """Return the entries that are idle for too long or exceed a limit.

    ``entries`` pairs each entry with the time of its last use, highest priority first. The first may exceed
    ``max_bytes`` alone.
    """
    oldest_allowed = original_os.time() - MAX_IDLE_SECONDS
    retained_groups: list[str] = []
    total_bytes = 0
    evictable = []
    for entry, last_use in entries:
        size, group = get_size(entry), get_group(entry)
        exceeds_count = len(retained_groups) >= max_count or retained_groups.count(group) >= max_per_group
        if exceeds_count or last_use < oldest_allowed or (retained_groups and total_bytes + size > max_bytes):
            evictable.append(entry)
        else:
            retained_groups.append(group)
            total_bytes += size
    return evictable
