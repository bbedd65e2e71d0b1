"""How the command line shows progress, warnings and paths."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
lazy import json

import click

from wheeljar.progress import Progress
lazy from wheeljar.cli.monitor import LogView, ProgressMonitor, TerminalView


class _WarningsOnlyProgress(Progress):
    def warn(self, text: str) -> None:
        click.echo(f"wheeljar: warning: {text}", err=True)


@contextmanager
def show_progress(*, quiet: bool | None = False, verbose: bool | None = False) -> Iterator[Progress]:
    """Show the pending steps on a terminal, or else print the slow ones. With ``verbose``, print every step."""
    if quiet:
        yield _WarningsOnlyProgress()
        return
    can_redraw = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    monitor = ProgressMonitor(TerminalView() if can_redraw and not verbose else LogView(), is_verbose=bool(verbose))
    with monitor.run_refresh_thread():
        yield monitor


def print_json(document: dict[str, object]) -> None:
    click.echo(json.dumps(document, indent=2, default=os.fspath))


def shorten_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
