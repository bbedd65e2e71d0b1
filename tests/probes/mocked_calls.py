# /// script
# requires-python = ">=3.11"
# dependencies = ["markupsafe", "idna"]
# ///
"""First imports, one of them native, while a test has mocked the path and file functions."""
from contextlib import ExitStack
from unittest import mock
with ExitStack() as mocks:
    for name in ("os.path.join", "os.path.dirname", "os.path.basename", "os.path.exists", "os.stat", "os.mkdir", "builtins.open"):
        mocks.enter_context(mock.patch(name))
    import markupsafe._speedups
    import idna.intranges
print(markupsafe.escape("<"), idna.encode("ü"))
