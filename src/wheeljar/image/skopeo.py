"""Accesses registries through skopeo, which has the user's credentials and settings."""

import os
import shutil
import subprocess
from pathlib import Path

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.url_credentials import strip_credentials


def find_skopeo(purpose: str, alternative: str) -> str:
    if skopeo := shutil.which("skopeo"):
        return skopeo
    raise WheeljarError(f"{purpose} needs skopeo. Install it, or {alternative}.")


def fetch_image(source: str, architecture: str, directory: Path) -> None:
    skopeo = find_skopeo(f"fetching {source}", "give --base a file from `docker save`")
    platform = ["--override-os", "linux", "--override-arch", architecture]
    _run_skopeo(
        [skopeo, *platform, "copy", "--quiet", "--remove-signatures", "--", source, f"oci:{directory}:base"],
        f"cannot fetch {source}. Check its name and your access to it.",
    )


def push_image(skopeo: str, archive: Path, name: str, temp_directory: Path) -> str:
    """Push ``archive`` as ``name``. Return the registry's digest, which differs if a layer had to be compressed."""
    digest_path = temp_directory / "digest"
    _run_skopeo(
        [skopeo, "copy", "--quiet", f"--digestfile={digest_path}", "--", f"oci-archive:{archive}", f"docker://{name}"],
        f"cannot push {name}, so nothing was written. Check the name, and log in with `skopeo login`.",
    )
    return digest_path.read_text().strip()


def _run_skopeo(command: list[str], error_message: str) -> None:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if result.returncode:
        raise WheeljarError(strip_credentials(f"{error_message}\n{os.fsdecode(result.stderr).strip()}"))
