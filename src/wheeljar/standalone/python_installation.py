"""A complete Python installation, before it is trimmed and packed."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class PythonComponent:
    """The interpreter, or one of its libraries."""

    name: str
    version: str = ""
    license: str = ""
    purl: str = ""
    #: The hash of the conda package that it came from.
    sha256: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.name, self.version, self.license and f"({self.license})"]))


@dataclass
class PythonInstallation:
    prefix: Path
    #: As in "python3.13" or "python3.14t": the name of the program, and of the standard library's directory.
    name: str
    python: PythonComponent
    #: The build and install prefixes that are still embedded in its files.
    old_prefixes: set[str] = field(default_factory=set)
    #: The component that each file belongs to, where that is known.
    components_by_path: dict[str, PythonComponent] = field(default_factory=dict)
    #: Each component's licence files, by the names that they get in the archive.
    licenses: dict[PythonComponent, dict[str, Path]] = field(default_factory=dict)
