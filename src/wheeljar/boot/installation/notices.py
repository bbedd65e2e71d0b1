"""Warns when a start may not get the user data that the user expects."""

from ..system.syscalls import log_warning
from . import inventory
from .deployment import Deployment
from .installation import Installation, InstallationMetadata


def find_user_data(installation: Installation, names: list[str] | None = None) -> str | None:
    """Return the path of some user data in the parts ``names`` of ``installation``, or by default in any part."""
    for name in [*installation.list_roots(), ""] if names is None else names:
        for path, _ in inventory.FileInventory(installation, name, trusts_stamps=True).iter_user_data_files():
            return path
    return None


def warn_about_name_change(installation: Installation, previous: InstallationMetadata, deployment: Deployment) -> None:
    if path := find_user_data(installation):
        log_warning(
            f"{deployment.name} takes over the files of {previous.name or previous.title}, which ran from the same "
            f"path, such as {path}. If it is another application, deploy it at another path."
        )


def warn_about_existing_data(deployment: Deployment, others: list[Installation]) -> None:
    """Warn if ``deployment``, which gets a new installation, has user data in one of ``others``."""
    same_application = [
        other for other in others if other.read_metadata().is_same_application(deployment.name, deployment.title)
    ]
    for other in sorted(same_application, key=Installation.get_last_use_time, reverse=True):
        if path := find_user_data(other):
            archive_path = other.read_metadata().archive_path
            log_warning(
                f"this is a new installation, without the files that {archive_path} has written, such as {path}. "
                f"To keep using them, move {other.root} to DIR/{deployment.name}, and set WHEELJAR_HOME to that DIR."
            )
            return
