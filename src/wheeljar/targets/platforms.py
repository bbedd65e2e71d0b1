"""The systems that an archive can be built for: their names, wheel tags and environment markers."""

import platform
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from packaging import tags
from packaging.tags import Tag

from wheeljar.boot.archive.targets import SYSTEM_NAMES, Host, format_version, normalize_machine, parse_version
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.targets.interpreters import PythonInterpreter

_MACHINE_PATTERN = "x86_64|amd64|aarch64|arm64|i686|i386|x86|armv7l|ppc64le|s390x|riscv64"
_LEGACY_MANYLINUX = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
#: The accepted names of each system and C library.
_SYSTEM_ALIASES = {
    ("linux", "glibc"): {"linux", "manylinux", "gnu", "glibc"},
    ("linux", "musl"): {"linux", "musllinux", "musl"},
    ("darwin", ""): {"macos", "macosx", "darwin"},
    ("win32", ""): {"windows", "win"},
}
#: The ``platform_machine`` value of each architecture on macOS and Windows.
_MARKER_MACHINE_NAMES = {
    "darwin": {"x86_64": "x86_64", "aarch64": "arm64"},
    "win32": {"x86_64": "AMD64", "aarch64": "ARM64", "i686": "x86"},
}
#: The defaults for a name such as "linux". They match uv's.
_DEFAULT_MACHINE = {"linux": "x86_64", "darwin": "aarch64", "win32": "x86_64"}
_DEFAULT_VERSION = {"glibc": (2, 28), "musl": (1, 2), "darwin": (14, 0), "win32": ()}
#: The versions of glibc that uv can resolve for.
_UV_GLIBC_MINORS = (17, 28, *range(31, 41))


@dataclass(frozen=True)
class Platform:
    system: str
    machine: str
    libc: str = ""
    #: The C library's version on Linux, and the system's version on macOS.
    version: tuple[int, ...] = ()
    is_host: bool = False

    @classmethod
    def detect_host(cls) -> Platform:
        host = Host()
        version = parse_version(platform.mac_ver()[0])[:2] if host.system == "darwin" else host.libc_version
        return cls(host.system, host.machine, host.libc, version or _DEFAULT_VERSION.get(host.libc, ()), is_host=True)

    @classmethod
    def create_default(cls, system: str, machine: str) -> Platform:
        """Return a platform with just enough detail to evaluate markers."""
        return cls(system, machine, version=_DEFAULT_VERSION.get(system, ()))

    @classmethod
    def from_name(cls, name: str) -> Platform:
        """Parse a system name such as "linux", a wheel's platform tag, or one of uv's target names."""
        text = name.strip().lower().replace("win32", "windows-i686")
        machine_match = re.search(_MACHINE_PATTERN, text)
        rest = re.sub(_MACHINE_PATTERN, "", text)
        for legacy, glibc in _LEGACY_MANYLINUX.items():
            rest = rest.replace(legacy, f"manylinux_{format_version(glibc)}")
        words = set(re.findall("[a-z]+", rest)) - {"unknown", "pc", "msvc", "apple"}
        system, libc = next((kind for kind, aliases in _SYSTEM_ALIASES.items() if words and words <= aliases), ("", ""))
        machine = normalize_machine(machine_match[0]) if machine_match else _DEFAULT_MACHINE.get(system, "")
        if not system or (system != "linux" and machine not in _MARKER_MACHINE_NAMES[system]):
            raise WheeljarError(
                f"unknown platform {name!r}. Use linux, macos, windows, or a name such as "
                "manylinux_2_28_aarch64, musllinux_1_2_x86_64, macosx_13_0_x86_64 or win_arm64."
            )
        numbers = tuple(map(int, re.findall(r"\d+", rest)))
        version = (*numbers, 0)[:2] if numbers else _DEFAULT_VERSION[libc or system]
        return cls(system, machine, libc, version)

    @property
    def is_buildable(self) -> bool:
        """Whether code that is compiled on this machine runs on this platform."""
        host = Platform.detect_host()
        return (self.system, self.machine, self.libc) == (host.system, host.machine, host.libc)

    def iter_tags(self) -> Iterator[str]:
        """Yield the supported platform tags, most preferred first."""
        if self.is_host:
            yield from tags.platform_tags()
        elif self.system == "darwin":
            yield from tags.mac_platforms((self.version[0], self.version[1]), self._marker_machine)
        elif self.system == "win32":
            yield {"x86_64": "win_amd64", "aarch64": "win_arm64"}.get(self.machine, "win32")
        else:
            family = "musllinux" if self.libc == "musl" else "manylinux"
            for minor in range(self.version[1], -1, -1):
                yield f"{family}_{self.version[0]}_{minor}_{self.machine}"
                for alias, glibc in _LEGACY_MANYLINUX.items():
                    if glibc == (self.version[0], minor):
                        yield f"{alias}_{self.machine}"
            yield f"linux_{self.machine}"

    @property
    def _marker_machine(self) -> str:
        return _MARKER_MACHINE_NAMES.get(self.system, {}).get(self.machine, self.machine)

    def get_markers(self, version: tuple[int, ...]) -> dict[str, str]:
        release = f"{_get_darwin_release(self.version)}.0.0" if self.system == "darwin" else "0"
        system = "Darwin" if self.system == "darwin" else SYSTEM_NAMES.get(self.system, platform.system())
        return {
            "implementation_name": "cpython",
            "implementation_version": format_version(version),
            "os_name": "nt" if self.system == "win32" else "posix",
            "platform_machine": self._marker_machine,
            "platform_python_implementation": "CPython",
            "platform_release": platform.release() if self.is_host else release,
            "platform_system": system,
            "platform_version": platform.version() if self.is_host else "",
            "python_full_version": format_version(version),
            "python_version": format_version(version[:2]),
            "sys_platform": self.system,
        }

    @property
    def uv_arguments(self) -> list[str] | None:
        """uv's arguments for the closest platform that accepts all of this one's wheels. None if uv has none."""
        if self.is_host:
            return []
        suffix = {"darwin": "apple-darwin", "win32": "pc-windows-msvc"}.get(self.system, "unknown-linux-musl")
        if self.libc == "glibc":
            nearest = min((minor for minor in _UV_GLIBC_MINORS if minor >= self.version[1]), default=None)
            suffix = f"manylinux_2_{nearest}" if nearest else ""
        is_known = suffix and (self.system != "linux" or self.machine in ("x86_64", "aarch64"))
        return ["--python-platform", f"{self.machine}-{suffix}"] if is_known else None

    @property
    def uv_env_vars(self) -> dict[str, str]:
        """The macOS version for uv, whose platform names do not include it."""
        is_cross_macos = self.system == "darwin" and not self.is_host
        return {"MACOSX_DEPLOYMENT_TARGET": format_version(self.version)} if is_cross_macos else {}

    def __str__(self) -> str:
        version = format_version(self.version)
        details = [self.machine, self.libc, version] if self.libc else [version, self.machine]
        words = [SYSTEM_NAMES.get(self.system, self.system), *details]
        return " ".join(filter(None, words))


def _get_darwin_release(macos: tuple[int, ...]) -> int:
    """Return the Darwin kernel's major version, which is what ``platform_release`` reports."""
    return macos[1] + 4 if macos[0] == 10 else macos[0] + 9 if macos[0] <= 15 else macos[0] - 1


def find_machines_in_markers(markers: Iterable[str]) -> set[str]:
    return {normalize_machine(name) for marker in markers for name in re.findall(_MACHINE_PATTERN, marker.lower())}


def parse_min_platform_version(platform_tag: str) -> tuple[int, ...]:
    """Return the oldest glibc or macOS version that ``platform_tag`` allows, or ()."""
    if match := re.match(r"(?:manylinux|macosx)_(\d+)_(\d+)_", platform_tag):
        return int(match[1]), int(match[2])
    return _LEGACY_MANYLINUX.get(platform_tag.partition("_")[0], ())


@dataclass(frozen=True)
class BuildTarget:
    """One Python on one platform."""

    python: PythonInterpreter
    platform: Platform

    @cached_property
    def tags(self) -> list[Tag]:
        platforms = list(self.platform.iter_tags())
        minor = self.python.minor_version
        return [
            *tags.cpython_tags(minor, [self.python.abi], platforms),
            *tags.compatible_tags(minor, f"cp{minor[0]}{minor[1]}", platforms),
        ]

    @cached_property
    def supported_tags(self) -> frozenset[Tag]:
        return frozenset(self.tags)

    @property
    def can_build(self) -> bool:
        """Whether native code can be compiled for it here."""
        return self.platform.is_buildable and self.python.executable is not None

    @property
    def name(self) -> str:
        platform = self.platform
        libc = f"-{platform.libc}" if platform.libc else ""
        version = "" if platform.is_host or not platform.version else f"-{format_version(platform.version)}"
        return f"{self.python.abi}-{platform.system}-{platform.machine}{libc}{version}"

    def __str__(self) -> str:
        suffix = "t" if self.python.is_free_threaded else ""
        return f"Python {format_version(self.python.minor_version)}{suffix} on {self.platform}"
