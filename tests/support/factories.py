"""Makes the files, wheels and projects that tests build from."""

import base64
import hashlib
import json
import sysconfig
import tempfile
import zipfile
from pathlib import Path
from textwrap import dedent

from support.prerequisites import require_program
from support.processes import run


def _to_bytes(content):
    return content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()


def write_files(directory, files):
    """Write ``files`` (relative paths to text or bytes) under ``directory``, and return it. Text is dedented."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(_to_bytes(content))
    return directory


def make_wheel(
    directory, name, files, *, version="1.0", tag="py3-none-any", requires=(), entry_points="", executable=()
):
    """Write a wheel to ``directory``. A key of ``files`` that starts with ``.data/`` goes in its data directory."""
    stem = f"{name.replace('-', '_')}-{version}"
    members = {
        (stem + path if path.startswith(".data/") else path): _to_bytes(content) for path, content in files.items()
    }
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    members.setdefault(f"{stem}.dist-info/METADATA", metadata.encode())
    members[f"{stem}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: {tag}\n".encode()
    )
    if entry_points:
        members[f"{stem}.dist-info/entry_points.txt"] = _to_bytes(entry_points)
    record = ""
    for path, data in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f'"{path}",sha256={digest},{len(data)}\n'
    members[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    directory.mkdir(parents=True, exist_ok=True)
    wheel = directory / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in members.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if path.removeprefix(stem) in executable else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel


def format_requirement(dependency):
    """Return a direct-URL requirement if ``dependency`` is a wheel's path. Return a string unchanged."""
    return (
        f"{dependency.name.partition('-')[0]} @ {dependency.as_uri()}" if isinstance(dependency, Path) else dependency
    )


def make_script(path, source, dependencies=(), settings=""):
    """Write a PEP 723 script to ``path``. ``settings`` is the body of its [tool.wheeljar] table."""
    toml = (
        f"dependencies = {json.dumps(list(map(format_requirement, dependencies)))}\n[tool.wheeljar]\n{dedent(settings)}"
    )
    block = "".join(f"# {line}\n" for line in toml.splitlines() if line)
    write_files(path.parent, {path.name: f"# /// script\n{block}# ///\n{dedent(source)}"})
    return path


def make_project(directory, files=None, *, name="demo", dependencies=(), scripts=None, extra="", backend="hatchling"):
    """Write a src-layout project to ``directory``. By default it has one console script, which prints ``hello``."""
    package = name.replace("-", "_")
    scripts = {name: f"{package}:main"} if scripts is None else scripts
    backends = {
        "hatchling": "hatchling.build",
        "setuptools": "setuptools.build_meta",
        "flit_core": "flit_core.buildapi",
    }
    pyproject = "\n".join(
        [
            f'[project]\nname = "{name}"\nversion = "1.0"\ndescription = ""\nrequires-python = ">=3.10"',
            f"dependencies = {json.dumps(list(map(format_requirement, dependencies)))}",
            "[project.scripts]",
            *(f'"{script}" = "{reference}"' for script, reference in scripts.items()),
            f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{backends.get(backend, backend)}"',
            "[tool.hatch.metadata]\nallow-direct-references = true",
            dedent(extra),
        ]
    )
    files = files or {f"src/{package}/__init__.py": "def main():\n    print('hello')\n"}
    return write_files(directory, {"pyproject.toml": pyproject, **files})


NATIVE_TAG = f"py3-none-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"


def compile_c(source, *options, libraries=None):
    """Compile ``source`` and return the binary's bytes. ``libraries`` maps linked libraries' names to their bytes."""
    require_program("cc")
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = write_files(Path(temp_directory), {"code.c": source, **(libraries or {})})
        run("cc", "code.c", "-o", "output", "-L.", *options, *(f"-l:{name}" for name in libraries or ()), cwd=directory)
        return (directory / "output").read_bytes()
