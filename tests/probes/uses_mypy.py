# /// script
# requires-python = ">=3.11"
# dependencies = ["mypy", "attrs", "types-six"]
# ///
"""Compiled Python code that reads other wheels' stubs, none of which is imported."""
import os
from mypy import api
program = "import attrs, six\nreveal_type(attrs.has(int))\nreveal_type(six.ensure_str(b''))"
print(api.run(["-c", program, "--cache-dir", os.devnull]))
