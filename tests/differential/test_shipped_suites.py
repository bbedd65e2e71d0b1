"""Each test that a package ships has the same outcome from an archive as from a virtual environment."""

from collections import Counter
from xml.etree import ElementTree

import pytest

PYTEST = """
import sys
import pytest
if __name__ == "__main__":
    sys.exit(pytest.main())
"""
#: The last item is the minimum number of passes, in case both runs fail identically for an unrelated reason.
SUITES = {
    "numpy": (["numpy", "hypothesis"], ["numpy.linalg", "numpy.lib", "-m", "not slow"], 4000),
    "zope.interface": (["zope.interface", "zope.testing"], ["zope.interface"], 1000),
    "jsonschema": (["jsonschema", "jsonpath-ng"], ["jsonschema", "--continue-on-collection-errors"], 400),
}


def collect_outcomes(host, program, arguments):
    report = host.work_directory / "report.xml"
    options = ["-q", "-p", "no:cacheprovider", "--rootdir", host.work_directory, "--junit-xml", report]
    result = host.run(program, *options, "--pyargs", *arguments, check=False)
    assert result.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), result.stdout + result.stderr
    return Counter(
        (case.get("classname"), case.get("name"), next((child.tag for child in case), "passed"))
        for case in ElementTree.parse(report).iter("testcase")
    )


@pytest.mark.parametrize(
    ("dependencies", "arguments", "min_passed_count"),
    [
        pytest.param(*suite, id=name, marks=pytest.mark.long if name == "numpy" else pytest.mark.slow)
        for name, suite in SUITES.items()
    ],
)
def test_suite_outcomes_match_venv(dependencies, arguments, min_passed_count, host):
    archive = host.build_script(PYTEST, ["pytest", *dependencies])
    expected = collect_outcomes(host.create_reference_venv(archive), host.directory / "source" / "app.py", arguments)

    actual = collect_outcomes(host, archive, arguments)

    assert (expected - actual, actual - expected) == ({}, {})
    assert sum(outcome == "passed" for *_, outcome in actual) >= min_passed_count
