"""Size limits, which the builder checks before it spends time or memory on an input."""

from zipfile import ZipInfo

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cache.build_cache import WheelFile

#: A larger zip needs zip64, which ``zipimport`` reads only from Python 3.13.
MAX_ARCHIVE_BYTES = (1 << 32) - 1
MAX_ARCHIVE_ENTRIES = (1 << 16) - 2
MAX_WHEEL_MEMBERS = 250_000
MAX_PATH_DEPTH = 100
#: A wheel may unpack to this many times its size, or to ``EXPANSION_EXEMPT_BYTES`` if that is more.
MAX_EXPANSION_RATIO = 100
EXPANSION_EXEMPT_BYTES = 1 << 30
#: A larger source is compiled only if it is imported.
MAX_COMPILED_SOURCE_BYTES = 16 << 20


def check_wheel(wheel: WheelFile, members: list[ZipInfo]) -> None:
    size = sum(member.file_size for member in members)
    depth = max((member.filename.count("/") for member in members), default=0)
    if size > max(EXPANSION_EXEMPT_BYTES, MAX_EXPANSION_RATIO * wheel.path.stat().st_size):
        raise create_limit_error(
            wheel, f"expands to {size:,} bytes, past the limit of {MAX_EXPANSION_RATIO} times its size"
        )
    if depth > MAX_PATH_DEPTH:
        raise create_limit_error(wheel, f"has a member {depth} directories deep, and the limit is {MAX_PATH_DEPTH}")


def create_limit_error(wheel: WheelFile, problem: str) -> WheeljarError:
    return WheeljarError(f"{wheel.path.name} {problem}. Split it, or leave it out with --exclude.")


def check_archive(size: int, entry_count: int) -> None:
    if size > MAX_ARCHIVE_BYTES:
        problem = f"take {size / (1 << 30):.1f} GiB, and Python cannot run a zip larger than 4 GiB"
    elif entry_count > MAX_ARCHIVE_ENTRIES:
        problem = f"have {entry_count:,} entries, and Python cannot run a zip with more than {MAX_ARCHIVE_ENTRIES:,}"
    else:
        return
    raise WheeljarError(f"the archive would {problem}. Build one for each target, or leave wheels out with --exclude.")
