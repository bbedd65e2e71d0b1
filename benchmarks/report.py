"""Writes the results as a page and a chart."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.metrics import FIRST_BY_TOOL, GOALS, LATER_BY_TOOL, TOOLS, Metric, MetricValues
from benchmarks.programs import VENV
from benchmarks.standalone import PEER, PYTHON, STANDALONE, UNSTRIPPED, Comparison
from benchmarks.timing import compute_median_seconds, compute_paired_ratio

_WHEELJAR_COLOR, _PEER_COLOR, _TEXT_COLOR = "#1f6feb", "#9aa4b2", "#24292f"
#: Metric values by program.
Group = dict[str, MetricValues]


@dataclass
class Results:
    version: str
    machine: str
    groups: dict[str, Group]
    #: The programs that have no wheels for this Python.
    skipped: list[str]
    hello: MetricValues
    commands: MetricValues
    scaling_ratios: tuple[float, float]
    throughput_ratio: float


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _format_ratio_row(label: str, values: list[float]) -> list[str]:
    return [label, *(f"{value:.2f}" for value in values), f"**{geometric_mean(values):.2f}**"]


def _format_milliseconds_row(label: str, seconds: list[float]) -> list[str]:
    return [label, *(f"{value * 1000:.0f}" for value in seconds), ""]


def _get_values(metric: Metric, group: Group) -> list[float]:
    return [program_values[metric] for program_values in group.values() if metric in program_values]


def _compute_mean(metric: Metric, values: list[float]) -> float:
    """Return the geometric mean, or the arithmetic mean for milliseconds, since a difference can be negative."""
    return (fmean if metric.is_milliseconds else geometric_mean)(values)


def _format_goal(metric: Metric) -> str:
    limit = f"; no program above {metric.limit}" if metric.limit else ""
    return "" if metric.goal is None else f"{metric.goal}{limit}"


def _format_mean(metric: Metric, group: Group) -> str:
    """Format the mean of ``metric`` over ``group``, and any missed goal."""
    if not (values := _get_values(metric, group)):
        return ""
    mean = metric.format_value(_compute_mean(metric, values))
    misses = ["missed"] if metric.goal and float(mean) > metric.goal else []
    if metric.limit:
        formatted = {name: metric.format_value(program_values[metric]) for name, program_values in group.items()}
        misses += [f"`{name}` is at {value}" for name, value in formatted.items() if float(value) > metric.limit]
    return f"**{mean}**" + (f" ({'; '.join(misses)})" if misses else "")


def _format_group_table(group: Group) -> str:
    measured = next(iter(group.values()))
    metrics = [metric for metric in GOALS if metric in measured]
    metrics += sorted(measured.keys() - GOALS, key=lambda metric: metric.label)
    rows = []
    for metric in metrics:
        values = map(metric.format_value, _get_values(metric, group))
        rows.append([metric.label, *values, _format_mean(metric, group), _format_goal(metric)])
    return _format_table(["", *group, "mean", "goal, at most"], rows)


def _format_commands_table(program: str, commands: MetricValues) -> str:
    return _format_table(
        ["", program], [[metric.label, metric.format_value(value)] for metric, value in commands.items()]
    )


def write_section(output_directory: Path, section: str) -> None:
    """Replace the section of results.md that has the same heading as ``section``, or append ``section``."""
    path = output_directory / "results.md"
    text = path.read_text() if path.exists() else "# Results\n"
    sections = {body.partition("\n")[0]: body for body in [*re.split(r"\n(?=## )", text), section]}
    path.write_text("\n".join(sections.values()))


def format_archives_section(results: Results) -> str:
    groups = results.groups
    hello = [
        [metric.label, _format_mean(metric, {"hello": results.hello}), _format_goal(metric)] for metric in results.hello
    ]
    scale = [
        ["`cli` with ten times the wheels and files / `cli`, first start", f"{results.scaling_ratios[0]:.2f}"],
        ["The same, later starts", f"{results.scaling_ratios[1]:.2f}"],
        [f"`examples/hello`, requests a second / {VENV}", f"{results.throughput_ratio:.2f}"],
    ]
    skipped = ", ".join(f"`{name}`" for name in results.skipped)
    return "\n".join(
        [
            "## Archives\n",
            f"Written by `make bench` on {results.machine}, with Python {results.version}.\n",
            *([f"Left out, because a dependency has no wheel for this Python: {skipped}.\n"] if skipped else []),
            *(["![First and later starts](results.svg)\n"] if "reference" in groups else []),
            _format_table(["", "hello", "goal, at most"], hello),
            *(f"### Programs: {name}\n\n{_format_group_table(group)}" for name, group in groups.items()),
            f"### Commands\n\n{_format_commands_table('cli', results.commands)}",
            f"### Scale\n\n{_format_table(['', ''], scale)}",
        ]
    )


def format_pytorch_section(
    commands: MetricValues, wheel: Path, archive: Path, machine: str, python_version: str
) -> str:
    return "\n".join(
        [
            "## PyTorch\n",
            f"Written by `make bench` on {machine}, with Python {python_version}.\n",
            f"The archive holds `{wheel.name}`, and is {archive.stat().st_size / 1e6:.0f} MB.\n",
            _format_commands_table("model", commands),
        ]
    )


def format_standalone_section(comparisons: dict[str, Comparison], machine: str) -> str:
    apps, rows = list(comparisons.values()), []
    for label, kind in (("first start", "first"), ("later starts", "later"), ("rebuild after an edit", "rebuilds")):
        samples = [getattr(app, kind) for app in apps]
        rows += [
            _format_milliseconds_row(f"{label}, {name}, ms", [compute_median_seconds(runs[name]) for runs in samples])
            for name in samples[0]
        ]
        ratios = [compute_paired_ratio(runs[STANDALONE], runs[PEER]) for runs in samples]
        rows.append(_format_ratio_row(f"**{label}, {STANDALONE} / {PEER}**", ratios))
    rows += [
        [f"size, {name}, MB", *(f"{app.sizes[name] / 1e6:.0f}" for app in apps), ""] for name in (STANDALONE, PEER)
    ]
    ratios = [app.sizes[STANDALONE] / app.sizes[PEER] for app in apps]
    rows.append(_format_ratio_row(f"**size, {STANDALONE} / {PEER}**", ratios))
    return "\n".join(
        [
            "## Standalone files\n",
            f"Written by `make bench` on {machine}, with Python {PYTHON}.\n",
            f"{PEER} runs with `--onefile --strip`. For `{'`, `'.join(UNSTRIPPED)}` it has no `--strip`, "
            "since the stripped file does not start.\n",
            _format_table(["", *comparisons, "geometric mean"], rows),
        ]
    )


def write_chart(results: Results, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "wheeljar", "text.color": _TEXT_COLOR})
    figure = Figure(figsize=(8, 2.4), layout="constrained")
    reference = results.groups["reference"]
    panels = figure.subplots(1, 2, sharey=True, sharex=True)
    for axes, rows, title in zip(panels, (FIRST_BY_TOOL, LATER_BY_TOOL), ("First start", "Later starts"), strict=True):
        means = [geometric_mean(_get_values(rows[tool], reference)) for tool in TOOLS]
        colors = [_WHEELJAR_COLOR if tool == "wheeljar" else _PEER_COLOR for tool in TOOLS]
        bars = axes.barh(TOOLS, means, height=0.6, color=colors)
        axes.bar_label(bars, [f"{mean:.2f}" for mean in means], padding=6)
        axes.set_title(title, loc="left", fontweight="bold")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0, labelbottom=False)
        axes.margins(x=0.12)
    panels[0].invert_yaxis()
    programs = f"{len(reference)} programs, Python {results.version}"
    caption = f"Time as a multiple of a virtual environment's. Geometric mean of {programs}."
    figure.supxlabel(caption, fontsize=9)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
