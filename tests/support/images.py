"""Makes base images, and reads the images that wheeljar writes."""

import gzip
import hashlib
import io
import json
import platform
import tarfile
from dataclasses import dataclass

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
GLIBC = {"usr/lib/libc.so.6": b"\0GNU C Library (Debian GLIBC 2.36-9) stable release version 2.36.\n"}


@dataclass
class Link:
    target: str


def get_python_files(version):
    """Return the files that make a base image appear to have Python ``version``."""
    return {f"usr/bin/python{version}": b"", "usr/bin/python3": Link(f"python{version}"), "bin": Link("usr/bin")}


def create_tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.mode = 0o755
            if isinstance(content, Link):
                member.type, member.linkname, content = tarfile.SYMTYPE, content.target, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def compute_digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def _create_config(layers, architecture, settings):
    rootfs = {"type": "layers", "diff_ids": list(map(compute_digest, layers))}
    history = [{"created_by": "test"}] * len(layers)
    return {"os": "linux", "architecture": architecture, "config": settings, "rootfs": rootfs, "history": history}


def _compress_gzip(data):
    return gzip.compress(data, 1, mtime=0)


def write_oci_archive(path, *layers, architectures=(ARCHITECTURE,), compress=_compress_gzip, **settings):
    """Write an OCI archive of the tar ``layers`` to ``path``. Several ``architectures`` get a nested index."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def add_blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        files["blobs/" + compute_digest(data).replace(":", "/")] = data
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": compute_digest(data), "size": len(data)}

    layer_descriptors = [add_blob("layer.v1.tar+gzip", compress(layer)) for layer in layers]
    descriptors = []
    for name in architectures:
        config = add_blob("config.v1+json", _create_config(layers, name, settings))
        descriptors.append(
            add_blob("manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": layer_descriptors})
        )
    if len(descriptors) > 1:
        descriptors = [add_blob("index.v1+json", {"schemaVersion": 2, "manifests": descriptors})]
    path.write_bytes(
        create_tar({**files, "index.json": json.dumps({"schemaVersion": 2, "manifests": descriptors}).encode()})
    )
    return path


def write_docker_archive(path, *layers, **settings):
    """Write ``layers`` to ``path`` in the format of ``docker save | gzip`` before Docker 25."""
    files = {f"{number}/layer.tar": layer for number, layer in enumerate(layers)}
    manifest = json.dumps([{"Config": "config.json", "RepoTags": ["base:latest"], "Layers": list(files)}])
    config = json.dumps(_create_config(layers, ARCHITECTURE, settings))
    path.write_bytes(
        gzip.compress(create_tar({**files, "config.json": config.encode(), "manifest.json": manifest.encode()}))
    )
    return path


def read_image(path):
    """Return the configuration and the layers' bytes of the OCI archive at ``path``."""
    with tarfile.open(path) as tar:

        def read_blob(descriptor):
            data = tar.extractfile("blobs/" + descriptor["digest"].replace(":", "/")).read()
            assert (compute_digest(data), len(data)) == (descriptor["digest"], descriptor["size"])
            return data

        (manifest_descriptor,) = json.load(tar.extractfile("index.json"))["manifests"]
        manifest = json.loads(read_blob(manifest_descriptor))
        return json.loads(read_blob(manifest["config"])), list(map(read_blob, manifest["layers"]))
