"""Runs every benchmark on one Python, and writes its sections of docs/results.md and the chart."""

import argparse
import os
import platform
import re
import shutil
import sys
import tempfile
import time
from importlib.metadata import version as get_version
from pathlib import Path

from benchmarks import metrics, pytorch, report, scaling, standalone
from benchmarks.commands import time_commands
from benchmarks.options import add_timing_options
from benchmarks.programs import (
    APPS,
    BENCHMARK_APPS,
    GROUPS,
    HELLO,
    REPOSITORY,
    SOURCES,
    Program,
    create_bare_python,
    get_minor_version,
)
from benchmarks.starts import StartTimer
from benchmarks.timing import Sampler


def describe_machine(peers: list[str]) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    peer_versions = ", against " + ", ".join(f"{name} {get_version(name)}" for name in peers) if peers else ""
    return f"Linux with {os.cpu_count()} cores ({models[0]}){peer_versions}"


def time_archives(options: argparse.Namespace, directory: Path) -> str:
    python, sampler = create_bare_python(options.python, directory / "bare"), options.sampler
    groups: dict[str, report.Group] = {}
    skipped = []
    for group, sources in GROUPS.items():
        for name in filter(options.programs.__contains__, sources):
            started = time.monotonic()
            program = Program(sources[name], directory / name, python)
            if not program.has_wheels():
                skipped.append(name)
                continue
            values = metrics.measure_all(program, sampler, is_reference=name in APPS)
            groups.setdefault(group, {})[name] = values
            title = f"{name}, measured in {time.monotonic() - started:.0f} s"
            print(metrics.format_values(title, values), file=sys.stderr)
            shutil.rmtree(program.directory)
    results = report.Results(
        version=get_minor_version(python),
        machine=describe_machine(metrics.TOOLS[1:]),
        groups=groups,
        skipped=skipped,
        hello=metrics.measure_hello_world(StartTimer(Program(HELLO, directory / "hello", python), sampler)),
        commands=time_commands(Program(APPS["cli"], directory / "commands", python), sampler),
        scaling_ratios=scaling.measure_scaling(APPS["cli"], directory / "scale", python, sampler),
        throughput_ratio=scaling.measure_throughput(directory / "server", python, sampler),
    )
    report.write_section(options.output, section := report.format_archives_section(results))
    if "reference" in groups:
        report.write_chart(results, options.output / "results.svg")
    return section


def time_pytorch(options: argparse.Namespace, directory: Path) -> str:
    python = create_bare_python(options.python, directory / "bare")
    if not (wheel := options.torch or pytorch.download_wheel(python, directory / "wheel")):
        return f"PyTorch is left out: pip finds no {pytorch.REQUIREMENT} for this Python. Name a wheel with --torch."
    program = Program(BENCHMARK_APPS / "model", directory / "model", python)
    program.add_dependency(wheel.resolve())
    commands = time_commands(program, options.sampler)
    section = report.format_pytorch_section(
        commands, wheel, program.get_archive_path("wheeljar"), describe_machine([]), get_minor_version(python)
    )
    report.write_section(options.output, section)
    return section


def time_standalone_files(options: argparse.Namespace, directory: Path) -> str:
    python, comparisons, section = standalone.install_python(directory / "python"), {}, ""
    for name in filter(options.programs.__contains__, APPS):
        print(f"Timing {name} as a standalone file", file=sys.stderr)
        program = Program(APPS[name], directory / name, python)
        comparisons[name] = standalone.compare_builds(program, options.sampler.scale_rounds(7))
        shutil.rmtree(directory / name)
        # Write after each program, so that a later failure loses nothing.
        section = report.format_standalone_section(comparisons, describe_machine([standalone.PEER]))
        report.write_section(options.output, section)
    return section


SECTIONS = {"archives": time_archives, "pytorch": time_pytorch, "standalone": time_standalone_files}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_timing_options(parser)
    parser.add_argument("--output", type=Path, default=REPOSITORY / "docs")
    parser.add_argument("--only", choices=SECTIONS, help="one section of results.md")
    parser.add_argument("--programs", nargs="+", choices=SOURCES, default=list(SOURCES), help="only these programs")
    parser.add_argument("--torch", type=Path, metavar="WHEEL", help="a CPU wheel of PyTorch; by default pip finds one")
    options = parser.parse_args()
    options.sampler = Sampler(options.effort, options.rounds)
    options.output.mkdir(parents=True, exist_ok=True)
    for name, run in SECTIONS.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as temp_directory:
                print(run(options, Path(temp_directory)))


if __name__ == "__main__":
    main()
