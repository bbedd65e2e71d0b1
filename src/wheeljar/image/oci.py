"""Writes reproducible OCI layers and archives."""

import gzip
import io
import json
import os
import re
import stat
import tarfile
import zlib
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from wheeljar.cache.build_cache import hash_file
from wheeljar.pack.writer import open_atomic_output
from wheeljar.wheels.writer import FIXED_TIMESTAMP

#: The exceptions that reading a corrupt tar file raises.
CORRUPTION_ERRORS = (tarfile.TarError, gzip.BadGzipFile, zstd.ZstdError, EOFError, zlib.error)
_MEDIA_TYPE_PREFIX = "application/vnd.oci.image."
#: The magic number of a zstd frame, or of a skippable frame.
_ZSTD_MAGIC = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_BYTES_PER_MEMBER = 4 << 20
_DEFAULT_REGISTRY = "docker.io"


def describe_corruption(error: Exception) -> str:
    """Return the message of ``error`` on one line. tarfile's has a line for each compression method that it tried."""
    return " ".join(str(error).split())


@dataclass(frozen=True)
class Blob:
    path: Path

    @cached_property
    def digest(self) -> str:
        return f"sha256:{hash_file(self.path)}"

    @property
    def entry(self) -> str:
        return "blobs/" + self.digest.replace(":", "/")

    @cached_property
    def compression(self) -> str:
        """The suffix for its media type: "+gzip", "+zstd" or an empty string."""
        with self.path.open("rb") as file:
            magic = file.read(4)
        return "+gzip" if magic.startswith(b"\x1f\x8b") else "+zstd" if _ZSTD_MAGIC.match(magic) else ""

    def open(self) -> io.BufferedIOBase:
        """Open the blob, decompressing it if needed."""
        if self.compression:
            return gzip.GzipFile(self.path) if self.compression == "+gzip" else zstd.ZstdFile(self.path)
        return self.path.open("rb")

    def create_descriptor(self, kind: str) -> dict[str, Any]:
        return {"mediaType": _MEDIA_TYPE_PREFIX + kind, "digest": self.digest, "size": self.path.stat().st_size}


@dataclass(frozen=True)
class Image:
    config: dict[str, Any]
    layers: list[Blob]


def write_layer(directory: Path, prefix: str, path: Path) -> tuple[Blob, str]:
    """Write a layer with ``directory`` at ``prefix``, owned by root. Return it and its uncompressed digest."""
    tar_path = path.with_suffix(".tar")
    with tarfile.open(tar_path, "w") as layer:
        _add_tree(layer, directory, prefix)
    # A gzip file may be a series of gzip members, so each core can compress one.
    with ThreadPoolExecutor(os.cpu_count()) as pool, path.open("wb") as file:
        offsets = range(0, tar_path.stat().st_size, _BYTES_PER_MEMBER)
        file.writelines(pool.map(partial(_compress_gzip_member, tar_path), offsets))
    return Blob(path), Blob(tar_path).digest


def _compress_gzip_member(source: Path, offset: int) -> bytes:
    """Compress the chunk of ``source`` at ``offset``. The header of ``gzip.compress`` varies by Python and system."""
    member = io.BytesIO()
    with source.open("rb") as reader, gzip.GzipFile("", "wb", 6, member, mtime=0) as writer:
        reader.seek(offset)
        writer.write(reader.read(_BYTES_PER_MEMBER))
    return member.getvalue()


def _add_tree(tar: tarfile.TarFile, path: Path, name: str) -> None:
    if path.is_symlink():
        link = _create_tar_info(name, tarfile.SYMTYPE, 0o777)
        link.linkname = str(path.readlink())
        tar.addfile(link)
    elif path.is_dir():
        tar.addfile(_create_tar_info(name, tarfile.DIRTYPE, 0o755))
        for child in sorted(path.iterdir()):
            _add_tree(tar, child, f"{name}/{child.name}")
    else:
        _add_file(tar, path, name, 0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)


def _add_file(tar: tarfile.TarFile, path: Path, name: str, mode: int) -> None:
    with path.open("rb") as file:
        tar.addfile(_create_tar_info(name, tarfile.REGTYPE, mode, path.stat().st_size), file)


def _create_tar_info(name: str, kind: bytes, mode: int, size: int = 0) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size, member.mtime = kind, mode, size, FIXED_TIMESTAMP
    return member


def qualify_name(name: str) -> str:
    """Add the default registry and namespace to a short name, as Docker does."""
    registry, slash, path = name.partition("/")
    if not (slash and re.search(r"[.:A-Z]|^localhost$", registry)):
        registry, path = _DEFAULT_REGISTRY, name
    if registry in (_DEFAULT_REGISTRY, f"index.{_DEFAULT_REGISTRY}"):
        return f"{_DEFAULT_REGISTRY}/{'' if '/' in path else 'library/'}{path}"
    return name


def write_image(image: Image, name: str, output: Path, temp_directory: Path) -> str:
    """Write an OCI archive that ``docker load`` reads too. ``name`` has a tag. Return the manifest's digest."""

    def write_json_blob(file_name: str, document: object) -> Blob:
        (temp_directory / file_name).write_bytes(_encode_json(document))
        return Blob(temp_directory / file_name)

    config = write_json_blob("config", image.config)
    manifest = write_json_blob(
        "manifest",
        {
            "schemaVersion": 2,
            "mediaType": _MEDIA_TYPE_PREFIX + "manifest.v1+json",
            "config": config.create_descriptor("config.v1+json"),
            "layers": [layer.create_descriptor("layer.v1.tar" + layer.compression) for layer in image.layers],
        },
    )
    descriptor = {
        **manifest.create_descriptor("manifest.v1+json"),
        "platform": {key: image.config[key] for key in ("os", "architecture", "variant") if key in image.config},
        "annotations": {
            "org.opencontainers.image.ref.name": name.rpartition(":")[2],
            # containerd stores this as it is, and Docker and Kubernetes look for the full name.
            "io.containerd.image.name": qualify_name(name),
        },
    }
    index = {"schemaVersion": 2, "mediaType": _MEDIA_TYPE_PREFIX + "index.v1+json", "manifests": [descriptor]}
    documents = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": index,
        "manifest.json": [
            {"Config": config.entry, "RepoTags": [name], "Layers": [blob.entry for blob in image.layers]}
        ],
    }
    with open_atomic_output(output, executable=False) as file, tarfile.open(fileobj=file, mode="w") as tar:
        for entry, document in documents.items():
            data = _encode_json(document)
            tar.addfile(_create_tar_info(entry, tarfile.REGTYPE, 0o644, len(data)), io.BytesIO(data))
        for directory in ("blobs", "blobs/sha256"):
            tar.addfile(_create_tar_info(directory, tarfile.DIRTYPE, 0o755))
        for entry, blob in {blob.entry: blob for blob in (manifest, config, *image.layers)}.items():
            _add_file(tar, blob.path, entry, 0o644)
    return manifest.digest


def _encode_json(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
