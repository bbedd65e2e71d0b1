import pytest
from support.stateful_app import APP_KINDS, StatefulApp


@pytest.fixture(params=APP_KINDS)
def any_app(request, host):
    """A ``StatefulApp``, as a plain directory and as a packaged project."""
    return StatefulApp(host, request.param)


@pytest.fixture
def app(host):
    return StatefulApp(host, "directory")
