"""Times a few programs while tuning. Only wheeljar's archive is built again: the rest is kept between runs."""

import argparse
from pathlib import Path

from benchmarks import metrics
from benchmarks.options import add_timing_options
from benchmarks.programs import HELLO, SOURCES, VENV, Program, create_bare_python, get_minor_version
from benchmarks.starts import StartTimer
from benchmarks.timing import Sampler


def main() -> None:
    sources = {"hello": HELLO, **SOURCES}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quick", description=__doc__)
    parser.add_argument("programs", nargs="+", choices=sources, metavar="PROGRAM", help=", ".join(sources))
    parser.add_argument("--keep", type=Path, required=True, metavar="DIR", help="where to keep what is prepared")
    parser.add_argument("--all", action="store_true", help="time the other kinds of start too, and measure memory")
    add_timing_options(parser)
    options = parser.parse_args()
    sampler = Sampler(options.effort, options.rounds)
    directory = options.keep.resolve() / get_minor_version(options.python)
    python = create_bare_python(options.python, directory / "bare")
    for name in options.programs:
        program = Program(sources[name], directory / name, python)
        if not program.has_wheels():
            print(f"{name} is left out: a dependency has no wheel for this Python")
            continue
        program.invalidate_build("wheeljar")
        if name == "hello":
            values = metrics.measure_hello_world(StartTimer(program, sampler))
        else:
            timer = StartTimer(program, sampler, ["bundleup", VENV])
            values = metrics.measure_main_starts(timer)
            if options.all:
                values |= metrics.measure_other_starts(program, timer)
        print(metrics.format_values(name, values), flush=True)


if __name__ == "__main__":
    main()
