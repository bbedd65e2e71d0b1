"""A sample application that stores a database and uploads next to its code."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from support.factories import format_requirement, make_project, write_files
from support.hosts import Host

#: Prints its build, and how many rows and uploads there are after it has added one of each.
APP_SOURCE = """
    import importlib, multiprocessing, os, pathlib, sqlite3, subprocess, sys, uuid
    BUILD = {build!r}
    HERE = pathlib.Path(__file__).resolve().parent
    PACKAGE = {package!r}

    def add(database):
        (HERE / "uploads").mkdir(exist_ok=True)
        (HERE / "uploads" / uuid.uuid4().hex).write_text("uploaded")
        with database:
            database.execute("insert into rows values (1)")
        (count,) = database.execute("select count(*) from rows").fetchone()
        print(BUILD, count, len(os.listdir(HERE / "uploads")), flush=True)

    def builds():
        return BUILD, importlib.import_module(PACKAGE + "lazy").BUILD

    def main():
        if sys.argv[1:2] == ["-c"]:
            return exec(sys.argv[2], globals())
        database = sqlite3.connect(HERE / "ledger.db", timeout=60)
        database.execute("create table if not exists rows (n)")
        add(database)
        for line in sys.stdin if sys.argv[1:] == ["serve"] else ():
            exec(line, globals()) if line.strip() else add(database)
            sys.stdout.flush()

    if __name__ == "__main__":
        main()
"""
APP_KINDS = ("directory", "project")


def create_database(rows, directory):
    """Return the bytes of a WAL-mode database with ``rows`` rows, which is created in ``directory``."""
    path = directory / f"development-{rows}.db"
    if not path.exists():
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("pragma journal_mode=wal")
            database.execute("create table rows (n)")
            database.executemany("insert into rows values (?)", [(0,)] * rows)
    return path.read_bytes()


@dataclass
class StatefulApp:
    host: Host
    kind: str

    @property
    def archive(self):
        return self.host.directory / "ledger.pyz"

    @property
    def code_directory(self):
        """The installed directory that contains the application's code."""
        return self.host.installation / ("app" if self.kind == "directory" else "app/ledger")

    def build(self, build, files=None, dependencies=(), *options, rows=0):
        """Return an undeployed archive labelled ``build``. It packs a development database with ``rows`` rows."""
        source = self.write_source(build, files, dependencies, rows=rows)
        return self.host.build(source, *options, name=f"build-{build}.pyz")

    def write_source(self, build, files=None, dependencies=(), *, rows=0, name="ledger"):
        source = self.host.directory / "source" / name
        shutil.rmtree(source, ignore_errors=True)
        code = APP_SOURCE.format(build=build, package="ledger." if self.kind == "project" else "")
        files = {
            "lazy.py": f"BUILD = {build!r}",
            "ledger.db": create_database(rows, self.host.directory),
            **(files or {}),
        }
        if self.kind == "directory":
            requirements = "".join(f"{format_requirement(dependency)}\n" for dependency in dependencies)
            write_files(source, {"main.py": code, "requirements.txt": requirements, **files})
        else:
            packed = {f"src/ledger/{name}": content for name, content in {"__init__.py": code, **files}.items()}
            make_project(source, packed, name="ledger", dependencies=dependencies, backend="flit_core")
        return source

    def deploy(self, build):
        os.replace(shutil.copy(build, self.host.directory / "incoming"), self.archive)

    def run(self, *arguments, build=None, **options):
        if build:
            self.deploy(build)
        return self.host.run(self.archive, *arguments, **options)

    def start_server(self, **options):
        """Start the application and wait for its first row. A blank input line adds a row; any other is executed."""
        server = self.host.start(self.archive, "serve", **options)
        assert server.stdout.readline(), server.stderr.read()
        return server


def copy_archive(archive, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(archive, path)


def send_line(server, line=""):
    server.stdin.write(f"{line}\n")
    server.stdin.flush()
    return server.stdout.readline() or server.stderr.read()


def list_files(directory: Path):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())
