"""``wheeljar run``, ``start``, ``stop``, ``build-info`` and ``build-image``."""

import sys
from pathlib import Path
from typing import Any

import click

from wheeljar.boot.tools.sizes import format_size
from wheeljar.cli.build import BUILD_OPTIONS, OUTPUT_OPTIONS, PACKAGE_OPTION, add_options, parse_build_options
from wheeljar.cli.output import print_json, shorten_path, show_progress
lazy from wheeljar.image import builder
lazy from wheeljar.progress import Progress
lazy from wheeljar.run import daemon
lazy from wheeljar.run.build_info import read_build_info
lazy from wheeljar.run.command import LaunchCommand
lazy from wheeljar.run.command_factory import create_launch_command
lazy from wheeljar.run.readiness import parse_probe

_PATH = click.Path(path_type=Path)
_SECONDS = click.FloatRange(0, 86400)
#: The build options that affect how the program runs, rather than only how it is packed.
_LAUNCH_OPTIONS = (
    *("package", "main", "env", "python_args", "python"),
    *("requirements", "extras", "groups", "exclude", "exclude_with_deps"),
)
#: These affect only the warnings about files that a build would leave out.
_FILE_OPTIONS = ("include", "omit")


class _ApplicationCommand(click.Command):
    """A command that accepts build options, and passes everything after ``--`` to the application."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        build_options = add_options(PACKAGE_OPTION, *BUILD_OPTIONS)(click.Command("build")).params
        self.params += [option for option in reversed(build_options) if option.name in _LAUNCH_OPTIONS + _FILE_OPTIONS]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        separator_index = args.index("--") if "--" in args else len(args)
        remaining = super().parse_args(ctx, args[:separator_index])
        ctx.params["arguments"] = [*(ctx.params.get("arguments") or ()), *args[separator_index + 1 :]]
        return remaining


def _prepare_command(
    source: Path | None, arguments: list[str], options: dict[str, Any], progress: Progress
) -> LaunchCommand:
    return create_launch_command(source, parse_build_options(options), arguments, progress)


@click.command(cls=_ApplicationCommand)
@click.argument("source", type=_PATH, required=False)
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
def run(source: Path | None, arguments: list[str], **options: Any) -> None:
    """Run a project without building it, or run an archive.

    SOURCE is a project directory, a plain directory, a script or an archive. The default is this directory.
    Everything after -- is passed to the application.
    """
    with show_progress() as progress:
        command = _prepare_command(source, arguments, options, progress)
    command.replace_current_process()


@click.command(cls=_ApplicationCommand)
@click.argument("source", type=_PATH, required=False)
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
@click.option("--ready", metavar="URL|PORT", help="Wait until this URL or port answers.")
@click.option("--timeout", type=_SECONDS, metavar="SECONDS", default=60, show_default=True, help="How long to wait.")
def start(source: Path | None, arguments: list[str], ready: str | None, timeout: float, **options: Any) -> None:
    """Start SOURCE or an archive in the background, with a log.

    If it exits or is not ready in time, all its processes are stopped and the end of its log is shown.
    """
    probe = None if ready is None else parse_probe(ready)
    with show_progress() as progress:
        record = daemon.start_application(
            source or Path(), lambda: _prepare_command(source, arguments, options, progress), probe, timeout, progress
        )
    process_tree = record.process_tree
    click.echo(f"Started {record.source.name}, pid {process_tree.pid}. Its log is {process_tree.log_path}")


@click.command()
@click.argument("source", type=_PATH, required=False)
@click.option(
    "--timeout",
    type=_SECONDS,
    metavar="SECONDS",
    default=10,
    show_default=True,
    help="How long to wait before killing it.",
)
def stop(source: Path | None, timeout: float) -> None:
    """Stop an application that `start` started, and its workers.

    The default is this directory's application, or else the only one that was started from this directory.
    """
    record = daemon.find_running_record(source)
    if record is None:
        click.echo(f"{source} is not running" if source else "Nothing that was started from this directory is running")
        return
    was_killed = daemon.stop_application(record, timeout)
    click.echo(f"Stopped {record.source.name}" + (f" by force, after {timeout:g} s" if was_killed else ""))


@click.command()
@click.argument("source", type=_PATH, default=".")
def build_info(source: Path) -> None:
    """Show the name, version, commit and time of a build.

    SOURCE is an archive, or a project that has not been built yet. The default is this directory.
    """
    with show_progress() as progress:
        text = read_build_info(source, progress)
    sys.stdout.buffer.write(text)


@click.command()
@click.argument("archive", type=_PATH)
@click.option(
    "--base",
    metavar="IMAGE",
    required=True,
    help="The base image: an OCI or `docker save` archive, or a name in a registry.",
)
@click.option("-o", "--output", type=_PATH, help="Where to write the OCI archive.")
@click.option("--tag", metavar="NAME[:TAG]", help="What to call the image.  [default: the application's name]")
@click.option("--env", metavar="NAME=VALUE", multiple=True, help="Set a variable. Repeatable.")
@click.option("--port", "ports", metavar="PORT[/udp]", multiple=True, help="Expose a port. Repeatable.")
@click.option("--label", "labels", metavar="NAME=VALUE", multiple=True, help="Add a label. Repeatable.")
@click.option(
    "--user",
    metavar="USER[:GROUP]",
    default="",
    help="The user to run as.  [default: the base image's user, or 65534 if that is root]",
)
@click.option(
    "--workdir", metavar="PATH", default="", help="The working directory. {app} stands for the application's directory."
)
@click.option("--push", is_flag=True, help="Push the image to the registry in --tag, using skopeo.")
@add_options(*OUTPUT_OPTIONS)
def build_image(json: bool | None, quiet: bool | None, verbose: bool | None, **options: Any) -> None:
    """Write or push a container image, without a Docker daemon.

    ARCHIVE's layers are added to a base image that has Python.
    """
    with show_progress(quiet=quiet, verbose=verbose) as progress:
        image = builder.build_image(progress=progress, **options)
    if json:
        print_json(image.to_json())
    elif not quiet:
        push_note = " and pushed it" if image.pushed else ""
        summary = f"Built {shorten_path(image.path)}{push_note}" if image.path else "Pushed"
        click.echo(f"{summary}: {format_size(image.size)}, {image.name}, {image.digest}")
