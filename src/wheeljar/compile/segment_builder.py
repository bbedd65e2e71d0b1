"""Builds a wheel's bytecode pack and index segment."""

import marshal
import re
import zlib
from collections.abc import Container, Mapping
from concurrent.futures import Executor
from pathlib import Path

from wheeljar.boot.archive import index
from wheeljar.boot.archive.regions import SPAN_SIZE_INDEX, Span
from wheeljar.boot.venv import layout
from wheeljar.cache.build_cache import BuildCache, WheelFile, hash_file
from wheeljar.compile.bytecode import compile_sources, precompile_sources
from wheeljar.compile.index_segment import IndexSegment
from wheeljar.compile.scanner import ScannedFile, WheelScan, has_bare_linux_tag, scan_wheel
from wheeljar.compile.startup_modules import StartupModulePredictor
from wheeljar.targets.interpreters import PythonInterpreter

_EXTENSION_MODULE = re.compile(r"\.(cpython-[^./]+\.so|abi3t?\.so|pyd)$")
#: A standalone archive's standard library, except for the large packages that few programs import.
_STANDARD_LIBRARY = re.compile(r"lib/python3[^/]+/(?!distutils|idlelib|lib2to3|pydoc_data|turtle)")
_USER_CHANGE = re.compile(rb"os\.set(?:e|re|res)?uid\(")
#: In bytes of disk space. A job should take longer than locking it does, but only a millisecond or two.
_JOB_BYTES = 1 << 18


def build_segment(
    wheel: WheelFile,
    python: PythonInterpreter,
    metadata: Mapping[str, bytes] | None,
    pack: Path,
    compile_pool: Executor,
    cache: BuildCache,
    has_bytecode: bool,
) -> IndexSegment:
    is_application = metadata is not None
    scan = scan_wheel(wheel, is_application=is_application)
    # Paths are relative to a scheme, so two files may share one. Then the data file is compiled when it is imported.
    modules = {
        file.path: file
        for file in sorted(scan.files, key=lambda file: file.scheme == index.SITE)
        if _should_compile(file, is_application)
    }
    sources = [(path, file.source) for path, file in modules.items() if file.source is not None]
    # The application is compiled even if no bytecode is stored, to find its syntax errors.
    is_compiled = python.executable and (has_bytecode or is_application)
    # A snapshot (a wheel built from a path or a commit) changes little between builds, so cache each file's bytecode.
    batch_cache = cache if wheel.is_snapshot else None
    results = compile_sources(python, sources if is_compiled else [], compile_pool, batch_cache)
    # Snapshots are not precompiled, since that would slow down every rebuild.
    is_precompiled = is_compiled and has_bytecode and not wheel.is_snapshot
    tables = precompile_sources(python, sources) if is_precompiled else {}
    predictor = StartupModulePredictor(dict(sources))
    code, errors = {}, {}
    for path, result in results:
        if isinstance(result, bytes) and has_bytecode:
            raw = marshal.dumps((result, tables[path]), 2) if path in tables else result
            code[path] = raw, zlib.compress(raw, wbits=-zlib.MAX_WBITS)
        elif isinstance(result, str):
            errors[path] = result
    spans = _write_pack(pack, code, predictor, wheel)
    writer = index.SegmentWriter()
    bytecode = {(modules[path].scheme, path): span for path, span in spans.items()}
    trees = _build_file_trees(scan, bytecode, tables, {"INSTALLER": b"wheeljar\n", **(metadata or {})})
    binaries = [file for file in scan.files if file.kind & index.NATIVE]
    requirements = list(map(str, scan.metadata.get_all("Requires-Dist", [])))
    jobs = _plan_unpack_jobs(scan)
    return IndexSegment(
        roots={scheme: writer.add_tree(files) for scheme, files in trees.items()},
        jobs=writer.add_record(jobs),
        table=bytes(writer.data),
        size=sum(size for size, _, _ in jobs),
        commands=scan.commands,
        libraries=[(file.scheme, file.path) for file in binaries if not _EXTENSION_MODULE.search(file.path)],
        glibc_versions=sorted({name for file in binaries for name in file.glibc_versions if has_bare_linux_tag(wheel)}),
        rpath_directories=sorted({name for file in binaries for name in file.rpath_directories}),
        syntax_errors=errors,
        requirements=requirements,
        changes_user=any(b"uid(" in source and _USER_CHANGE.search(source) for _, source in sources),
        reads_process_argv=any(file.reads_process_argv for file in binaries),
        requires_python=scan.metadata.get("Requires-Python", ""),
        license=scan.metadata.get("License-Expression", ""),
        pack_sha256=hash_file(pack) if spans else "",
    )


def _write_pack(
    pack: Path, code: dict[str, tuple[bytes, bytes]], predictor: StartupModulePredictor, wheel: WheelFile
) -> dict[str, Span]:
    """Write ``pack`` and return its spans. ``code`` maps each module's path to (uncompressed, deflated) bytecode."""
    growth = {path: len(raw) - len(deflated) for path, (raw, deflated) in code.items()}
    min_size = wheel.path.stat().st_size + sum(len(deflated) for _, deflated in code.values())
    raw_paths = predictor.select_uncompressed(growth, min_size)
    spans: dict[str, Span] = {}
    with pack.open("wb") as output:
        for path, (raw, deflated) in code.items():
            stored = raw if path in raw_paths else deflated
            spans[path] = (output.tell(), len(stored), len(raw), zlib.crc32(raw), stored is deflated)
            output.write(stored)
    return spans


def _should_compile(file: ScannedFile, is_application: bool) -> bool:
    """Skip a dependency's tests, which are often most of its code and seldom run. They are compiled on import."""
    if file.scheme == index.DATA:
        return (is_application and file.path.startswith(layout.APP + "/")) or bool(_STANDARD_LIBRARY.match(file.path))
    return file.scheme == index.SITE and (is_application or "tests" not in file.path.split("/")[:-1])


def _build_file_trees(
    scan: WheelScan,
    bytecode: dict[tuple[str, str], Span],
    precompiled: Container[str],
    metadata: Mapping[str, bytes],
) -> dict[str, dict[str, index.FileRecord]]:
    trees: dict[str, dict[str, index.FileRecord]] = {}
    for file in scan.files:
        code = bytecode.get((file.scheme, file.path))
        kind = file.kind | index.PRECOMPILED if code and file.path in precompiled else file.kind
        trees.setdefault(file.scheme, {})[file.path] = (file.span, kind, code)
    for scheme, directory in scan.empty_directories:
        trees.setdefault(scheme, {})[f"{directory}/"] = b""
    trees[index.SITE] |= {f"{scan.dist_info}/{name}": data for name, data in metadata.items()}
    return trees


def _plan_unpack_jobs(scan: WheelScan) -> list[index.JobRecord]:
    """Divide the files into unpack jobs. A directory's small files share a job, or writers would block each other."""
    jobs: list[index.JobRecord] = []
    directories = dict.fromkeys(scan.empty_directories, index.round_to_block_size(0))
    for file in scan.files:
        disk_size = index.round_to_block_size(file.span[SPAN_SIZE_INDEX])
        key = (file.scheme, file.path.rpartition("/")[0])
        if file.span[SPAN_SIZE_INDEX] >= index.MIN_LARGE_FILE_BYTES:
            jobs.append((disk_size, file.scheme, file.path))
            disk_size = 0
        directories[key] = directories.get(key, index.round_to_block_size(0)) + disk_size
    for (scheme, directory), disk_size in sorted(directories.items()):
        job_size, last_scheme, paths = jobs[-1] if jobs else (0, "", "")
        if isinstance(paths, list) and last_scheme == scheme and job_size < _JOB_BYTES:
            jobs[-1] = (job_size + disk_size, scheme, [*paths, directory])
        else:
            jobs.append((disk_size, scheme, [directory]))
    return jobs
