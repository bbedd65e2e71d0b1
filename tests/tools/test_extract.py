"""``extract``: layers, the ``--launcher`` layout, and protection of the destination."""

import shutil
import zipfile

import pytest
from support.factories import make_script, make_wheel, write_files
from support.file_trees import read_zip_entries, take_snapshot, write_zip
from support.processes import assert_one_line_error, build_archive, run_wheeljar

from wheeljar import Archive
from wheeljar.boot.tools import extraction

LAYERS = ["dependencies", "stable", "loader", "snapshot-dependencies", "application"]


def run_extract(archive, destination, *options, **kwargs):
    return run_wheeljar("extract", archive, "--destination", destination, *options, **kwargs)


def test_list_layers_prints_layers_in_order(host, archive):
    assert run_wheeljar("list-layers", archive).stdout.splitlines() == LAYERS
    plain = host.build_script("print(1)")
    assert run_wheeljar("list-layers", plain).stdout == "dependencies\nloader\nsnapshot-dependencies\napplication\n"


def test_index_wheels_are_dependencies_unless_prerelease(host):
    links = host.directory / "links"
    make_wheel(links, "steady", {"steady.py": ""})
    make_wheel(links, "early", {"early.py": ""}, version="2.0b1")
    script = make_script(host.directory / "source" / "app.py", "", ["steady", "early==2.0b1"])
    build_archive(script, host.directory / "app.pyz", env={"UV_FIND_LINKS": links, "UV_OFFLINE": "1"})
    run_extract(host.directory / "app.pyz", host.work_directory, "--layers")
    layers = {
        path.name: path.relative_to(host.work_directory).parts[0]
        for path in host.work_directory.glob("*/lib/*/site-packages/*.py")
    }
    assert layers == {"steady.py": "dependencies", "early.py": "snapshot-dependencies"}


@pytest.mark.parametrize("options", [[], ["--launcher"]])
def test_merged_layers_equal_full_extraction(host, archive, options):
    run_extract(archive, host.directory / "whole", *options)
    run_extract(archive, host.directory / "layers", "--layers", *options)
    assert {path.name for path in (host.directory / "layers").iterdir()} == set(LAYERS)
    for layer in LAYERS:
        shutil.copytree(host.directory / "layers" / layer, host.directory / "merged", symlinks=True, dirs_exist_ok=True)
    assert take_snapshot(host.directory / "merged") == take_snapshot(host.directory / "whole")
    assert host.run(host.directory / "merged").stdout == "demo first word\n"
    stable = " ".join(take_snapshot(host.directory / "layers" / "stable"))
    assert ("kit" in stable, "space" in stable, "fast" in stable) == (True, True, False)


@pytest.mark.parametrize("options", [[], ["--launcher"]])
def test_application_change_affects_only_its_layer(host, archive, project, options):
    changed = shutil.copytree(project, host.directory / "changed")
    write_files(changed, {"src/demo/tests/more.py": "RESULT = 1\n", "src/demo/value.py": "VALUE = 1\n"})
    run_extract(archive, host.directory / "before", "--layers", *options)
    run_extract(host.build(changed), host.directory / "after", "--layers", *options)
    changed_layers = [
        name
        for name in LAYERS
        if take_snapshot(host.directory / "before" / name) != take_snapshot(host.directory / "after" / name)
    ]
    assert changed_layers == ["application"]


def test_tools_mode_extracts_runnable_environment(host, archive):
    host.run(archive, "extract", env={"WHEELJAR_MODE": "tools"})
    assert host.run(host.work_directory / "demo").stdout == "demo first word\n"
    assert host.list_written_files() == []


def test_launcher_option_keeps_archive_layout(host, archive):
    run_extract(archive, host.work_directory, "--launcher")
    assert {name: data for name, (data, _) in take_snapshot(host.work_directory).items()} == read_zip_entries(archive)


def test_unzipped_archive_extracts_identically(host, archive):
    shutil.unpack_archive(archive, host.directory / "unzipped", "zip")
    run_extract(archive, host.directory / "one")
    run_extract(host.directory / "unzipped", host.directory / "other")
    assert take_snapshot(host.directory / "one") == take_snapshot(host.directory / "other")
    assert "inside the archive" in assert_one_line_error(
        run_extract(host.directory / "unzipped", host.directory / "unzipped/x", check=False)
    )


def test_nonempty_destination_needs_force(host, archive):
    write_files(host.work_directory, {"notes.txt": "mine", "bin/mine": "mine", "pyvenv.cfg": "old"})
    before = take_snapshot(host.work_directory)
    assert "--force" in assert_one_line_error(run_extract(archive, host.work_directory, check=False))
    assert take_snapshot(host.work_directory) == before
    result = run_extract(archive, host.work_directory, "--force", check=False)
    assert "pyvenv.cfg is in the way, and is not from an earlier extraction" in assert_one_line_error(result)
    assert take_snapshot(host.work_directory) == before
    (host.work_directory / "pyvenv.cfg").unlink()
    run_extract(archive, host.work_directory, "--force")
    assert host.run(host.work_directory).stdout == "demo first word\n"
    assert (host.work_directory / "notes.txt").read_text() == (host.work_directory / "bin/mine").read_text() == "mine"


@pytest.mark.parametrize("options", [[], ["--layers"]])
def test_force_removes_previous_extraction(host, archive, options):
    smaller = host.build_script("print(1)")
    run_extract(smaller, host.directory / "fresh", *options)
    run_extract(archive, host.work_directory, *options)
    run_extract(smaller, host.work_directory, "--force", *options)
    assert take_snapshot(host.work_directory) == take_snapshot(host.directory / "fresh")
    assert list(host.work_directory.rglob("kit")) == []


def test_force_does_not_follow_link(host, archive):
    outside = write_files(host.directory / "outside", {"kit": "mine"})
    (host.work_directory / "bin").symlink_to(outside)
    (host.work_directory / "pyvenv.cfg").symlink_to(outside / "kit")
    write_files(host.work_directory, {".wheeljar/files/old": "bin/kit\0../outside/kit"})
    before = take_snapshot(outside)
    assert "in the way" in assert_one_line_error(run_extract(archive, host.work_directory, "--force", check=False))
    assert take_snapshot(outside) == before


def test_force_preserves_user_data(host):
    files = dict.fromkeys(["main.py", "same.txt", "changed.txt", "dropped.txt", "untouched.txt", "live.db"], "1")
    source = write_files(host.directory / "source", files)
    for name in ("uploads", "volume", "unused"):
        (source / name).mkdir()
    first = host.build(source, name="first.pyz")
    run_extract(first, host.work_directory / "tree")
    app = host.work_directory / "tree/app"
    edits = dict.fromkeys(["same.txt", "changed.txt", "dropped.txt", "live.db-wal", "uploads/photo"], "mine")
    write_files(app, edits)
    (app / "volume").rmdir()
    (app / "volume").symlink_to(host.temp_directory)
    (source / "dropped.txt").unlink()
    (source / "unused").rmdir()
    second = host.build(write_files(source, dict.fromkeys(["main.py", "changed.txt", "untouched.txt", "live.db"], "2")))

    user_file = write_files(app, {"changed.txt.from-build": "mine"}) / "changed.txt.from-build"
    assert (
        f"{user_file} is in the way" in run_extract(second, host.work_directory / "tree", "--force", check=False).stderr
    )
    assert user_file.read_text() == "mine"
    user_file.write_text("1")  # As the first build's extraction would have left it.

    stderr = run_extract(second, host.work_directory / "tree", "--force").stderr

    assert "beside it as *.from-build: app/changed.txt, app/live.db in" in stderr
    paths = {str(path.relative_to(app)): path for path in app.rglob("*") if "__pycache__" not in path.parts}
    assert {name: path.read_text() for name, path in paths.items() if path.is_file()} == {
        **dict.fromkeys(["main.py", "untouched.txt", "changed.txt.from-build", "live.db.from-build"], "2"),
        **edits,
        "live.db": "1",
    }
    assert (paths["volume"].is_symlink(), "unused" in paths) == (True, False)

    for options in (["--launcher"], ["--launcher", "--layers"]):
        directory = host.work_directory / "".join(options)
        run_extract(first, directory, *options)
        run_extract(second, directory, "--force", *options)
    assert (
        take_snapshot(host.work_directory / "--launcher")["META-INF/MANIFEST.MF"][0]
        == read_zip_entries(second)["META-INF/MANIFEST.MF"]
    )
    write_files(host.work_directory, {"own/__main__.py": "mine"})
    assert "in the way" in assert_one_line_error(
        run_extract(second, host.work_directory / "own", "--force", "--launcher", check=False)
    )


def test_force_does_not_remove_user_directory(host, archive):
    write_files(host.work_directory, {"pyvenv.cfg/notes.txt": "mine"})
    assert "is a directory" in assert_one_line_error(run_extract(archive, host.work_directory, "--force", check=False))
    assert list(take_snapshot(host.work_directory)) == ["pyvenv.cfg/notes.txt"]


@pytest.mark.parametrize("name", ["../out", "a/../../out", "{directory}/out", "..\\out", "C:out"])
def test_entry_outside_destination_is_rejected(host, name):
    archive = write_zip(
        host.directory / "bad.jar", {"first": "", zipfile.ZipInfo(name.format(directory=host.directory)): ""}
    )
    assert "points outside it" in assert_one_line_error(
        run_extract(archive, host.work_directory / "new", "--launcher", check=False)
    )
    assert list(take_snapshot(host.directory)) == ["bad.jar"]


def test_corruption_leaves_no_output(host, archive):
    entries = read_zip_entries(archive)
    wheel = "BOOT-INF/lib/kit-1.0-py3-none-any.whl"
    entries[wheel] = entries[wheel][:45] + b"????" + entries[wheel][49:]
    write_zip(archive, entries)
    assert f"{wheel}!/kit/__init__.py" in assert_one_line_error(
        run_extract(archive, host.work_directory / "new" / "tree", check=False)
    )
    assert list(host.work_directory.iterdir()) == []


def test_incompatible_python_is_rejected(host, archive):
    assert "not on Python 3.9" in assert_one_line_error(
        run_extract(archive, host.work_directory, "--python", "3.9", check=False)
    )


def test_file_destination_is_rejected(archive):
    assert "not a directory" in assert_one_line_error(run_extract(archive, archive, "--force", check=False))


def test_declared_size_over_free_space_is_rejected(host):
    with zipfile.ZipFile(host.directory / "huge.jar", "w") as archive:
        archive.writestr("entry", "")
        archive.getinfo("entry").file_size = 1 << 60
    assert "free" in assert_one_line_error(
        run_extract(host.directory / "huge.jar", host.work_directory, "--launcher", check=False)
    )


def test_extraction_for_other_machine_selects_its_wheels(host):
    links = host.directory / "links"
    for tag in ("any", "manylinux_2_17_aarch64", "manylinux_2_17_x86_64"):
        make_wheel(links, "varied", {"varied.py": tag}, tag=f"py3-none-{tag}")
    script = make_script(host.directory / "source" / "app.py", "", ["varied"])
    platforms = ["--platform", "manylinux_2_17_x86_64", "--platform", "manylinux_2_17_aarch64"]
    build_archive(script, host.directory / "app.pyz", *platforms, env={"UV_FIND_LINKS": links, "UV_OFFLINE": "1"})
    with Archive.open(host.directory / "app.pyz") as archive:
        for machine, name in (("arm64", "aarch64"), ("amd64", "x86_64")):
            extraction.extract_archive(
                archive, host.work_directory / machine, system="linux", machine=machine, libc="glibc"
            )
            assert [file.read_text() for file in (host.work_directory / machine).rglob("varied.py")] == [
                f"manylinux_2_17_{name}"
            ]
