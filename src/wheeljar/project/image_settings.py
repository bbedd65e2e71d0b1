"""How a container starts the application: ``[tool.wheeljar.image]``, and the options of ``build-image``."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from wheeljar.boot.archive.manifest import APP_PLACEHOLDER
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.option_parsers import parse_key_values, validate_text

#: The archive entry that stores these settings, since ``build-image`` is given only the archive.
IMAGE_SETTINGS_ENTRY = "META-INF/image.json"
_PORT_SPEC = re.compile(r"(\d+)(?:-(\d+))?(?:/(tcp|udp|sctp))?", re.ASCII)
_KEY_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "env": ((dict,), "a table"),
    "ports": ((list, int, str), "a list"),
    "labels": ((dict,), "a table"),
    "user": ((str, int), "a quoted string"),
    "workdir": ((str,), "a quoted string"),
}
#: The command-line option names.
_ALIASES = {"port": "ports", "label": "labels"}


@dataclass(frozen=True)
class ImageSettings:
    env: Mapping[str, str] = field(default_factory=dict)
    #: As in ``8000/tcp``.
    ports: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    user: str = ""
    workdir: str = ""

    @classmethod
    def from_values(
        cls,
        env: Mapping[str, str] | Iterable[str] = (),
        ports: Iterable[int | str] | int | str = (),
        labels: Mapping[str, str] | Iterable[str] = (),
        user: int | str = "",
        workdir: str = "",
    ) -> ImageSettings:
        if not re.fullmatch(r"(?:[\w.$-]+(?::[\w.$-]+)?)?", str(user)):
            raise WheeljarError(f"the user {user!r} is not valid. Write it as USER or USER:GROUP, by name or number.")
        validate_text(workdir, "workdir")
        if workdir and not workdir.startswith(("/", APP_PLACEHOLDER)):
            raise WheeljarError(f"the workdir {workdir!r} is not absolute. Start it with / or with {APP_PLACEHOLDER}.")
        port_specs = [ports] if isinstance(ports, (int, str)) else ports
        exposed = tuple(port for spec in port_specs for port in _parse_ports(spec))
        return cls(parse_key_values(env, "env"), exposed, parse_key_values(labels, "labels"), str(user), workdir)

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> ImageSettings:
        values = {_ALIASES.get(key, key): value for key, value in table.items()}
        for key, value in values.items():
            if key not in _KEY_TYPES:
                raise WheeljarError(f"image has the unknown key {key!r}. Choose from: {', '.join(_KEY_TYPES)}.")
            types, expected = _KEY_TYPES[key]
            if type(value) not in types:
                raise WheeljarError(f"image.{key} is of the wrong type. Write it as {expected}.")
        return cls.from_values(**values)

    def to_bytes(self) -> bytes:
        """Serialize the settings for ``IMAGE_SETTINGS_ENTRY``. The keys are part of the archive format."""
        table = {
            "env": self.env,
            "ports": self.ports,
            "labels": self.labels,
            "user": self.user,
            "workdir": self.workdir,
        }
        return json.dumps(table, indent=1).encode() + b"\n"

    def apply_overrides(self, overrides: ImageSettings) -> ImageSettings:
        return ImageSettings(
            {**self.env, **overrides.env},
            (*self.ports, *overrides.ports),
            {**self.labels, **overrides.labels},
            overrides.user or self.user,
            overrides.workdir or self.workdir,
        )


def _parse_ports(spec: int | str) -> list[str]:
    match = _PORT_SPEC.fullmatch(str(spec).lower())
    if not (match and 0 < int(match[1]) <= int(match[2] or match[1]) < 1 << 16):
        raise WheeljarError(f"the port {spec!r} is not valid. Give only the container's port, as in 8000 or 53/udp.")
    return [f"{number}/{match[3] or 'tcp'}" for number in range(int(match[1]), int(match[2] or match[1]) + 1)]
