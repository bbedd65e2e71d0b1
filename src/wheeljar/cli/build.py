"""``wheeljar build`` and ``wheeljar repackage``."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wheeljar.boot.tools.sizes import format_size
from wheeljar.cli.output import print_json, shorten_path, show_progress
lazy from wheeljar import builder, repackager
lazy from wheeljar.builder import BuildResult
lazy from wheeljar.project.model import load_project
lazy from wheeljar.project.option_parsers import parse_arguments
lazy from wheeljar.project.options import BuildOptions, parse_options


class _FilePathType(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not os.path.basename(value):  # Path() would drop the trailing slash.
            self.fail(f"{value!r} names a directory. Add a file name.", param, ctx)
        return super().convert(value, param, ctx)


_FILE_PATH = _FilePathType(dir_okay=False, path_type=Path)
PACKAGE_OPTION = click.option(
    "--package",
    metavar="REQUIREMENT",
    multiple=True,
    help="Use a package from an index, a URL or a path, or a uv workspace member, instead of SOURCE. "
    "Repeatable: the first is the application.",
)
BUILD_OPTIONS = (
    click.option("-o", "--output", type=_FILE_PATH, help="Where to write the archive.  [default: dist/NAME.pyz]"),
    click.option(
        "--main", metavar="NAME", help="What to run: a console script, a module, module:function, a file, or python."
    ),
    click.option(
        "--args",
        metavar="WORDS",
        multiple=True,
        help="Arguments to put before those given at run time. {app} stands for the application's directory.",
    ),
    click.option(
        "--env", metavar="NAME=VALUE", multiple=True, help="A default for an environment variable. Repeatable."
    ),
    click.option("--python-args", metavar="WORDS", multiple=True, help="Interpreter options, as in '-X utf8'."),
    click.option("--shebang", metavar="LINE", help="The archive's #! line.  [default: /usr/bin/env python3]"),
    click.option("--standalone/--no-standalone", default=None, help="Pack Python too, for machines that have none."),
    click.option(
        "--python", metavar="VERSION|PATH", multiple=True, help="The Python to use. A build can have several."
    ),
    click.option(
        "--platform",
        metavar="NAME",
        multiple=True,
        help="A system to build for: linux, macos, windows or a wheel's platform tag. Repeatable.",
    ),
    click.option("-r", "--requirements", type=_FILE_PATH, multiple=True, help="A requirements file. Repeatable."),
    click.option("--extra", "extras", metavar="NAME", multiple=True, help="Add an extra's requirements."),
    click.option("--group", "groups", metavar="NAME", multiple=True, help="Add a dependency group."),
    click.option(
        "--unpack",
        metavar="NAME",
        multiple=True,
        help="Unpack everything before the program starts, not in the background. NAME is '*' or any wheel's name.",
    ),
    click.option(
        "--provided",
        metavar="NAME",
        multiple=True,
        help="Pack this wheel, but let a program that imports from the archive, such as Spark, use its own copy.",
    ),
    click.option(
        "--exclude", metavar="NAME", multiple=True, help="Leave out a package that the target machine already has."
    ),
    click.option(
        "--exclude-with-deps",
        metavar="NAME",
        multiple=True,
        help="Like --exclude, but also leave out the packages that only it requires.",
    ),
    click.option("--include", metavar="PATTERN", multiple=True, help="Pack these files, even if they are ignored."),
    click.option(
        "--omit", metavar="PATTERN", multiple=True, help="Leave these files out. Patterns work as in .gitignore."
    ),
    click.option(
        "--bytecode/--no-bytecode",
        default=None,
        help="Include compiled bytecode (the default). Without it, the file is smaller but its first start is slower.",
    ),
    click.option(
        "--smoke", metavar="ARGS", help="Run the new archive with these arguments, and keep it only if that succeeds."
    ),
    click.option("--no-smoke", is_flag=True, help="Skip the smoke test that the project configures."),
    click.option(
        "--smoke-timeout", metavar="SECONDS", type=float, help="Time limit for the smoke test.  [default: 120]"
    ),
    click.option("--max-size", metavar="SIZE", help="Fail if the archive is larger than this, as in 50MB."),
)
OUTPUT_OPTIONS = (
    click.option(
        "--json/--no-json", default=None, help="Print the result as JSON, and nothing else on standard output."
    ),
    click.option("-q", "--quiet", is_flag=True, default=None, help="Print only warnings and errors."),
    click.option("-v", "--verbose", is_flag=True, default=None, help="Print each step."),
)


def add_options[Command: Callable[..., None]](*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def parse_build_options(values: dict[str, Any]) -> BuildOptions:
    for name in values.keys() & {"args", "python_args"}:
        values[name] = [word for text in values[name] for word in parse_arguments(text, f"--{name.replace('_', '-')}")]
    if values.pop("no_smoke", False):
        values["smoke"] = False
    return parse_options(**values)


def _print_result(result: BuildResult, options: BuildOptions, start_time: float) -> None:
    if options.json:
        print_json(result.to_json())
    elif not options.quiet:
        wheels = f"{len(result.wheels)} {'wheel' if len(result.wheels) == 1 else 'wheels'}"
        smoke_note = ", smoke test passed" if options.smoke and options.smoke.is_enabled else ""
        seconds = time.monotonic() - start_time
        summary = f"{format_size(result.size)}, {wheels}{smoke_note}, {seconds:.1f} s"
        click.echo(f"Built {shorten_path(result.path)}: {summary}, for {'; '.join(result.targets)}")


@click.command()
@click.argument("source", type=click.Path(path_type=Path), required=False)
@add_options(PACKAGE_OPTION, *BUILD_OPTIONS, *OUTPUT_OPTIONS)
def build(source: Path | None, **values: Any) -> None:
    """Pack SOURCE and its wheels into one executable file.

    SOURCE is a project directory, a plain directory or a script. The default is this directory, unless --package is
    given.
    """
    start_time = time.monotonic()
    project = load_project(source, parse_build_options(values))
    with show_progress(quiet=project.options.quiet, verbose=project.options.verbose) as progress:
        result = builder.build_project(project, progress)
    _print_result(result, project.options, start_time)


@click.command()
@click.argument("source", metavar="WHEEL|ZIPAPP", type=click.Path(path_type=Path))
@add_options(*BUILD_OPTIONS, *OUTPUT_OPTIONS)
def repackage(source: Path, **values: Any) -> None:
    """Make an archive from a built wheel or a plain zipapp.

    Without -o, the archive for a wheel goes to dist/. A zipapp is replaced, and the original is kept as NAME.original.
    """
    start_time = time.monotonic()
    options = parse_build_options(values)
    with show_progress(quiet=options.quiet, verbose=options.verbose) as progress:
        result = repackager.repackage_file(source, options, progress)
    if result:
        _print_result(result, options, start_time)
        return
    copy_note = f" Copied it to {values['output']}." if values["output"] and values["output"] != source else ""
    message = f"{source} is already a wheeljar archive, so it is unchanged.{copy_note}"
    if options.json:
        print_json(builder.BuildResult.from_archive(options.output or source.absolute(), [message]).to_json())
    elif not options.quiet:
        click.echo(message)
