# /// script
# requires-python = ">=3.11"
# dependencies = ["pipdeptree", "requests"]
# ///
"""Rust code that scans the installed metadata."""
import subprocess
subprocess.run(["pipdeptree", "--packages", "requests"], check=True)
