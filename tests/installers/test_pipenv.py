"""Archives compared with `pipenv sync`."""

import pytest
from support.build_harness import commit_all, run_git
from support.factories import write_files
from support.index_server import get_source_files
from support.indexes import PASSWORD, USER

pytestmark = pytest.mark.slow

PUBLIC = '[[source]]\nname = "main"\nurl = "URL/public/simple"\nverify_ssl = true\n'


def test_package_sources_match_pipenv(index_server, installer):
    index_server.add_wheel("own", "1.0", "dep[more]", index="private")
    index_server.add_wheel("own", "9.0")
    index_server.add_wheel("dep", "1.0", "leaf ; extra == 'more'")
    index_server.add_wheel("leaf")
    index_server.add_wheel("plain")
    index_server.add_wheel("plain", "2.0", index="private")
    index_server.add_wheel("windows")
    index_server.add_wheel("checker")
    index_server.protected = {"private"}
    index_server.harness.env["TOKEN"] = PASSWORD
    rest = f"""
        [[source]]
        name = "private"
        url = "{index_server.get_url("private").replace("//", f"//{USER}:${{TOKEN}}@")}"
        verify_ssl = true
        [packages]
        own = {{ version = "*", index = "private" }}
        Plain = "*"
        windows = {{ version = "*", sys_platform = "== 'win32'" }}
        [dev-packages]
        checker = "==1.0"
    """
    index_server.write_project({"Pipfile": PUBLIC + rest})

    notes = "dep: public 1.0 | leaf: public 1.0 | own: private 1.0 | plain: public 1.0"
    assert installer.assert_matches_archive("pipenv", also_unlocked=True) == notes
    index_server.add_wheel("leaf", "2.0")
    assert index_server.build_and_run("--group", "dev") == f"checker: public 1.0 | {notes}"


def test_paths_files_and_commits_match_pipenv(index_server, installer):
    write_files(index_server.harness.directory / "near", get_source_files("near"))
    repository = write_files(index_server.harness.directory / "far", get_source_files("far"))
    commit_all(repository)
    run_git(repository, "branch", "stable")
    file = index_server.add_wheel("single", index="files")
    packages = f"""
        [packages]
        near = {{ path = "../near" }}
        far = {{ git = "{repository.as_uri()}", ref = "stable" }}
        single = {{ file = "URL/files/files/{file.name}" }}
    """
    index_server.write_project({"Pipfile": PUBLIC + packages})
    notes = "far: built [] None None | near: built [] None None | single: files 1.0"
    assert installer.assert_matches_archive("pipenv", also_unlocked=True) == notes

    run_git(repository, "switch", "stable")
    write_files(repository, {"backend.py": "raise SystemExit('a later commit')"})
    commit_all(repository)
    assert index_server.build_and_run() == notes
