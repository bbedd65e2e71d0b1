"""The tools' commands and options, from which both parsers are built: ``wheeljar``'s and ``WHEELJAR_MODE=tools``'s."""

from typing import NamedTuple


class ToolOption(NamedTuple):
    flag: str
    #: The parameter of the command's function in ``command_line``.
    parameter: str
    help: str
    #: Empty for a Boolean flag. The default of any other option is "".
    metavar: str = ""


class ToolCommand(NamedTuple):
    #: With "_" for "-", also the name of its function in ``command_line``.
    name: str
    summary: str
    details: str = ""
    options: tuple[ToolOption, ...] = ()


_PYTHON_HELP = "The Python that will run it. Default: the one that runs the archive, or that it was built for."
COMMANDS = (
    ToolCommand(
        "inspect",
        "Show an archive's manifest, targets, wheels and sizes.",
        "Each wheel is listed with its layer, its size, and how much of it a first start unpacks.",
        (
            ToolOption("--json", "as_json", "Print JSON, which also names each file."),
            ToolOption("--files", "files", "List the application's packed files, one per line."),
        ),
    ),
    ToolCommand(
        "cat",
        "Print a file from an archive, or from a wheel inside it.",
        "URL looks like 'jar:file:app.pyz!/BOOT-INF/lib/x.whl!/x/y.py'. Spring Boot's jar:nested: form works too.",
    ),
    ToolCommand("verify", "Check every hash, and name what is damaged."),
    ToolCommand("list-layers", "List an archive's layers, least often changed first."),
    ToolCommand(
        "extract",
        "Install an archive into a directory that `python DIR` runs.",
        "The directory includes bytecode. You can move it, and it works on a read-only disk.",
        (
            ToolOption("--destination", "destination", "Default: the archive's name without its extension.", "DIR"),
            ToolOption("--layers", "layers", "Write one directory for each layer."),
            ToolOption("--launcher", "launcher", "Only unzip the archive, without installing its wheels."),
            ToolOption("--force", "force", "Write into a destination that is not empty."),
            ToolOption("--python", "python", _PYTHON_HELP, "VERSION"),
        ),
    ),
)
