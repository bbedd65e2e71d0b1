"""Measures each kind of start of one program, and its peak memory."""

import os
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks import page_cache
from benchmarks.programs import VENV, Program
from benchmarks.timing import Runs, Sample, Sampler, Samples, compute_paired_difference, time_command


class StartTimer:
    """Runs each variant in its own sandbox, and checks that all have the same output."""

    def __init__(self, program: Program, sampler: Sampler, others: Sequence[str] = ()) -> None:
        self._program = program
        self._sampler = sampler
        self.commands = {name: program.prepare_command(name) for name in ("wheeljar", *others)}
        self.sandboxes = {name: program.create_sandbox(name) for name in self.commands}
        self._is_installed = False

    def time_first(self, variants: Sequence[str], *, seconds: float = 7, min_rounds: int = 3) -> Samples:
        return self._time_first(variants, [], seconds=seconds, min_rounds=min_rounds)

    def time_first_on_one_core(self) -> Samples:
        taskset = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
        return self._time_first(["wheeljar", "bundleup"], taskset, seconds=4, min_rounds=2)

    def time_later(self, variants: Sequence[str], *, seconds: float = 6, min_rounds: int = 5) -> Samples:
        self._install()
        runs = self._bind_runs(self._time_start, variants)
        return self._collect_samples(runs, seconds=seconds, min_rounds=min_rounds, warm_up=True)

    def time_later_from_disk(self) -> Samples:
        """Time later starts with the variant's and the interpreter's files evicted from the page cache."""
        self._install()
        roots = {"wheeljar": self._program.get_archive_path("wheeljar"), VENV: self._program.get_venv_path(VENV)}
        files = {
            name: [*page_cache.list_files([roots[name], *self.sandboxes[name].list_directories()])] for name in roots
        }

        def start(variant: str) -> Sample:
            page_cache.evict_files([*files[variant], *page_cache.list_interpreter_files(self._program.python)])
            sample = self._time_start(variant)
            if not sample.blocks_read:
                raise SystemExit(f"Nothing was read from disk. Is {self._program.directory} in memory? Set TMPDIR.")
            return sample

        return self._collect_samples(self._bind_runs(start, list(roots)), seconds=3, min_rounds=2)

    def time_redeploys(self, change: Callable[[], None]) -> Samples:
        """Time the first start after a changed build is renamed over the archive, and a start with no change."""
        self._install()
        archive, directory = self._program.get_archive_path("wheeljar"), self._program.directory
        change()
        builds = [directory / "changed.pyz", shutil.copy(archive, directory / "unchanged.pyz")]
        self._program.build("wheeljar", builds[0])

        def start_again() -> Sample:
            os.sync()
            return self._time_start("wheeljar")

        def redeploy() -> Sample:
            os.replace(shutil.copy(builds[0], directory / "incoming.pyz"), archive)
            builds.reverse()
            return start_again()

        return self._collect_samples({"redeployed": redeploy, "later": start_again}, seconds=3, min_rounds=3)

    def measure_memory_ratio(self) -> float:
        self._install()
        wheeljar_bytes, venv_bytes = (
            self.sandboxes[name].measure_peak_bytes(self.commands[name]) for name in ("wheeljar", VENV)
        )
        return wheeljar_bytes / venv_bytes

    def measure_overhead(self) -> float:
        """Return the seconds that a later start takes over ``python -c pass``."""
        self._install()
        return self._measure_over_bare_python(partial(self._time_start, "wheeljar"), seconds=4)

    def measure_child_overhead(self) -> float:
        """Return the seconds that the program's ``sys.executable -c pass`` takes over the bare interpreter's."""
        self._install()
        sandbox = self.sandboxes["wheeljar"]
        command = [*self.commands["wheeljar"], "-c", "import sys; print(sys.executable)"]
        child = Path(time_command(command, {**sandbox.env, "WHEELJAR_MAIN": "python"}).output.decode().strip())
        return self._measure_over_bare_python(partial(sandbox.time_later_start, [child, "-c", "pass"]), seconds=0.7)

    def clean_up(self) -> None:
        for sandbox in self.sandboxes.values():
            sandbox.reset()

    def _measure_over_bare_python(self, start: Callable[[], Sample], seconds: float) -> float:
        bare = partial(self.sandboxes["wheeljar"].time_later_start, [self._program.python, "-c", "pass"])
        runs = {"wheeljar": start, "bare": bare}
        samples = self._sampler.collect_samples(runs, seconds=seconds, min_rounds=9, warm_up=True)
        return compute_paired_difference(samples["wheeljar"], samples["bare"])

    def _time_first(self, variants: Sequence[str], prefix: list[str], **limits: float) -> Samples:
        def start(variant: str) -> Sample:
            return self.sandboxes[variant].time_first_start([*prefix, *self.commands[variant]])

        self._is_installed &= "wheeljar" not in variants
        return self._collect_samples(self._bind_runs(start, variants), **limits)

    def _install(self) -> None:
        """Unpack fully: a short program can exit before unpacking ends, which leaves the rest to a later start."""
        if not self._is_installed:
            self._time_start("wheeljar")
            time_command(self.commands["wheeljar"], {**self.sandboxes["wheeljar"].env, "WHEELJAR_UNPACK": "1"})
            self._is_installed = True

    def _time_start(self, variant: str) -> Sample:
        return self.sandboxes[variant].time_later_start(self.commands[variant])

    @staticmethod
    def _bind_runs(start: Callable[[str], Sample], variants: Sequence[str]) -> Runs:
        return {name: partial(start, name) for name in variants}

    def _collect_samples(self, runs: Runs, **limits: float) -> Samples:
        samples = self._sampler.collect_samples(runs, **limits)
        if len(outputs := {sample.output for results in samples.values() for sample in results}) != 1:
            raise SystemExit(f"{self._program.name} output differs between runs: {outputs}")
        return samples
