"""The options that the full benchmark and the quick one share."""

import argparse
import sys


def add_timing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", default=sys.executable, help="the interpreter to time")
    parser.add_argument("--effort", type=float, default=1, help="2 times each comparison for twice as long")
    parser.add_argument("--rounds", type=int, help="exactly this many rounds of each comparison")
