"""``wheeljar inspect``, ``cat``, ``verify``, ``list-layers`` and ``extract``, which every archive also includes."""

import click

from wheeljar.boot.tools.commands import COMMANDS, ToolCommand, ToolOption
lazy from wheeljar.boot.tools import command_line

_PATH = click.Path(readable=False)


def _create_option(option: ToolOption) -> click.Option:
    names = [option.flag, option.parameter]
    if not option.metavar:
        return click.Option(names, is_flag=True, help=option.help)
    value_type = _PATH if option.metavar == "DIR" else click.STRING
    return click.Option(names, metavar=option.metavar, type=value_type, default="", help=option.help)


def _create_command(command: ToolCommand) -> click.Command:
    argument = click.Argument(["url"]) if command.name == "cat" else click.Argument(["archive"], type=_PATH)
    return click.Command(
        command.name,
        callback=lambda **options: getattr(command_line, command.name.replace("-", "_"))(**options),
        params=[argument, *map(_create_option, command.options)],
        help=f"{command.summary}\n\n{command.details}".strip(),
    )


inspect, cat, verify, list_layers, extract = map(_create_command, COMMANDS)
