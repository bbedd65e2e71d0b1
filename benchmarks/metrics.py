"""The metrics that are measured for each program, and their goals."""

from dataclasses import dataclass

from benchmarks.builds import time_rebuilds, time_uncompiled_builds
from benchmarks.programs import VENV, Program
from benchmarks.starts import StartTimer
from benchmarks.timing import Sampler, Samples, compute_median_seconds, compute_paired_ratio


@dataclass(frozen=True)
class Metric:
    label: str
    #: Upper bounds for a group's mean, and for one program's value.
    goal: float | None = None
    limit: float | None = None
    #: Otherwise the value is a ratio.
    is_milliseconds: bool = False

    def format_value(self, value: float) -> str:
        return f"{value:.{0 if value >= 100 else 1}f}" if self.is_milliseconds else f"{value:.2f}"


MetricValues = dict[Metric, float]

TOOLS = ["wheeljar", "bundleup", "shiv", "pex"]
FIRST = Metric("First start / bundleup, two cores", 0.5, 0.65)
ONE_CORE = Metric("First start / bundleup, one core", 0.7)
REDEPLOY = Metric("First start after a redeploy / later start", 1.1)
LATER = Metric(f"Later starts / {VENV}", 0.85, 1.0)
FROM_DISK = Metric(f"Later starts / {VENV}, files dropped from the page cache", 0.7)
HELLO_WORLD = Metric("Hello world over the bare interpreter's, ms", 5, is_milliseconds=True)
CHILD = Metric("A child Python over the bare interpreter's, ms", 5, is_milliseconds=True)
MEMORY = Metric(f"Peak memory / {VENV}", 1.03)
SIZE = Metric("Archive size / bundleup", 1.3)
REBUILD = Metric("Rebuild after an edit / bundleup", 0.2)
UNCOMPILED = Metric("Build with nothing compiled / bundleup", 0.8)
REBUILD_TIME = Metric("Rebuild after an edit, ms", is_milliseconds=True)
FIRST_TIMES = {name: Metric(f"First start, {name}, ms", is_milliseconds=True) for name in ("wheeljar", "bundleup")}
LATER_TIMES = {name: Metric(f"Later starts, {name}, ms", is_milliseconds=True) for name in ("wheeljar", VENV)}
FIRST_BY_TOOL = {tool: Metric(f"First start, {tool} / {VENV}") for tool in TOOLS}
LATER_BY_TOOL = {"wheeljar": LATER} | {tool: Metric(f"Later starts, {tool} / {VENV}") for tool in TOOLS[1:]}
GOALS = [FIRST, ONE_CORE, REDEPLOY, LATER, FROM_DISK, CHILD, MEMORY, SIZE, REBUILD, UNCOMPILED]


def measure_main_starts(timer: StartTimer) -> MetricValues:
    first, later = timer.time_first(["wheeljar", "bundleup", VENV]), timer.time_later(["wheeljar", VENV])
    return {
        FIRST: compute_paired_ratio(first["wheeljar"], first["bundleup"]),
        **_compare_with_venv(LATER_BY_TOOL, later),
        **{metric: 1000 * compute_median_seconds(first[name]) for name, metric in FIRST_TIMES.items()},
        **{metric: 1000 * compute_median_seconds(later[name]) for name, metric in LATER_TIMES.items()},
        **_compare_with_venv(FIRST_BY_TOOL, first),
    }


def measure_other_starts(program: Program, timer: StartTimer) -> MetricValues:
    return {
        MEMORY: timer.measure_memory_ratio(),
        CHILD: 1000 * timer.measure_child_overhead(),
        FROM_DISK: compute_paired_ratio(*timer.time_later_from_disk().values()),
        REDEPLOY: compute_paired_ratio(*timer.time_redeploys(program.edit_source).values()),
        ONE_CORE: compute_paired_ratio(*timer.time_first_on_one_core().values()),
        SIZE: program.get_archive_path("wheeljar").stat().st_size / program.get_archive_path("bundleup").stat().st_size,
    }


def measure_hello_world(timer: StartTimer) -> MetricValues:
    return {HELLO_WORLD: 1000 * timer.measure_overhead(), CHILD: 1000 * timer.measure_child_overhead()}


def measure_all(program: Program, sampler: Sampler, *, is_reference: bool) -> MetricValues:
    """Measure all metrics. shiv, pex and bundleup's builds are slow, so they are timed only if ``is_reference``."""
    timer = StartTimer(program, sampler, [*(TOOLS[1:] if is_reference else ["bundleup"]), VENV])
    values = measure_main_starts(timer) | measure_other_starts(program, timer)
    rebuilds = time_rebuilds(program, sampler, TOOLS[:2] if is_reference else TOOLS[:1])
    values[REBUILD_TIME] = 1000 * compute_median_seconds(rebuilds["wheeljar"])
    if is_reference:
        values |= _compare_with_venv(FIRST_BY_TOOL, timer.time_first(["shiv", "pex", VENV], seconds=3, min_rounds=1))
        values |= _compare_with_venv(LATER_BY_TOOL, timer.time_later([*TOOLS[1:], VENV], seconds=3, min_rounds=2))
        values[REBUILD] = compute_paired_ratio(*rebuilds.values())
        values[UNCOMPILED] = compute_paired_ratio(*time_uncompiled_builds(program, sampler).values())
    timer.clean_up()
    return values


def _compare_with_venv(metrics: dict[str, Metric], samples: Samples) -> MetricValues:
    return {
        metric: compute_paired_ratio(samples[tool], samples[VENV])
        for tool, metric in metrics.items()
        if tool in samples
    }


def format_values(name: str, values: MetricValues) -> str:
    return "\n".join(
        [name, *(f"  {metric.format_value(value):>6}  {metric.label}" for metric, value in values.items())]
    )
