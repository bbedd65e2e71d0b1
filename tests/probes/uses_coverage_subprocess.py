# /// script
# requires-python = ">=3.11"
# dependencies = ["coverage", "idna"]
# ///
"""A wheel's .pth file that starts measuring in a grandchild."""
import os, pathlib, subprocess, tempfile
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    pathlib.Path(".coveragerc").write_text("[run]\npatch = subprocess\nsource_pkgs = idna\n")
    pathlib.Path("main.py").write_text("import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import idna'])")
    for step in (["run", "main.py"], ["combine", "-q"], ["report", "--format=total"]):
        subprocess.run(["coverage", *step], check=True)
