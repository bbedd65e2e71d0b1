"""Times the other commands, and an upgrade."""

import shutil
from functools import partial

from benchmarks.metrics import Metric, MetricValues
from benchmarks.programs import Program, get_minor_version
from benchmarks.starts import StartTimer
from benchmarks.timing import Sample, Sampler, compute_median_seconds
from tests.support.images import GLIBC, create_tar, get_python_files, write_oci_archive

#: The requirement before and after the upgrade.
_DEPENDENCY = ("packaging==24.2", "packaging==25.0")


def time_commands(program: Program, sampler: Sampler) -> MetricValues:
    program.add_dependency(_DEPENDENCY[0])
    timer = StartTimer(program, sampler)
    archive = program.get_archive_path("wheeljar")
    extracted, image = program.directory / "tree", program.directory / "image.tar"
    base = write_oci_archive(
        program.directory / "base.tar", create_tar(get_python_files(get_minor_version(program.python)) | GLIBC)
    )
    wheeljar = partial(program.run_tool, "wheeljar")

    def extract() -> Sample:
        shutil.rmtree(extracted, ignore_errors=True)
        return wheeljar("extract", archive, "--destination", extracted)

    run = partial(wheeljar, "run", "--python", program.python)
    samples = {"`wheeljar run`, the first time": [run()]}
    commands = {
        "`wheeljar run`, later": run,
        "`wheeljar extract`": extract,
        "`wheeljar verify`": partial(wheeljar, "verify", archive),
        "`wheeljar build-image`": partial(wheeljar, "build-image", archive, "--base", base, "-o", image),
    }
    samples |= sampler.collect_samples(commands, seconds=5, min_rounds=2)
    samples["First start"] = timer.time_first(["wheeljar"], seconds=1)["wheeljar"]
    samples["Later starts"] = timer.time_later(["wheeljar"], seconds=1)["wheeljar"]
    upgrades = timer.time_redeploys(partial(program.add_dependency, _DEPENDENCY[1]))
    samples["First start after an upgrade of one dependency"] = upgrades["redeployed"]
    timer.clean_up()
    return {
        Metric(f"{name}, ms", is_milliseconds=True): 1000 * compute_median_seconds(runs)
        for name, runs in samples.items()
    }
