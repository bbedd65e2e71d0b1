"""Times whole processes in interleaved rounds, so that noise affects each equally."""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
# Linux counts a parent's memory in its child's peak, so the parent has to be smaller than the benchmark is.
_PRINT_PEAK_MEMORY = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Sample:
    seconds: float
    blocks_read: int
    output: bytes


Runs = Mapping[str, Callable[[], Sample]]
Samples = dict[str, list[Sample]]


class CommandFailedError(SystemExit):
    pass


def time_command(command: Command, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Sample:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise CommandFailedError(f"{' '.join(map(str, command))} failed:\n{errors.read().decode()}")
        return Sample(seconds, usage.ru_inblock, output.read())


class Sandbox:
    """A home and a temp directory, and an interpreter with no packages."""

    def __init__(self, directory: Path, python: Path) -> None:
        self._directory = directory
        self.env = {
            "HOME": str(directory / "home"),
            "TMPDIR": str(directory / "temp"),
            "PATH": f"{python.parent}:/usr/bin:/bin",
            "LC_ALL": "C.UTF-8",
        }
        self.reset()

    def list_directories(self) -> list[Path]:
        """Return the directories that a program has written to."""
        # A program that can change its user is not installed under the home directory, only registered there.
        entries = self._directory.glob("home/.local/share/wheeljar/.paths/*")
        return [*(Path(os.fsdecode(entry.read_bytes().partition(b"\0")[0])) for entry in entries), self._directory]

    def reset(self) -> None:
        for directory in self.list_directories():
            shutil.rmtree(directory, ignore_errors=True)
        for name in ("home", "temp"):
            (self._directory / name).mkdir(parents=True)
        os.sync()  # Otherwise one variant's time would include the writeback of another's files.

    def time_first_start(self, command: Command) -> Sample:
        self.reset()
        return time_command(command, self.env)

    def time_later_start(self, command: Command) -> Sample:
        return time_command(command, self.env)

    def measure_peak_bytes(self, command: Command) -> int:
        sample = time_command([sys.executable, "-IS", "-c", _PRINT_PEAK_MEMORY, *command], self.env)
        return int(sample.output.split()[-1])


@dataclass(frozen=True)
class Sampler:
    """How many rounds a comparison gets. A quick program is timed more often than a slow one."""

    #: Multiplies each comparison's duration and minimum number of rounds.
    effort: float = 1
    #: If set, the number of rounds in every comparison.
    rounds: int | None = None

    def scale_rounds(self, rounds: int) -> int:
        return self.rounds or max(1, round(rounds * self.effort))

    def collect_samples(self, runs: Runs, *, seconds: float, min_rounds: int, warm_up: bool = False) -> Samples:
        rounds = _generate_rounds(runs)
        if warm_up:
            next(rounds)
        deadline = time.monotonic() + (0 if self.rounds else seconds * self.effort)
        results = list(itertools.islice(rounds, self.scale_rounds(min_rounds)))
        while time.monotonic() < deadline:
            results.append(next(rounds))
        return {name: [result[name] for result in results] for name in runs}


def _generate_rounds(runs: Runs) -> Iterator[dict[str, Sample]]:
    """Yield one sample for each of ``runs`` per round, rotating their order."""
    names = list(runs)
    while True:
        yield {name: runs[name]() for name in names}
        names.append(names.pop(0))


def sample_interleaved(runs: Runs, rounds: int) -> Samples:
    """Sample ``runs`` for ``rounds`` rounds, after one that warms the caches."""
    return Sampler(rounds=rounds).collect_samples(runs, seconds=0, min_rounds=rounds, warm_up=True)


def compute_median_seconds(samples: list[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


def compute_paired_ratio(samples: list[Sample], baseline: list[Sample]) -> float:
    return statistics.median(sample.seconds / base.seconds for sample, base in zip(samples, baseline, strict=True))


def compute_paired_difference(samples: list[Sample], baseline: list[Sample]) -> float:
    return statistics.median(sample.seconds - base.seconds for sample, base in zip(samples, baseline, strict=True))
