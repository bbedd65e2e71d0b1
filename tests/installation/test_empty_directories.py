"""An application's empty directories exist in every kind of start, and are treated like its data files."""

import shutil

from support.factories import write_files
from support.processes import run_wheeljar

#: Only a child process sees the real file system.
SHOW = """
    import os, subprocess
    here = os.path.dirname(__file__)
    print(os.path.isdir(here + "/uploads"), end=" ", flush=True)
    os.chdir(here)
    subprocess.run("echo $(find * -type d -empty | sort)", shell=True)
"""


def build_with_directories(host, *directories, **files):
    source = host.directory / "source"
    shutil.rmtree(source, ignore_errors=True)
    for name in directories:
        (source / name).mkdir(parents=True)
    return host.build(write_files(source, {"main.py": SHOW, **files}))


def test_empty_directories_survive_upgrade_eviction_and_extraction(host):
    archive = build_with_directories(
        host, "uploads", "var/run/é", "old/deep", "used", "deleted", "to-file", **{"to-directory": ""}
    )
    for start, options in host.iterate_starts():
        assert host.run(archive, **options).stdout == "True deleted old/deep to-file uploads used var/run/é\n", start
    app = host.installation / "app"
    (app / "used/photo").write_text("mine")
    (app / "deleted").rmdir()

    build_with_directories(host, "uploads", "new/deep", "deleted", "to-directory", **{"to-file": "file"})
    result = host.run(archive)

    assert (result.stdout, result.stderr) == ("True new/deep to-directory uploads\n", "")
    assert [(app / name).read_text() for name in ("used/photo", "to-file")] == ["mine", "file"]

    run_wheeljar("cache", "clean", env={**host.env, "WHEELJAR_CACHE": None})
    assert [path.name for path in app.iterdir()] == ["used"]
    assert host.run(archive).stdout == result.stdout

    run_wheeljar("extract", archive, "--destination", host.work_directory / "tree")
    assert host.run(host.work_directory / "tree").stdout == "True deleted new/deep to-directory uploads\n"
