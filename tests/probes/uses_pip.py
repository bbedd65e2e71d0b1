# /// script
# requires-python = ">=3.11"
# dependencies = ["pip", "idna"]
# ///
"""pip's view of what is installed."""
import subprocess, sys
def pip(*arguments):
    return subprocess.check_output([sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments], text=True)
print([line.strip() for line in pip("show", "--files", "idna").splitlines() if line.endswith(".py")])
print(pip("check"))
