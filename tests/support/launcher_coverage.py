"""Adds the lines that the launcher runs inside archives to ``make coverage``."""

from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import coverage

from support.factories import write_files
from wheeljar import boot
from wheeljar.boot.startup.launcher_compiler import get_code_filename

_RECORDER = Path(__file__).with_name("line_recorder.py")


@contextmanager
def record_coverage(python):
    """Record the launcher lines that run in every start of ``python``, a virtual environment's interpreter."""
    (site_packages,) = python.parents[1].glob("lib/*/site-packages")
    log = site_packages / "line_recorder.log"
    write_files(
        site_packages,
        {_RECORDER.name: _RECORDER.read_text(), "line_recorder.pth": "import line_recorder", log.name: ""},
    )
    yield
    data = coverage.CoverageData(coverage.Coverage.current().get_option("run:data_file"), suffix=True)
    data.add_lines(_group_lines_by_source(log))
    data.write()


def _group_lines_by_source(log):
    directory = Path(boot.__file__).parent
    sources = {get_code_filename(file.relative_to(directory).as_posix()): str(file) for file in directory.rglob("*.py")}
    lines = defaultdict(set)
    for record in set(log.read_text().splitlines()):
        name, _, number = record.rpartition(":")
        if name in sources:
            lines[sources[name]].add(int(number))
    return lines
