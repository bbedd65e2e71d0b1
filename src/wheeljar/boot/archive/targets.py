"""The manifest's target sections: where an archive runs, and with which index."""

import os
import sys

from ..system.errors import WheeljarError
from . import manifest as names
from .manifest import ENTRY, Attributes, Manifest

IS_FREE_THREADED = "free-threading" in sys.version
SYSTEM_NAMES = {"linux": "Linux", "darwin": "macOS", "win32": "Windows"}
_MACHINE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64", "x86": "i686", "i386": "i686", "armv8l": "armv7l"}


def normalize_machine(name: str) -> str:
    """Normalize the architecture ``name``, such as "amd64" to "x86_64"."""
    return _MACHINE_ALIASES.get(name.lower(), name.lower())


def parse_version(text: str) -> "tuple[int, ...]":
    return tuple(map(int, text.split(".")))


def format_version(version: "tuple[int, ...]") -> str:
    return ".".join(map(str, version))


def _get_macos_version(kernel: str) -> "tuple[int, ...]":
    """Derive it from the ``kernel`` version, as ``platform`` is slow to import. Darwin 20 is macOS 11; 25 is 26."""
    major = int(kernel.partition(".")[0])
    return (10, major - 4) if major < 20 else (major - 9 if major < 25 else major + 1, 0)


class Host:
    """The running interpreter, in the terms that targets use. Each non-empty argument overrides the detected value."""

    def __init__(self, *, system: str = "", machine: str = "", libc: str = "") -> None:
        self.implementation = sys.implementation.name
        self.version: tuple[int, ...] = tuple(sys.version_info[:3])
        self.system = system or sys.platform
        self.abi = f"cp{sys.version_info[0]}{sys.version_info[1]}{'t' if IS_FREE_THREADED else ''}"
        self.libc = ""
        self.libc_version: tuple[int, ...] = ()
        self.macos_version = _get_macos_version(os.uname().release) if sys.platform == "darwin" else ()
        if sys.platform == "win32":
            self.machine = "aarch64" if "(ARM64)" in sys.version else "x86_64"
        else:
            self.machine = normalize_machine(os.uname().machine)
        if sys.maxsize < 2**32:  # A 32-bit Python on a 64-bit kernel.
            self.machine = {"x86_64": "i686", "aarch64": "armv7l"}.get(self.machine, self.machine)
        if sys.platform == "linux":
            try:
                self.libc, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()
                self.libc_version = parse_version(version)[:2]
            except (OSError, ValueError):
                self.libc = "musl"
        self.machine, self.libc = normalize_machine(machine) or self.machine, libc or self.libc

    def __str__(self) -> str:
        name = "Python" if self.implementation == "cpython" else self.implementation
        threading = " (free-threaded)" if self.abi.endswith("t") else ""
        system = SYSTEM_NAMES.get(self.system, self.system)
        words = [system, format_version(self.macos_version), self.machine, self.libc, format_version(self.libc_version)]
        return f"{name} {format_version(self.version)}{threading} on {' '.join(filter(None, words))}"


class Target:
    """A range of Pythons and systems that need the same wheels. An empty field means any."""

    def __init__(
        self,
        *,
        index: str,
        python_from: "tuple[int, ...]",
        python_below: "tuple[int, ...]",
        systems: "list[str]",
        machines: "list[str]",
        abi: str,
        libc: str,
        libc_version: "tuple[int, ...]",
        without: "list[str]",
        macos_version: "tuple[int, ...]" = (),
    ) -> None:
        self.index = index
        self.python_from = python_from
        self.python_below = python_below
        self.systems = systems
        self.machines = machines
        self.abi = abi
        self.libc = libc
        self.libc_version = libc_version
        self.macos_version = macos_version
        #: The wheels in the index that are not installed for this target.
        self.without = without

    @classmethod
    def parse(cls, section: Attributes) -> "Target":
        libc, _, libc_version = section.get(names.LIBC).partition(" ")
        macos_version = section.get(names.MACOS_FROM)
        lower, upper = parse_version(section[names.PYTHON_FROM]), parse_version(section[names.PYTHON_BELOW])
        if not (len(lower) == len(upper) == 3 and (3, 0, 0) <= lower < upper < (3, 100) and min(lower + upper) >= 0):
            raise ValueError
        return cls(
            index=section[names.INDEX],
            python_from=lower,
            python_below=upper,
            systems=section[names.SYSTEMS].split(),
            machines=section.get(names.MACHINES).split(),
            abi=section.get(names.ABI),
            libc=libc,
            libc_version=parse_version(libc_version) if libc_version else (),
            macos_version=parse_version(macos_version) if macos_version else (),
            without=section.get(names.WITHOUT).split(),
        )

    def to_section(self, number: int) -> Attributes:
        values = {
            names.NAME: f"target-{number}",
            names.INDEX: self.index,
            names.PYTHON_FROM: format_version(self.python_from),
            names.PYTHON_BELOW: format_version(self.python_below),
            names.SYSTEMS: " ".join(self.systems),
            names.MACHINES: " ".join(self.machines),
            names.ABI: self.abi,
            names.LIBC: f"{self.libc} {format_version(self.libc_version)}".strip(),
            names.MACOS_FROM: format_version(self.macos_version),
            names.WITHOUT: " ".join(self.without),
        }
        return Attributes({name: value for name, value in values.items() if value})

    def supports_python(self, host: Host) -> bool:
        return (
            host.implementation == "cpython"
            and self.python_from <= host.version < self.python_below
            and self.abi in ("", host.abi)
        )

    def supports_system(self, host: Host) -> bool:
        return (
            host.system in self.systems
            and (not self.machines or host.machine in self.machines)
            and self.libc in ("", host.libc)
            and self.libc_version <= host.libc_version
            and self.macos_version <= host.macos_version
        )

    def is_superset_of(self, other: "Target") -> bool:
        """Return whether this target supports every host that ``other`` supports."""
        return (
            self.python_from <= other.python_from
            and other.python_below <= self.python_below
            and self.abi in ("", other.abi)
            and set(other.systems) <= set(self.systems)
            and (not self.machines or (bool(other.machines) and set(other.machines) <= set(self.machines)))
            and self.libc in ("", other.libc)
            and self.libc_version <= other.libc_version
            and self.macos_version <= other.macos_version
        )

    def restrict_to_minor(self, minor: "tuple[int, ...]") -> "Target":
        """Return a copy limited to the Python version ``minor``. Its range is empty if this target lacks it."""
        return self.replace(
            python_from=max(self.python_from, (*minor, 0)),
            python_below=min(self.python_below, (minor[0], minor[1] + 1, 0)),
        )

    def replace(self, **changes: object) -> "Target":
        """Return a copy with the fields in ``changes`` replaced."""
        return Target(**dict(vars(self), **changes))

    def list_minor_versions(self) -> "list[str]":
        last = self.python_below[1] if any(self.python_below[2:]) else self.python_below[1] - 1
        return [f"{self.python_from[0]}.{minor}" for minor in range(self.python_from[1], last + 1)]

    def format_python_range(self) -> str:
        minors = self.list_minor_versions()
        first = format_version(self.python_from) if any(self.python_from[2:]) else minors[0]
        last = minors[-1] + (f".{self.python_below[2] - 1}" if any(self.python_below[2:]) else "")
        return first if first == last else f"{first} to {last}"

    def format_platforms(self) -> str:
        """Format the target's requirements, except for the Python version."""
        words = [
            "(free-threaded) on" if self.abi.endswith("t") else "on",
            "/".join(SYSTEM_NAMES.get(name, name) for name in self.systems),
            f"{format_version(self.macos_version)}+" if self.macos_version else "",
            "/".join(self.machines),
            f"{self.libc} {format_version(self.libc_version)}+" if self.libc_version else self.libc,
        ]
        return " ".join(filter(None, words))

    def __str__(self) -> str:
        return f"Python {self.format_python_range()} {self.format_platforms()}"


def read_targets(manifest: Manifest, container: str) -> "list[Target]":
    try:
        return [Target.parse(section) for section in manifest.sections if section.get(names.INDEX)]
    except (KeyError, ValueError):
        raise WheeljarError(f"a target in {ENTRY} of {container} is incomplete. Build the archive again.") from None


def describe_targets(targets: "list[Target]") -> "list[str]":
    """Format ``targets``, merging adjacent ranges of Python versions."""
    merged: list[Target] = []
    for target in sorted(targets, key=lambda target: target.python_from):
        for earlier in merged:
            if earlier.format_platforms() == target.format_platforms() and target.python_from <= earlier.python_below:
                earlier.python_below = max(earlier.python_below, target.python_below)
                break
        else:
            merged.append(target.replace())
    return [str(target) for target in merged]
