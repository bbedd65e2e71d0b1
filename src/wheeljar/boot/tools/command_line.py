"""The commands of ``WHEELJAR_MODE=tools``. The ``wheeljar`` command calls the same functions from its click parser."""

import argparse
import json
import os
import shlex
import shutil
import sys
from urllib.parse import quote

from ..archive.archive import Archive
from ..archive.targets import read_targets
from ..startup.interpreter import select_target
from ..system.errors import WheeljarError
from ..venv import layout
from ..venv.layout import FILE_LISTS
from . import extraction, inspection, verification
from .archive_metadata import read_layers
from .commands import COMMANDS

_MAX_REPORTED_ERRORS = 50


def _open_archive(path: str) -> Archive:
    if os.path.isdir(os.path.join(path, FILE_LISTS)):
        raise WheeljarError(f"{path} is an installed tree. Name the archive that it was extracted from.")
    return Archive.open(path)


def inspect(archive: str, as_json: bool, files: bool) -> None:
    with _open_archive(archive) as opened:
        report = inspection.inspect_archive(opened)
        names = inspection.list_application_files(opened) if files else []
    if as_json:
        _print_text(json.dumps({**report, "files": names} if files else report, indent=2))
    elif files:
        _print_text("\n".join(name if name.isprintable() else repr(name) for name in names))
    else:
        block = "\N{FULL BLOCK}".encode(sys.stdout.encoding, "ignore").decode(sys.stdout.encoding) or "#"
        _print_text("\n".join(inspection.format_report(report, block)))


def list_layers(archive: str) -> None:
    with _open_archive(archive) as opened:
        _print_text("\n".join(read_layers(opened).entries_by_layer))


def verify(archive: str) -> None:
    with _open_archive(archive) as opened:
        errors = [f"  {entry}: {reason}" for entry, reason in verification.verify_archive(opened).items()]
        entry_count = len(opened.entries())
    if len(errors) > _MAX_REPORTED_ERRORS:
        errors[_MAX_REPORTED_ERRORS:] = [f"  and {len(errors) - _MAX_REPORTED_ERRORS} more"]
    if errors:
        raise WheeljarError("\n".join([f"{archive} is damaged. Copy or build it again.", *errors]))
    _print_text(f"{archive} is intact: {entry_count} entries checked")


def cat(url: str) -> None:
    from .urls import JarUrl  # urllib.request takes longer to import than the other tools take to run.

    with JarUrl.parse(url).open() as stream:
        shutil.copyfileobj(stream, sys.stdout.buffer)


def extract(archive: str, destination: str, layers: bool, launcher: bool, force: bool, python: str) -> None:
    with _open_archive(archive) as opened:
        directory = destination or extraction.get_default_destination(opened)
        result = extraction.extract_archive(
            opened, directory, layers=layers, launcher=launcher, force=force, python=python
        )
    target = result.extract_target
    version = target.python_version if target else ""
    if target and not (target.has_bytecode or target.is_current_python):
        print(
            f"wheeljar: warning: the archive has no bytecode for Python {version}, so the tree will start "
            f"slowly. Build it with --python {version}, or extract it by running it on that Python with "
            "WHEELJAR_MODE=tools.",
            file=sys.stderr,
        )
    layer_note = f" in {len(result.directories)} layers" if layers else ""
    _print_text(f"Extracted {directory}{layer_note}{f', for Python {version}' if target else ''}")
    bundled_python = f"{directory}/{layout.BUNDLED_PYTHON}/bin/python{version}"
    if target and not layers and os.path.isfile(bundled_python):
        _print_text(f"Run it with {shlex.join([bundled_python, directory])}")


def _print_text(text: str) -> None:
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def run_tools_mode(location: str, mode: str) -> None:
    if mode != "tools":
        raise WheeljarError(f"WHEELJAR_MODE is {mode!r}. Set it to tools, or unset it.")
    sys.exit(main(location, sys.argv[1:]))


def main(location: str, arguments: list[str]) -> int:
    """Run the tool that ``arguments`` names on the archive at ``location``, and return the exit status."""
    parser = _create_parser(location)
    if arguments[:1] in ([], ["help"]):
        arguments = [*arguments[1:], "--help"]
    options = vars(parser.parse_args(arguments))
    command = options.pop("command")
    if command is not cat:
        options["archive"] = location
    elif not options["url"].lower().startswith("jar:"):
        options["url"] = f"jar:file:{quote(os.fsencode(location))}!/{options['url']}"
    if command is extract and not options["python"] and _is_host_supported(location):
        options["python"] = layout.PYTHON_NAME.removeprefix("python")
    try:
        command(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `inspect | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        raise WheeljarError(f"{error}. Check the path, its permissions and the free space.") from None
    return 0


def _is_host_supported(location: str) -> bool:
    with Archive.open(location) as archive:
        return select_target(read_targets(archive.manifest, location)) is not None


def _create_parser(location: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"WHEELJAR_MODE=tools python {os.path.basename(location)}".replace("%", "%%"),
        description="Examine or extract this archive.",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in COMMANDS:
        subparser = commands.add_parser(command.name, help=command.summary, description=command.summary)
        subparser.set_defaults(command=globals()[command.name.replace("-", "_")])
        for flag, parameter, help_text, metavar in command.options:
            if metavar:
                subparser.add_argument(flag, dest=parameter, metavar=metavar, default="", help=help_text)
            else:
                subparser.add_argument(flag, dest=parameter, action="store_true", help=help_text)
        if command.name == "cat":
            subparser.add_argument(
                "url", metavar="ENTRY|URL", help="Such as BOOT-INF/lib/x.whl!/x/y.py, or a jar: URL."
            )
    return parser
