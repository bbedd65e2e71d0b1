"""Serializes an archive plan into zip entries, including the manifest."""

from importlib.resources import files
from pathlib import Path

from wheeljar import __version__
from wheeljar.boot import PACKAGE
from wheeljar.boot.archive import manifest, properties, spring_indexes
from wheeljar.boot.venv import layout, scripts
from wheeljar.cache.build_cache import hash_values
from wheeljar.compile.fingerprint import read_boot_sources
from wheeljar.pack import merged_index, sbom
from wheeljar.pack.launcher import create_stub_entries
from wheeljar.pack.layers import assign_layers
from wheeljar.pack.plan import ArchivePlan
from wheeljar.project import image_settings
from wheeljar.project.kinds import ApplicationLayout

_WINDOWS_STUBS = {"x86_64": "t64.exe", "aarch64": "t64-arm.exe", "i686": "t32.exe"}


def assemble_entries(plan: ArchivePlan, launcher: dict[str, bytes]) -> dict[str, bytes | Path]:
    """Return the entries of the archive in order, each as bytes or as a file to copy."""
    wheels = sorted(plan.wheels, key=lambda wheel: (wheel.directory != merged_index.CLASSES, wheel.name))
    libraries = [wheel for wheel in wheels if wheel.directory != merged_index.CLASSES]
    used_indexes = {target.index for target in plan.targets}
    indexes = {name: members for name, (_, members) in plan.indexes.items() if name in used_indexes}
    small: dict[str, bytes] = {
        **launcher,
        **create_stub_entries(plan.wheels),
        properties.ENTRY: plan.build_info,
        sbom.ENTRY: sbom.serialize_sbom(plan, wheels),
        spring_indexes.CLASSPATH_ENTRY: spring_indexes.serialize_classpath(
            list(dict.fromkeys(wheel.entry for wheel in libraries))
        ),
        **{name: merged_index.serialize_index(members) for name, members in indexes.items()},
        **_read_windows_stubs(plan),
        **({image_settings.IMAGE_SETTINGS_ENTRY: image.to_bytes()} if (image := plan.project.options.image) else {}),
    }
    python_entries = plan.interpreter.create_entries()
    large = python_entries | {wheel.entry: wheel.compiled.wheel.path for wheel in wheels}
    large |= {wheel.pack_entry: wheel.compiled.pack_path for wheel in wheels if wheel.compiled.pack_path}
    names = [manifest.ENTRY, *small, *large, spring_indexes.LAYERS_ENTRY]
    layers = assign_layers(names, wheels, python_entries, plan.project.options.layers)
    small[spring_indexes.LAYERS_ENTRY] = layers.to_bytes()
    # Hashing the small entries is enough: the indexes have the bytecode's checksums, and the SBOM has the wheels'.
    return {manifest.ENTRY: _create_manifest(plan, hash_values(*small, *small.values())), **small, **large}


def _read_windows_stubs(plan: ArchivePlan) -> dict[str, bytes]:
    machines = {name for target in plan.targets if "win32" in target.systems for name in target.machines or ["x86_64"]}
    if not any(wheel.segment.commands for wheel in plan.wheels):
        return {}
    return {
        scripts.WINDOWS_STUB.format(machine=machine): files("installer._scripts").joinpath(name).read_bytes()
        for machine, name in _WINDOWS_STUBS.items()
        if machine in machines
    }


def _create_manifest(plan: ArchivePlan, contents_digest: str) -> bytes:
    options, application = plan.project.options, plan.wheels[0].compiled.wheel
    excluded = {name for wheel_set, _ in plan.indexes.values() for name in wheel_set.excluded}
    values = {
        manifest.MANIFEST_VERSION: "1.0",
        manifest.CREATED_BY: f"wheeljar {__version__}",
        manifest.TITLE: application.name,
        manifest.APPLICATION_NAME: plan.project.installation_name,
        manifest.VERSION: str(application.version),
        manifest.MAIN_CLASS: f"{PACKAGE}.launcher:launch",
        manifest.START_CLASS: plan.start_class.name,
        manifest.START_SCRIPT: plan.start_class.script or application.name,
        manifest.START_ARGUMENTS: manifest.join_words(options.args),
        manifest.START_ENVIRONMENT: manifest.join_words([f"{name}={value}" for name, value in options.env.items()]),
        manifest.PYTHON_ARGUMENTS: manifest.join_words(options.python_args),
        manifest.FORMAT: manifest.FORMAT_VERSION,
        manifest.BUILD: contents_digest[:20],
        manifest.CLASSES: merged_index.CLASSES,
        manifest.LIB: merged_index.LIB,
        manifest.CLASSPATH_INDEX: spring_indexes.CLASSPATH_ENTRY,
        manifest.LAYERS_INDEX: spring_indexes.LAYERS_ENTRY,
        manifest.APP_DIRECTORY: layout.APP if plan.project.layout is ApplicationLayout.APP_DIRECTORY else "",
        manifest.EXCLUDED: " ".join(sorted(excluded)),
        manifest.NATIVE: "" if all(wheel.compiled.wheel.is_pure for wheel in plan.wheels) else "true",
        manifest.FINDS_ARGUMENTS: "true" if any(wheel.segment.reads_process_argv for wheel in plan.wheels) else "",
        manifest.UNPACK: "*" if options.unpack else "",
        manifest.LAUNCHER: hash_values(*read_boot_sources().values())[:16],
        **plan.interpreter.get_manifest_attributes(),
        manifest.SBOM_FORMAT: "CycloneDX",
        manifest.SBOM_LOCATION: sbom.ENTRY,
    }
    sections = [target.to_section(number) for number, target in enumerate(plan.targets, 1)]
    main = manifest.Attributes({name: value for name, value in values.items() if value})
    main[manifest.BUILD] = hash_values(manifest.Manifest(main, sections).to_bytes())[:20]
    return manifest.Manifest(main, sections).to_bytes()
