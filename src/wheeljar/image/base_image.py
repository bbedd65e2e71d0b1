"""Reads a base image: an OCI archive or directory, a ``docker save`` archive, or whatever skopeo can fetch."""

import json
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheeljar.boot.archive.targets import Host, normalize_machine
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.image import skopeo
from wheeljar.image.oci import CORRUPTION_ERRORS, Blob, Image, describe_corruption

#: The architectures whose names differ between wheels and images.
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}
_FILE_TRANSPORTS = ("oci-archive:", "docker-archive:", "oci:")
_TRANSPORTS = (*_FILE_TRANSPORTS, "docker://", "docker-daemon:", "containers-storage:", "dir:")
_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".gz", ".xz", ".bz2", ".zst", ".oci")
_SAVE_AGAIN_HINT = "Save it again with `docker save`, or with `skopeo copy` to oci-archive:FILE."


def get_machine(image: Image) -> str:
    architecture = image.config["architecture"]
    return next((machine for machine, name in _ARCHITECTURES.items() if name == architecture), architecture)


def open_base_image(base: str, machines: list[str], temp_directory: Path) -> Image:
    """Open ``base``. If it has several architectures, use the first of ``machines`` that it has, or the host's."""
    machines = sorted(machines or [Host().machine], key=lambda machine: machine != Host().machine)
    directory = _obtain_image_directory(base, normalize_machine(machines[0]), temp_directory)
    try:
        images = list({json.dumps(image.config): image for image in _read_images(directory)}.values())
        images_by_machine = [[image for image in images if get_machine(image) == machine] for machine in machines]
        images = next(filter(None, images_by_machine), images)
        if any(len(image.layers) != len(image.config["rootfs"]["diff_ids"]) for image in images):
            raise ValueError("its configuration does not list its layers")
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise WheeljarError(f"{base} is damaged ({type(error).__name__}: {error}). {_SAVE_AGAIN_HINT}") from None
    if not images:
        raise WheeljarError(f"{base} holds no image for Linux. {_SAVE_AGAIN_HINT}")
    if len(images) > 1 and any(images_by_machine):
        raise WheeljarError(f"{base} holds {len(images)} images. Save just the one that you want as the base.")
    return images[0]


def _obtain_image_directory(base: str, machine: str, temp_directory: Path) -> Path:
    transport = next((name for name in _FILE_TRANSPORTS if base.startswith(name)), "")
    path = base.removeprefix(transport)
    if os.path.isdir(path) and os.path.isfile(os.path.join(path, "oci-layout")):
        return Path(path).resolve()
    if os.path.isfile(path):
        try:
            with Blob(Path(path)).open() as stream, tarfile.open(fileobj=stream) as archive:
                archive.extractall(temp_directory, filter="data")
        except (*CORRUPTION_ERRORS, KeyError) as error:
            cause = describe_corruption(error)
            raise WheeljarError(
                f"{base} is not a complete tar archive of an image ({cause}). {_SAVE_AGAIN_HINT}"
            ) from None
        return temp_directory.resolve()
    if not base.startswith(_TRANSPORTS):
        # A mistyped file must not be fetched from a registry, where a third party could own that name.
        if not base or base.startswith((".", "/", "~")) or "\\" in base or base.lower().endswith(_ARCHIVE_SUFFIXES):
            raise WheeljarError(f"the base {base} is not a file. Name an image's archive, or an image in a registry.")
        base = f"docker://{base}"
    skopeo.fetch_image(base, _ARCHITECTURES.get(machine, machine), temp_directory)
    return temp_directory.resolve()


def _read_images(directory: Path) -> Iterator[Image]:
    manifests: list[tuple[str, list[str]]] = []
    if (directory / "manifest.json").is_file():
        manifests = [(manifest["Config"], manifest["Layers"]) for manifest in _read_json(directory, "manifest.json")]
    elif (directory / "index.json").is_file():
        manifests = list(_walk_manifests(directory, _read_json(directory, "index.json")))
    for config_entry, layers in manifests:
        config = _read_json(directory, config_entry)
        if config.get("os") == "linux":  # Attestations are listed like images, for the system "unknown".
            yield Image(config, [Blob(_resolve_entry(directory, entry)) for entry in layers])


def _walk_manifests(directory: Path, document: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Yield the config entry and the layer entries of each image under ``document``, an index or a manifest."""
    if "manifests" not in document:
        yield _get_blob_entry(document["config"]), [_get_blob_entry(layer) for layer in document["layers"]]
    for entry in map(_get_blob_entry, document.get("manifests", ())):
        if (directory / entry).is_file():  # An archive may list platforms that it does not hold.
            yield from _walk_manifests(directory, _read_json(directory, entry))


def _get_blob_entry(descriptor: dict[str, Any]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _read_json(directory: Path, entry: str) -> Any:
    blob = Blob(_resolve_entry(directory, entry))
    if entry.startswith("blobs/sha256/") and blob.entry != entry:
        raise ValueError(f"{entry} does not match its hash")
    return json.loads(blob.path.read_bytes())


def _resolve_entry(directory: Path, entry: str) -> Path:
    path = (directory / entry).resolve()
    if not path.is_relative_to(directory) or not path.is_file():
        raise ValueError(f"{entry} is not in it")
    return path
