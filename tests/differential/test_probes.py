"""Each probe must print the same from an archive, in each kind of start, as in a virtual environment."""

from pathlib import Path

import pytest
from support.pythons import find_python

PROBES = Path(__file__).parents[1] / "probes"
#: The other probes download large wheels or need a compiler.
QUICK_PROBES = {
    *("uses_aiofiles", "uses_certifi", "uses_dill", "uses_gunicorn", "uses_multiprocessing", "uses_pyproject_hooks"),
    *("uses_pytest", "uses_pytz", "uses_setuptools", "uses_setuptools_pth", "uses_typeguard", "uses_tzdata"),
}
#: The packages of these probes do not support Python 3.15.
OLDER_PYTHON_PROBES = {"uses_dawdreamer", "uses_eventlet", "uses_rspolib"}


def _create_parameter(probe):
    is_quick = probe.stem in QUICK_PROBES or not probe.stem.startswith("uses_")
    return pytest.param(probe, id=probe.stem, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize("probe", [_create_parameter(probe) for probe in sorted(PROBES.glob("*.py"))])
def test_probe_matches_venv(probe, host):
    if probe.stem in OLDER_PYTHON_PROBES:
        host.python = find_python("3.12")

    assert host.assert_script_matches_venv(probe)
