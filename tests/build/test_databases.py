"""A SQLite database is packed with every commit and no journal, and its source files are not modified."""

import sqlite3
import threading
from contextlib import closing

from support.factories import make_project, write_files
from support.file_trees import take_snapshot

from wheeljar.files import sqlite

SHOW = """
    import pathlib, sqlite3
    def main():
        here = pathlib.Path(__file__).parent
        print(*sorted(path.name for path in here.glob("*.db*")))
        for name in ("wal.db", "rollback.db"):
            print(*sqlite3.connect(here / name).execute("select sum(n) from t").fetchone())
"""


def open_database(path, mode):
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    connection.executescript(f"pragma journal_mode={mode}; pragma synchronous=off; create table t(n, filler)")
    return closing(connection)


def test_live_database_is_packed_at_last_commit(harness):
    project = make_project(harness.directory / "demo", {"src/demo/__init__.py": SHOW}, backend="flit_core")
    directory = project / "src/demo"
    with (
        open_database(directory / "wal.db", "wal") as wal,
        open_database(directory / "rollback.db", "delete") as rollback,
    ):
        for connection in (wal, rollback):
            connection.executemany("insert into t values (1, zeroblob(3000))", [()] * 100)
            # A one-page cache spills the open transaction's pages to disk.
            connection.executescript("pragma cache_size=1; begin; update t set n = 1000")
        before = take_snapshot(directory)
        for source, options in ((project, []), (directory, ["--main", "__init__:main"])):
            assert harness.build_and_run(source, *options).splitlines() == ["rollback.db wal.db", "100", "100"]
            first_bytes = harness.archive.read_bytes()
            assert "wal.db-wal (a database's journal)" in harness.build(source, *options).stderr
            assert harness.archive.read_bytes() == first_bytes
            harness.host.uninstall()
        assert take_snapshot(directory) == before


def test_busy_database_is_copied_under_sqlite_locks(tmp_path, monkeypatch):
    path, done = write_files(tmp_path, {"a b?/x": ""}) / "a b?/live.db", threading.Event()
    monkeypatch.setattr(sqlite.filecmp, "cmp", lambda *files, shallow: False)
    with open_database(path, "wal") as connection:
        connection.execute("insert into t values (5, ''), (-5, '')")

        def write_rows():
            while not done.is_set():
                connection.executescript("begin; insert into t values (1, ''); insert into t values (-1, ''); commit")

        (writer := threading.Thread(target=write_rows)).start()
        try:
            copy = sqlite.snapshot_database(path, tmp_path)
        finally:
            done.set()
            writer.join()

    with closing(sqlite3.connect(copy)) as copied:
        assert copied.execute("select sum(n), max(n) from t").fetchone() == (0, 5)
