"""The command line and environment variables that start an application."""

import os
from dataclasses import dataclass

from wheeljar.boot.startup.interpreter import replace_process


@dataclass(frozen=True)
class LaunchCommand:
    argv: list[str]
    environ: dict[str, str]

    def replace_current_process(self) -> None:
        """Use ``exec``, so that the application inherits our streams and signals, and sets the exit status."""
        os.environ.update(self.environ)
        replace_process(self.argv)
