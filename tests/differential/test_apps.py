"""The five reference programs."""

from pathlib import Path

import pytest

APPS = Path(__file__).parents[1] / "apps"


@pytest.mark.parametrize(
    ("name", "last_line"),
    [
        ("cli", "└──────┘"),
        ("web", "<h1>Hello World!</h1>"),
        ("site", "Anmelden | Django-Systemverwaltung"),
        ("cloud", "https://bucket.s3.amazonaws.com/ok"),
        pytest.param("data", "0.97", marks=pytest.mark.slow),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_app_output_matches_venv(name, last_line, host):
    assert host.assert_project_matches_venv(APPS / name, f"{name}-app").splitlines()[-1] == last_line
