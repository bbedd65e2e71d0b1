"""Creates a consistent snapshot of a SQLite database, whose latest commits may be in a journal file."""

import os
import re
import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path
lazy import filecmp
lazy import sqlite3

from wheeljar.boot.system.errors import WheeljarError

FILE_SIGNATURE = b"SQLite format 3\0"
#: The journals that hold data. The third kind, -shm, is only an index of the -wal file.
JOURNAL_SUFFIXES = ("-wal", "-journal")
_JOURNAL_NAME = re.compile(r"(.+)-(wal|shm|journal)")
_MAX_COPY_ATTEMPTS = 3


def is_database(file: Path) -> bool:
    """Return whether ``file`` is a SQLite database. Encrypted ones do not count, since we cannot open them."""
    with file.open("rb") as reader:
        return reader.read(len(FILE_SIGNATURE)) == FILE_SIGNATURE


def is_journal(file: Path) -> bool:
    """Return whether ``file`` is a SQLite journal, and does not just have a name like ``travel-journal``."""
    if not (match := _JOURNAL_NAME.fullmatch(file.name)):
        return False
    with suppress(OSError):
        if (database := file.with_name(match[1])).is_file() and database.stat().st_size:
            return is_database(database)
    return bool(re.search(r"\.(db3?|sqlite3?)$", match[1], re.IGNORECASE))


def snapshot_database(file: Path, scratch_directory: Path) -> Path:
    """Copy the database ``file`` with every committed transaction, and no uncommitted one.

    Where possible we open only a copy, since even a read-only connection can change the database's files.
    """
    database = Path(os.path.realpath(file))
    try:
        for _ in range(_MAX_COPY_ATTEMPTS):
            copy = Path(tempfile.mkdtemp(dir=scratch_directory), "database")
            if _copy_if_unchanged(database, copy):
                if any(os.path.exists(f"{copy}{suffix}") for suffix in JOURNAL_SUFFIXES):
                    with closing(sqlite3.connect(copy)) as connection:
                        connection.execute("PRAGMA schema_version")  # The first read rolls back uncommitted changes.
                        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return copy
            shutil.rmtree(copy.parent)
        # A program keeps writing to the database, so only SQLite's own locks can give us a consistent copy.
        copy.parent.mkdir()
        with (
            closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=30)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            # This call times out, whereas a backup would block indefinitely.
            source.executescript("BEGIN; PRAGMA schema_version")
            source.backup(target)
        return copy
    except sqlite3.Error as error:
        raise WheeljarError(
            f"cannot copy the database {file}: {error}. Stop the program that uses it, or use --omit."
        ) from None


def _copy_if_unchanged(database: Path, copy: Path) -> bool:
    """Copy ``database`` and its journals to ``copy``. Return False if they changed during the copy.

    We compare their bytes, since file times are too coarse.
    """
    pairs = [(f"{database}{suffix}", f"{copy}{suffix}") for suffix in ("", *JOURNAL_SUFFIXES)]
    with suppress(FileNotFoundError):
        for original, copied in pairs:
            if os.path.exists(original):
                shutil.copyfile(original, copied)
        return all(filecmp.cmp(*pair, shallow=False) for pair in pairs if any(map(os.path.exists, pair)))
    return False
