"""``--help`` names the program as it does in a virtual environment."""

import pytest
from support.factories import make_wheel

PROGRAMS = {
    "argparse": "import argparse\ndef main():\n    argparse.ArgumentParser().parse_args()\n",
    "click": "import click\n@click.command()\ndef main(): pass\n",
    "typer": "import typer\nmain = typer.Typer(rich_markup_mode=None)\n@main.command()\ndef greet(): pass\n",
}


@pytest.mark.parametrize("library", ["argparse", "click", pytest.param("typer", marks=pytest.mark.slow)])
def test_usage_line_matches_venv(library, host):
    files = {"tool/__init__.py": PROGRAMS[library], "tool/__main__.py": "from tool import main\nmain()\n"}
    requires = [] if library == "argparse" else [library]
    wheel = make_wheel(
        host.work_directory, "tool", files, requires=requires, entry_points="[console_scripts]\ngreet = tool:main"
    )
    archive = host.build_script("", [wheel], "--main", "greet")
    reference_venv = host.create_reference_venv(archive)
    as_script = reference_venv.get_outcome(reference_venv.run(reference_venv.python.with_name("greet"), "--help"))
    as_module = reference_venv.get_outcome(reference_venv.run("-m", "tool", "--help"))

    assert as_script.stdout.lower().startswith("usage: greet ")
    assert host.get_outcome(host.run(archive, "--help")) == as_script
    assert host.get_outcome(host.run(archive, "--help", env={"WHEELJAR_MAIN": "tool:main"})) == as_script
    assert host.get_outcome(host.run(archive, "--help", env={"WHEELJAR_MAIN": "tool"})) == as_module
