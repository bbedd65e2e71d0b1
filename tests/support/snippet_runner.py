"""Runs code snippets from one prebuilt archive, so that a test needs no build."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from support.factories import write_files
from support.hosts import Host

#: The archive's main program, which executes the file in ``sys.argv[1]`` in its own namespace.
RUNNER_SOURCE = """
import sys
with open(sys.argv[1], encoding="utf-8") as snippet:
    code = compile(snippet.read(), sys.argv[1], "exec")
del snippet
exec(code)
"""
PRELUDE = "import importlib, os, pathlib, shutil, subprocess, sys\n"


@dataclass
class SnippetRunner:
    """An archive and its reference virtual environment, which run snippets. Each test gets a new installation."""

    archive: Path
    script: Path
    reference_venv: Host
    host: Host = None

    def copy_to(self, host):
        """Return a runner with a copy of the archive on ``host``, since tests move, corrupt and delete it."""
        return SnippetRunner(Path(shutil.copy(self.archive, host.directory)), self.script, self.reference_venv, host)

    def write_snippet(self, code):
        return write_files(self.host.directory, {"snippet.py": PRELUDE + dedent(code)}) / "snippet.py"

    def run(self, code, *python_options, **options):
        return self.host.run(*python_options, self.archive, self.write_snippet(code), **options)

    def start(self, code, **options):
        return self.host.start(self.archive, self.write_snippet(code), **options)

    def assert_matches_venv(self, code, *python_options, waits=None, **options):
        """Assert that ``code`` has the reference environment's outcome in each kind of start. Return its stdout.

        ``waits`` is whether ``code`` must reach a barrier call. That is checked in the start with no unpacker.
        """
        result = self.reference_venv.run(
            *python_options, self.script, self.write_snippet(code), cwd=self.host.work_directory, **options
        )
        expected = self.reference_venv.get_outcome(result, self.script)
        assert expected.stdout, "the snippet printed nothing"
        for start, start_options in self.host.iterate_starts():
            result = self.run(code, *python_options, **{**start_options, **options})
            assert self.host.get_outcome(result) == expected, start
            assert waits is None or not start_options or self.host.is_unpacked() == waits
        return expected.stdout


def make_snippet_runner(python, directory, wheels):
    builder = Host(python, directory)
    archive = builder.build_script(RUNNER_SOURCE, wheels)
    return SnippetRunner(archive, directory / "source" / "app.py", builder.create_reference_venv(archive))
