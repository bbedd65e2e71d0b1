"""``build-image``: an archive's layers on top of a base image."""

import copy
import itertools
import os
import posixpath
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from wheeljar.boot.archive import manifest
from wheeljar.boot.archive.archive import Archive
from wheeljar.boot.archive.manifest import BUNDLED_PYTHON
from wheeljar.boot.archive.targets import Target, describe_targets, format_version, read_targets
from wheeljar.boot.system.errors import WheeljarError
from wheeljar.boot.tools.archive_metadata import is_wheeljar_archive
from wheeljar.boot.tools.extract_targets import get_abi_tag
from wheeljar.boot.tools.extraction import extract_archive
from wheeljar.boot.venv import layout
from wheeljar.cache.build_cache import BuildCache, open_build_cache
from wheeljar.image import oci, skopeo
from wheeljar.image.base_image import get_machine, open_base_image
from wheeljar.image.config import create_container_config, read_image_settings
from wheeljar.image.rootfs import RootFilesystem
from wheeljar.pack.provenance import read_source_date
from wheeljar.pack.writer import open_atomic_output
from wheeljar.progress import Progress, RecordingProgress
from wheeljar.project.image_settings import ImageSettings
from wheeljar.wheels.writer import FIXED_TIMESTAMP

_NAME_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE_NAME = re.compile(
    rf"((?:[\w.-]+(?::\d+)?/)?{_NAME_COMPONENT}(?:/{_NAME_COMPONENT})*)(?::(\w[\w.-]{{0,127}}))?", re.ASCII
)


@dataclass(frozen=True)
class ImageResult:
    """The result of ``build_image``."""

    #: None if it was only pushed.
    path: Path | None
    #: The size of the OCI archive, in bytes.
    size: int
    #: The image's name, including its tag.
    name: str
    #: The digest of its manifest. For a pushed image, this is the digest in the registry.
    digest: str
    pushed: bool
    warnings: tuple[str, ...]

    def to_json(self) -> dict[str, object]:
        """Return the object that ``--json`` prints. Its keys are a public format."""
        return {
            "path": str(self.path) if self.path else None,
            "size": self.size,
            "name": self.name,
            "digest": self.digest,
            "pushed": self.pushed,
            "warnings": self.warnings,
        }


@dataclass(frozen=True)
class _ImagePython:
    """A Python that the image could run: one of the base's, or the one in a standalone archive."""

    #: A relative path is inside the extracted environment.
    executable: str
    version: str
    machine: str
    libc: str
    libc_version: tuple[int, ...]

    def is_compatible_with(self, target: Target) -> bool:
        minor = self.version.removesuffix("t")
        return (
            minor in target.list_minor_versions()
            and target.abi in ("", get_abi_tag(self.version))
            and self.machine in (target.machines or [self.machine])
            and (not self.libc or target.libc in ("", self.libc))
            and (not self.libc_version or target.libc_version <= self.libc_version)
        )

    def __str__(self) -> str:
        platform = filter(None, [self.machine, self.libc, format_version(self.libc_version)])
        return f"Python {self.version} on Linux {' '.join(platform)}"


def build_image(
    archive: str | os.PathLike[str],
    base: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    tag: str | None = None,
    env: Mapping[str, str] | None = None,
    ports: Sequence[int | str] = (),
    labels: Mapping[str, str] | None = None,
    user: int | str = "",
    workdir: str = "",
    push: bool = False,
    progress: Progress | None = None,
) -> ImageResult:
    """Add the layers of ``archive`` to the image ``base``, and write the image, push it, or both.

    The settings add to those of ``[tool.wheeljar.image]``, which are stored in the archive.
    Raise :class:`WheeljarError` on invalid input, leaving an existing ``output`` unchanged.
    """
    settings = ImageSettings.from_values(env or (), ports, labels or (), user, workdir)
    output_path = None if output is None else Path(output).absolute()
    if not (output_path or push):
        raise WheeljarError("no image destination: pass --output FILE, or --push with --tag.")
    if push and not tag:
        raise WheeljarError("--push needs the image's name. Give --tag, as in registry.example.com/shop:1.0.")
    if output_path and output_path.exists() and any(map(output_path.samefile, filter(os.path.exists, (archive, base)))):
        raise WheeljarError(f"the output {output} is one of the inputs. Give -o another name.")
    skopeo_path = skopeo.find_skopeo("pushing", "write the image with -o and push it with another tool") if push else ""
    recorder = RecordingProgress(progress or Progress())
    with Archive.open(archive) as opened, open_build_cache() as cache:
        targets = _read_linux_targets(opened)
        name = _normalize_image_name((opened.manifest.title or "app") if tag is None else tag)
        settings = read_image_settings(opened).apply_overrides(settings)
        image = _assemble_image(opened, targets, os.fspath(base), settings, cache, recorder)
        temp_directory = cache.make_temp_directory()
        temp_path = temp_directory / "image.tar"
        image_path = output_path or temp_path
        recorder.step(f"Writing {image_path.name}")
        digest = oci.write_image(image, name, temp_path if skopeo_path else image_path, temp_directory)
        if skopeo_path:
            recorder.step(f"Pushing {name}")
            digest = _push_and_write(skopeo_path, temp_path, name, output_path)
        return ImageResult(output_path, image_path.stat().st_size, name, digest, push, tuple(recorder.warnings))


def _push_and_write(skopeo_path: str, image: Path, name: str, output: Path | None) -> str:
    """Push ``image`` and copy it to ``output``. The copy is made first, but committed only if the push succeeds."""
    with ExitStack() as stack:
        if output:
            writer = stack.enter_context(open_atomic_output(output, executable=False))
            shutil.copyfileobj(stack.enter_context(image.open("rb")), writer)
        return skopeo.push_image(skopeo_path, image, name, image.parent)


def _assemble_image(
    archive: Archive, targets: list[Target], base: str, settings: ImageSettings, cache: BuildCache, progress: Progress
) -> oci.Image:
    created = read_source_date() or datetime.fromtimestamp(FIXED_TIMESTAMP, UTC)
    progress.step(f"Reading {base}")
    machines = [machine for target in targets for machine in target.machines]
    image = open_base_image(base, machines, cache.make_temp_directory())
    rootfs = RootFilesystem(image, base, cache.make_temp_directory())
    python = _select_python(archive, targets, base, image, rootfs)
    progress.step("Extracting")
    result = extract_archive(
        archive,
        cache.make_temp_directory(),
        layers=True,
        python=python.version,
        system="linux",
        machine=python.machine,
        libc=python.libc,
    )
    assert result.extract_target
    if not python.is_compatible_with(result.extract_target.target):
        raise _create_mismatch_error(archive, [result.extract_target.target], base, [python])
    if not result.extract_target.has_bytecode and not result.extract_target.is_current_python:
        progress.warn(
            f"{archive.location} has no bytecode for the base's Python {python.version}, so every start will be slow. "
            f"Build it with --python {python.version}, and without --no-bytecode."
        )
    # Choose a directory that the base lacks, so that its modules cannot mix with the application's.
    app_names = itertools.chain(["app"], (f"app{number}" for number in itertools.count(2)))
    app_name = next(app_name for app_name in app_names if not rootfs.has_path(f"/{app_name}"))
    config = copy.deepcopy(image.config)
    config["created"] = created.strftime("%Y-%m-%dT%H:%M:%SZ")
    interpreter = posixpath.join(f"/{app_name}", python.executable), python.version
    config["config"] = create_container_config(
        config.get("config") or {}, rootfs, archive, settings, interpreter, f"/{app_name}", progress
    )
    layers = list(image.layers)
    for layer_name, directory in result.directories.items():
        if os.listdir(directory):
            progress.step(f"Compressing {layer_name}")
            layer, diff_id = oci.write_layer(Path(directory), app_name, cache.make_temp_directory() / "layer")
            layers.append(layer)
            config["rootfs"]["diff_ids"].append(diff_id)
            if config.get("history"):  # The history must list every layer, or none.
                config["history"].append({"created": config["created"], "created_by": f"wheeljar: {layer_name}"})
    return oci.Image(config, layers)


def _read_linux_targets(archive: Archive) -> list[Target]:
    if manifest.ENTRY not in archive or not is_wheeljar_archive(archive):
        raise WheeljarError(f"{archive.location} is not a wheeljar archive. Name the file that `wheeljar build` wrote.")
    targets = [target for target in read_targets(archive.manifest, archive.location) if "linux" in target.systems]
    if not targets:
        raise WheeljarError(f"{archive.location} does not run on Linux. Build it again with --platform linux.")
    return targets


def _normalize_image_name(text: str) -> str:
    match = _IMAGE_NAME.fullmatch(text)
    if match is None:
        raise WheeljarError(f"{text!r} cannot name an image. Give --tag a name in lower case, such as shop:1.0.")
    return f"{match[1]}:{match[2] or 'latest'}"


def _select_python(
    archive: Archive, targets: list[Target], base: str, image: oci.Image, rootfs: RootFilesystem
) -> _ImagePython:
    environ = (image.config.get("config") or {}).get("Env") or ()
    search_path = [
        directory for line in environ if line.startswith("PATH=") for directory in line.removeprefix("PATH=").split(":")
    ]
    libc = rootfs.detect_libc()
    if archive.manifest.get(BUNDLED_PYTHON):
        return _describe_bundled_python(archive, targets[0], base, get_machine(image), libc)
    pythons = [
        _ImagePython(path, version, get_machine(image), *libc) for path, version in rootfs.find_pythons(search_path)
    ]
    if not pythons:
        raise WheeljarError(
            f"{base} has no Python. Choose a base that has {', or '.join(describe_targets(targets))}, "
            "or build the archive with --standalone."
        )
    for python in pythons:
        if any(map(python.is_compatible_with, targets)):
            return python
    raise _create_mismatch_error(archive, targets, base, pythons)


def _describe_bundled_python(
    archive: Archive, target: Target, base: str, machine: str, libc: tuple[str, tuple[int, ...]]
) -> _ImagePython:
    version = target.list_minor_versions()[0] + ("t" if target.abi.endswith("t") else "")
    python = _ImagePython(f"{layout.BUNDLED_PYTHON}/bin/python{version}", version, machine, *libc)
    if not (python.libc and python.is_compatible_with(target)):
        libc_description = f"{python.libc} {format_version(python.libc_version)}".strip() or "no C library"
        raise WheeljarError(
            f"{archive.location} needs {target}, but {base} is for {machine} and has {libc_description}. "
            "Choose another base, or build the archive again with --platform."
        )
    return python


def _create_mismatch_error(
    archive: Archive, targets: list[Target], base: str, pythons: list[_ImagePython]
) -> WheeljarError:
    return WheeljarError(
        f"{archive.location} needs {', or '.join(describe_targets(targets))}, "
        f"but {base} has {', and '.join(dict.fromkeys(map(str, pythons)))}. "
        "Choose another base, or build the archive again with --python and --platform."
    )
