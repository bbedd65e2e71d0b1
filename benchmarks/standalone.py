"""Compares ``build --standalone`` with PyInstaller's one-file mode, on the same Python and wheels."""

import asyncio
import os
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version as get_version
from pathlib import Path

import rattler

from benchmarks.programs import VENV, Program
from benchmarks.timing import Sample, Sandbox, sample_interleaved, time_command

PYTHON = "3.13"
STANDALONE, PEER = "standalone", "PyInstaller"
#: With --strip, PyInstaller's file cannot load the OpenBLAS of these programs.
UNSTRIPPED = ("data",)


@dataclass
class Comparison:
    """Samples and sizes by variant."""

    first: dict[str, list[Sample]]
    later: dict[str, list[Sample]]
    rebuilds: dict[str, list[Sample]]
    sizes: dict[str, int]


def install_python(prefix: Path) -> Path:
    """Install conda-forge's Python, the one that wheeljar bundles, in ``prefix``."""

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"], [f"python {PYTHON}.*"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(install())
    return prefix / "bin" / "python"


def compare_builds(program: Program, rounds: int) -> Comparison:
    files = {STANDALONE: program.directory / STANDALONE, PEER: program.directory / PEER}
    program.prepare_command("wheeljar")
    commands = {VENV: program.prepare_command(VENV), **{name: [file] for name, file in files.items()}}
    arguments = ["build", "--standalone", "--python", PYTHON, "-o", files[STANDALONE]]
    builders = {STANDALONE: partial(program.run_tool, "wheeljar", *arguments), PEER: _set_up_pyinstaller(program)}

    def rebuild(variant: str) -> Sample:
        program.edit_source()
        return builders[variant]()

    rebuilds = sample_interleaved({name: partial(rebuild, name) for name in builders}, max(1, rounds // 4))
    sandboxes = {name: Sandbox(program.directory / f"machine-{name}", program.python) for name in commands}
    # Otherwise a program that can change its user would install its Python outside the sandbox.
    sandboxes[STANDALONE].env["WHEELJAR_CACHE"] = sandboxes[STANDALONE].env["HOME"]
    first = sample_interleaved(
        {name: partial(sandboxes[name].time_first_start, commands[name]) for name in commands}, rounds
    )
    later = sample_interleaved(
        {name: partial(sandboxes[name].time_later_start, commands[name]) for name in commands}, rounds
    )
    if len(outputs := {sample.output for samples in (*first.values(), *later.values()) for sample in samples}) != 1:
        raise SystemExit(f"{program.name} output differs between runs: {outputs}")
    return Comparison(first, later, rebuilds, {name: file.stat().st_size for name, file in files.items()})


def _set_up_pyinstaller(program: Program) -> partial[Sample]:
    """Return a function that runs PyInstaller, with its cache, on the sources so that a rebuild sees an edit."""
    environment, package = program.get_venv_path("freezer"), f"{program.name}_app"
    program.run_tool("uv", "venv", "--python", program.python, environment)
    wheels = program.directory.glob("BOOT-INF/lib/*.whl")
    requirement = f"pyinstaller=={get_version('pyinstaller')}"
    program.run_tool("uv", "pip", "install", "--python", environment, requirement, *wheels)
    (script := program.directory / "start.py").write_text(f"from {package} import main\nmain()\n")
    options = ["--onefile", "--noconfirm", "--name", PEER, "--distpath", program.directory]
    if program.name not in UNSTRIPPED:
        options.append("--strip")
    options.append(f"--collect-all={package}")  # It cannot see templates, or a module that only a string names.
    environ = {**os.environ, "PYTHONPATH": str(program.project / "src"), "PYINSTALLER_CONFIG_DIR": str(environment)}
    return partial(time_command, [environment / "bin" / "pyinstaller", *options, script], environ, program.directory)
