"""The command line: parse arguments, call one function, print. Errors become messages here and nowhere else."""

import gc
import sys

import click

from wheeljar import __version__
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.cli import build, cache, run, tools


class _OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the commands in registration order, which groups them by purpose."""
        return list(self.commands)


@click.group(
    cls=_OrderedGroup,
    commands=[
        *(build.build, build.repackage),
        *(run.run, run.start, run.stop, run.build_info, run.build_image),
        *(tools.inspect, tools.cat, tools.verify, tools.list_layers, tools.extract),
        cache.cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, "-V", "--version", message="wheeljar %(version)s")
def wheeljar() -> None:
    """Pack a Python application and its wheels into one file that Python can run."""


def main() -> None:
    # Commands are short and create little garbage. Collecting less often makes a rebuild 10% faster.
    gc.set_threshold(100_000)
    try:
        wheeljar(prog_name="wheeljar")
    except WheeljarError as error:
        sys.exit(f"wheeljar: {error}")
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        sys.exit(f"wheeljar: {prefix}{error.strerror or error}. Check the path, its permissions and the free space.")
    finally:
        gc.freeze()
