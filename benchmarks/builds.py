"""Times builds."""

import shutil
from collections.abc import Sequence
from functools import partial

from benchmarks.programs import Program
from benchmarks.timing import Sample, Sampler, Samples


def time_rebuilds(program: Program, sampler: Sampler, tools: Sequence[str]) -> Samples:
    def rebuild(tool: str) -> Sample:
        program.edit_source()
        return program.build(tool)

    return sampler.collect_samples({tool: partial(rebuild, tool) for tool in tools}, seconds=len(tools), min_rounds=1)


def time_uncompiled_builds(program: Program, sampler: Sampler) -> Samples:
    """Time builds with the wheels cached, and nothing else."""

    def clean_build(tool: str) -> Sample:
        for kind in (program.build_cache / "wj-build").glob("*/"):
            if kind.name != "wheels":
                shutil.rmtree(kind)
        shutil.rmtree(program.bundleup_cache, ignore_errors=True)
        return program.build(tool)

    return sampler.collect_samples(
        {tool: partial(clean_build, tool) for tool in ("wheeljar", "bundleup")}, seconds=0, min_rounds=1
    )
