"""``wheeljar cache``."""

import time
from pathlib import Path

import click

from wheeljar.boot.system.cache import find_writable_root
from wheeljar.boot.tools.sizes import format_size
lazy from wheeljar import maintenance


@click.group()
def cache() -> None:
    """List or clean up installations, cached builds and logs.

    An installation is the directory that holds an archive's unpacked files, and any files that its program wrote there.
    """


@cache.command("dir")
def print_directory() -> None:
    """Print the cache's directory."""
    click.echo(find_writable_root())


@cache.command("list")
def list_items() -> None:
    """Show the size and last use of everything that wheeljar keeps."""
    for item in maintenance.list_cache():
        last_used = time.strftime("%Y-%m-%d %H:%M", time.localtime(item.last_used))
        user_data_note = "" if item.user_data_size is None else f"; {format_size(item.user_data_size)} of its own files"
        line = f"{format_size(item.size):>9}  {last_used}  {item.path}  ({item.description}{user_data_note})"
        click.echo(click.format_filename(line))


@cache.command()
def prune() -> None:
    """Remove whatever exceeds the limits on age and size."""
    _print_prune_result(maintenance.prune_cache())


@cache.command()
def clean() -> None:
    """Remove everything not in use, except files that programs wrote."""
    _print_prune_result(maintenance.prune_cache(everything=True))


@cache.command()
@click.argument("archive", type=click.Path(path_type=Path))
@click.option("--yes", is_flag=True, help="Do not ask first.")
def remove(archive: Path, yes: bool) -> None:
    """Delete an installation, including its program's own files."""

    def confirm_deletion(directory: str, user_data_sizes: dict[str, int]) -> bool:
        if user_data_sizes:
            click.echo(f"The program created or modified these files in {directory}:")
        for path, size in sorted(user_data_sizes.items()):
            click.echo(f"{format_size(size):>9}  {click.format_filename(path.removeprefix(directory)[1:])}")
        return yes or not user_data_sizes or click.confirm("Delete them permanently?")

    if (removed_path := maintenance.remove_installation(archive, confirm_deletion)) is None:
        raise click.Abort
    click.echo(f"Removed {removed_path}")


def _print_prune_result(result: maintenance.PruneResult) -> None:
    in_use_note = f"; left {result.in_use_count} in use" if result.in_use_count else ""
    noun = "entry" if result.removed_count == 1 else "entries"
    click.echo(f"Removed {result.removed_count} {noun}, {format_size(result.freed_bytes)}{in_use_note}")
