"""File selection for each kind of source, and how `build` and `run` report omitted files."""

import io
import os
import shutil
import sqlite3
import zipapp
import zipfile
from contextlib import closing

import pytest
from support.build_harness import commit_all, read_zip_recursively, run_git
from support.factories import make_project, make_wheel, write_files
from support.processes import build_archive, run_wheeljar

KEY = f"-----BEGIN PRIVATE KEY-----\n{'Ab3+' * 16}\n-----END PRIVATE KEY-----\n"
CERTIFICATE = KEY.replace("PRIVATE KEY", "CERTIFICATE")
INDEX = "https://user:s3cr3t@packages.invalid/simple"


def read_app_files(harness):
    """Map the application's packed files and empty directories to their bytes."""
    with zipfile.ZipFile(harness.archive) as outer:
        (entry,) = (name for name in outer.namelist() if name.startswith("BOOT-INF/classes/"))
        wheel = zipfile.ZipFile(io.BytesIO(outer.read(entry)))
    names = (name for name in wheel.namelist() if ".dist-info/" not in name)
    return {name.rpartition(".data/data/app/")[2]: wheel.read(name) for name in names}


def format_app_file_names(harness):
    return " ".join(sorted(read_app_files(harness)))


def get_empty_files(*paths):
    return dict.fromkeys(" ".join(paths).split(), "")


def test_git_selects_files_in_work_tree(harness):
    rules = {
        "home/.config/git/ignore": "*.private",
        "repository/.gitignore": "# AI coding: assistants\n*.csv\ncollected/\ndata/",
        "repository/app/logs/.gitignore": "*\n!.gitignore",
        "library/.gitignore": "*.tmp".encode("utf-16"),
    }
    files = get_empty_files(
        "repository/app/main.py repository/app/gone.txt repository/app/rates.csv library/table.csv big/x"
    )
    write_files(harness.directory, {**rules, **files, "repository/app/.env.test": "", "repository/app/test.pem": KEY})
    commit_all(harness.directory / "library")
    repository = harness.directory / "repository"
    commit_all(repository)
    run_git(repository, "add", "--force", "app/rates.csv")
    run_git(repository, "commit", "-m", "Rates")
    run_git(repository, "worktree", "add", "../linked")
    (repository / ".git/info/exclude").write_text("token.txt")
    app = harness.directory / "linked/app"
    run_git(app, "-c", "protocol.file.allow=always", "submodule", "add", harness.directory / "library", "lib")
    write_files(
        app, get_empty_files("new.txt :odd new.csv a.private token.txt logs/a.log lib/a.tmp .env collected/a/b.css")
    )
    (app / "gone.txt").unlink()
    (app / "data").symlink_to("../../big")
    # As in a hook of another repository.
    env = {"HOME": harness.directory / "home", "XDG_CONFIG_HOME": None, "GIT_DIR": harness.directory / "library/.git"}
    ignored = "a.private, collected/, data/, new.csv, token.txt, lib/a.tmp, logs/a.log (ignored by git)"

    assert harness.build(app, env=env).stderr.splitlines() == [
        "Packed 9 files of the application. To add what is left out, use --include.",
        f"Left out {ignored}",
        "Left out .env (secret)",
        "wheeljar: warning: packed files that look secret: .env.test, test.pem",
    ]
    assert (
        format_app_file_names(harness)
        == ".env.test :odd lib/.gitignore lib/table.csv logs/.gitignore main.py new.txt rates.csv test.pem"
    )
    assert f"a build leaves out {ignored}. If" in harness.run_wheeljar("run", app, "--include", ".env", env=env).stderr

    # Without git the same rules are read, but nothing is known to be tracked.
    assert "cannot ask git" in harness.build(app, env={**env, "PATH": harness.host.python.parent}).stderr
    assert format_app_file_names(harness) == ":odd lib/.gitignore lib/table.csv logs/.gitignore main.py new.txt"


@pytest.mark.parametrize("rules", ["*", "/work/", "*\n!*/"])
def test_repository_ignoring_whole_project_is_disregarded(harness, rules):
    files = {".gitignore": rules, "work/app/.gitignore": "*.log", **get_empty_files("work/app/main.py work/app/a.log")}
    run_git(write_files(harness.directory, files), "init")

    harness.build(harness.directory / "work/app")

    assert format_app_file_names(harness) == "main.py"


def test_plain_directory_omits_secrets_and_preserves_other_files(harness):
    secret_files = {
        **dict.fromkeys([".env.example", "a/b/Prod.ENV", ".aws/credentials", "instance/.env~"], "s3cr3t"),
        "deploy": KEY.replace("\n", "\r\n").encode("utf-16"),
        "old/Pipfile": '[[source]]\npassword="s3cr3t"',
        "both.pem": CERTIFICATE + KEY,
        "dev.txt": f"--extra-index-url {INDEX}",
    }
    retained_files = {
        "main.py": "",
        "ca.pem": CERTIFICATE,
        "travel-journal": "",
        "data/constraints/feeds.txt": "https://guest:guest@feeds.invalid/x?key=1",
        "requirements-dev.txt": "-i https://${USER}:${TOKEN}@packages.invalid/simple",
        "own.json": "{}",
    }
    settings = (
        '[tool.own]\napi = "https://me:mine@api.invalid/v1?page=1"\n[[tool.uv.index]]\nexplicit = true\nname = "p"'
    )
    pyproject = f'{settings}\nurl = "https://u:s3cr3t@packages.invalid/all?t=s3cr3t"'
    app = write_files(
        harness.directory / "app",
        {**secret_files, **retained_files, "pyproject.toml": pyproject, "../outside/x": "", "Icon\r": ""},
    )
    (app / "own.json").chmod(0o600)
    for link, target in {"shared": "../outside", "settings": ".aws/credentials", "dangling": "nowhere"}.items():
        (app / link).symlink_to(target)

    assert harness.build(app).stderr.splitlines()[1:] == [
        "Left out .env.example, both.pem, deploy, dev.txt, settings, .aws/credentials, instance/.env~, old/Pipfile, a/b/Prod.ENV (secret)",
        "Left out dangling (a broken link, or not a file)",
        "Removed index credentials from the packed pyproject.toml",
        "wheeljar: warning: packed files that look secret: pyproject.toml, data/constraints/feeds.txt",
        "wheeljar: warning: packed files that only their owner can read: own.json",
        "wheeljar: warning: followed links out of the directory: shared -> ../outside",
    ]
    assert read_app_files(harness) == {
        **{
            name: text.encode()
            for name, text in {**retained_files, **get_empty_files("shared/x instance/ old/ a/b/")}.items()
        },
        "pyproject.toml": f'{settings}\nurl = "https://packages.invalid/all"'.encode(),
    }

    write_files(app, {"requirements.txt": f"# -i {INDEX}"})
    stderr = harness.build(app, "--include", "deploy", "--include", "*.txt", "--omit", app / "ca.pem").stderr
    assert (read_app_files(harness)["deploy"], read_app_files(harness)["dev.txt"]) == (
        secret_files["deploy"],
        secret_files["dev.txt"].encode(),
    )
    assert read_app_files(harness)["requirements.txt"] == b"# -i https://packages.invalid/simple"
    assert "packed files that look secret: dev.txt, pyproject.toml\n" in stderr
    assert f"omit matches nothing to be packed with {app / 'ca.pem'}." in stderr


def test_include_and_omit_take_precedence_in_plain_directory(harness):
    files = get_empty_files(
        "main.py out/a.css out/a.map out/maps/b.css out/__pycache__/a.pyc out/.hg/store up/photo.jpg tests/a.csv",
        "tests/keep.txt tests/b.txt rates.csv .venv/pyvenv.cfg .venv/a.csv uv.toml .env",
    )
    table = """
        [tool.wheeljar]
        include = ["./out/", "!out/maps/", "*.csv", "tests/keep.txt", "up/", "uv.toml", ".env", "missing/"]
        omit = ["*.map", "tests/", "up/*", "pyproject.toml"]
    """
    app = write_files(harness.directory / "app", {**files, ".gitignore": "out\nup\n*.csv", "pyproject.toml": table})

    stderr = harness.build(app).stderr

    assert format_app_file_names(harness) == ".env main.py out/a.css rates.csv tests/keep.txt up/ uv.toml"
    assert "Left out out/maps/ (ignored by git)\n" in stderr
    assert "include matches nothing with missing/. Write each pattern as a path from the top of the project" in stderr
    assert "\nThe build left out out/maps/ (ignored by git)" in harness.assert_build_fails(app, "--main", "out.maps.b")
    assert "omit has '!', which is not a pattern" in harness.assert_build_fails(app, "--omit", "!")


def test_script_packs_imports_and_included_files(harness):
    files = get_empty_files(
        "lib/__init__.py lib/token.txt lib/big.bin lib/.env local.py templates/a.html templates/b.txt notes rates.csv"
    )
    code = "import lib\ntry: import local\nexcept ImportError: pass\nprint(__file__, 'rates.csv', 'templates/a.html')"
    app_directory = write_files(
        harness.directory / "app", {**files, "tool.py": code, ".gitignore": "token.txt\nlocal.py\ntool.py"}
    )

    stderr = harness.build(app_directory / "tool.py", "--include", "*.html", "--omit", "*.bin").stderr

    assert format_app_file_names(harness) == "lib/__init__.py templates/a.html tool.py"
    assert stderr.splitlines()[1:] == [
        "Left out local.py, lib/token.txt (ignored by git)",
        "Left out notes, rates.csv (beside the script)",
        "Left out lib/.env (secret)",
        "Left out lib/big.bin (omit)",
    ]


def test_signature_files_do_not_change_next_build(harness):
    app = write_files(harness.directory / "app", {"main.py": "", "SHA256SUMS": "00  my-app.pyz"})
    archive = app / "dist" / "app.pyz"
    run_wheeljar("build", app)
    unsigned = archive.read_bytes()
    signature_files = ["SHA256SUMS", "SHA256SUMS.asc", "app.pyz.sig", "app.pyz.sha256"]
    write_files(archive.parent, dict.fromkeys(signature_files, "00  app.pyz\r\n"))

    assert "Left out dist/ (an archive's checksum or signature)" in run_wheeljar("build", app).stderr
    assert archive.read_bytes() == unsigned
    assert "SHA256SUMS" not in build_archive(app, app / "app.pyz").stderr


def test_zipapp_is_omitted_and_reported(harness):
    app = write_files(harness.directory / "app", {"main.py": "", "run.sh": "#!/bin/sh"})
    other = write_files(harness.directory / "other", {"__main__.py": ""})
    zipapp.create_archive(other, app / "app.pex", "/usr/bin/env python3")
    zipapp.create_archive(other, app / "data.zip")

    assert "Left out app.pex (a zipapp)" in harness.build(app).stderr
    assert format_app_file_names(harness) == "data.zip main.py run.sh"
    harness.build(app, "--include", "app.pex")
    assert "app.pex" in read_app_files(harness)


@pytest.mark.parametrize(
    ("env", "files"),
    [
        ({"PIP_FIND_LINKS": "house"}, {}),
        ({"UV_FIND_LINKS": "house"}, {}),
        ({}, {"requirements.txt": "-f house\nwj-own"}),
        ({}, {"requirements.txt": "house/wj_own-1.0-py3-none-any.whl"}),
        ({}, {"uv.toml": 'find-links = ["house"]'}),
        ({}, {"uv.toml": '[[index]]\nurl = "house"\nformat = "flat"'}),
    ],
)
def test_local_package_files_are_omitted_and_reported(harness, env, files):
    app = write_files(
        harness.directory / "app", {"main.py": "", "house/data.zip": "", "requirements.txt": "wj-own", **files}
    )
    wheel = make_wheel(app / "house", "wj-own", {})
    static_wheel = make_wheel(app / "static", "served", {})
    options = {"cwd": app, "env": {"UV_FIND_LINKS": None, **env}}

    assert f"house/{wheel.name} (for installers)" in harness.build(app, **options).stderr
    assert format_app_file_names(harness) == f"house/data.zip main.py static/{static_wheel.name}"
    assert wheel.name in harness.read_wheels()
    harness.build(app, "--include", "house/", **options)
    assert f"house/{wheel.name}" in read_app_files(harness)


def test_omitted_files_used_by_program_are_reported(harness):
    files = {
        "main.py": "import local_settings\nprint(__file__, 'requirements.txt')",
        ".gitignore": "local_settings.py",
        **get_empty_files("local_settings.py requirements.txt app.lock"),
    }
    app = write_files(harness.directory / "app", files)

    stderr = harness.run_wheeljar("run", app).stderr
    assert "app.lock (a lock that the build did not read); requirements.txt (for installers)" in stderr
    stderr = harness.build(app / "main.py", "--include", app / "app.lock").stderr
    assert "use `--include local_settings.py`" in stderr
    assert f"include matches nothing with {app / 'app.lock'}." in stderr


@pytest.mark.parametrize(
    ("backend", "table", "code"),
    [
        ("setuptools", 'packages = ["demo"]\npackage-dir.demo = "src"\npackage-data.demo = ["*.db", "*.csv"]', "src"),
        ("hatchling", 'build.targets.wheel = { packages = ["lib/demo"], force-include.src = "demo" }', "lib/demo"),
    ],
    ids=["package-dir", "force-include"],
)
def test_file_rules_apply_to_files_moved_by_backend(harness, backend, table, code):
    files = {
        f"{code}/__init__.py": "def main(): pass",
        "src/customers.csv": "Ann",
        "src/index.html": "",
        "notes.md": "",
    }
    extra = f'[tool.{backend.removesuffix("ling")}]\n{table}\n[tool.wheeljar]\nomit = ["src/*.csv", "*.md", "*.log"]'
    project = make_project(harness.directory / "demo", files, backend=backend, extra=extra)
    with closing(sqlite3.connect(project / "src/x.db")) as connection:
        connection.executescript("pragma journal_mode=wal; create table t (n); insert into t values (7)")
        stderr = harness.build(project, "--include", "src/index.html").stderr

    assert format_app_file_names(harness) == "demo/__init__.py demo/index.html demo/x.db"
    assert "src/customers.csv (omit)" in stderr
    assert "omit matches nothing to be packed with *.md." in stderr
    with closing(sqlite3.connect(write_files(harness.directory, read_app_files(harness)) / "demo/x.db")) as copy:
        assert copy.execute("select n from t").fetchall() == [(7,)]


def test_packaged_project_rules_apply_with_any_cache(harness):
    code = """
        import pathlib, sys
        def main():
            here = pathlib.Path(__file__).parent
            print((here / "uploads").is_dir(), (here / "static/a.css").read_text(), open(sys.argv[1]).read(), here)
    """
    table = """
        [tool.wheeljar]
        args = ["{app}/app.ini"]
        include = ["src/demo/static/", "demo/uploads/", "/app.ini"]
        omit = ["demo/tests/", "*.txt"]
    """
    files = {
        **{f"src/demo/{name}": "" for name in ("tests/test_a.py", "built.js", "template/.gitignore", "../../README")},
        "src/demo/__init__.py": code,
        "src/demo/static/a.css": "css",
        "src/demo/test.key": KEY,
        "app.ini": "ini",
        ".gitignore": "static\n*.js",
    }
    project = make_project(harness.directory / "demo", files, extra=table)
    commit_all(project)
    (project / "src/demo/uploads").mkdir()

    first_stderr, first_bytes = harness.build(project).stderr, harness.archive.read_bytes()

    assert (
        format_app_file_names(harness)
        == "app.ini demo/__init__.py demo/static/a.css demo/template/.gitignore demo/test.key demo/uploads/"
    )
    assert "Left out src/demo/built.js (not in the backend's wheel)\nLeft out src/demo/tests/ (omit)\n" in first_stderr
    assert (harness.build(project).stderr, harness.archive.read_bytes()) == (first_stderr, first_bytes)
    assert harness.host.run(harness.archive).stdout.startswith("True css ini ")
    harness.run_wheeljar("verify", harness.archive)
    assert harness.run_wheeljar("run", project).stdout == f"True css ini {project}/src/demo\n"

    run_git(project, "rm", "--cached", "src/demo/test.key")
    assert "Left out src/demo/test.key (secret)" in harness.build(project).stderr
    assert KEY.encode() not in read_zip_recursively(harness.archive)


def test_local_dependency_secrets_stay_out_of_archive_and_cache(harness):
    files = {"src/own/__init__.py": "def main(): pass", "src/own/prod.env": "s3cr3t"}
    make_project(harness.directory / "app/own", files, name="own", scripts={}, backend="flit_core")
    app = write_files(harness.directory / "app", {"main.py": "", "requirements.txt": "./own"})
    options, env = ("--omit", "/own/"), {"WHEELJAR_CACHE": harness.directory / "cache"}

    assert "Left out own:src/own/prod.env (secret)" in harness.build(app, *options, env=env).stderr
    assert not [
        path
        for path in [harness.archive, *harness.directory.glob("cache/**/*.whl")]
        if b"s3cr3t" in read_zip_recursively(path)
    ]

    assert "warning" not in harness.build(app, *options, "--include", "/src/own/prod.env", env=env).stderr
    assert b"s3cr3t" in read_zip_recursively(harness.archive)

    stderr = harness.run_wheeljar(
        "build", "--package", app / "own", "--main", "own:main", "-o", harness.archive, env=env
    ).stderr
    assert "Left out src/own/prod.env (secret)" in stderr


def test_prebuilt_input_changes_only_by_omit(harness):
    files = {"demo/__main__.py": "print('ran')", "demo/test.pem": KEY, "demo/tests/a.txt": "", "demo/tests/b.txt": ""}
    wheel = make_wheel(harness.wheels, "demo", files)
    options = ("-o", harness.archive, "--main", "demo")

    assert "look secret: demo/test.pem" in harness.run_wheeljar("repackage", wheel, *options).stderr
    assert harness.read_wheels() == {wheel.name: wheel.read_bytes()}
    for command in (["repackage", wheel], ["build", "--package", "demo"]):
        assert (
            "Left out demo/tests/ (omit)"
            in harness.run_wheeljar(*command, *options, "--omit", "tests", "--omit", "!a.txt").stderr
        )
        assert format_app_file_names(harness) == "demo/__main__.py demo/test.pem"
    assert harness.host.run(harness.archive).stdout == "ran\n"

    app_directory = write_files(harness.directory / "app", files)
    (app_directory / "uploads").mkdir()
    zipapp.create_archive(app_directory, harness.directory / "plain.pyz", main="demo:main")
    harness.run_wheeljar("repackage", "plain.pyz", "-o", harness.archive, "--omit", "tests", "--omit", "*.pem")
    assert format_app_file_names(harness) == "__main__.py demo/__main__.py uploads/"


def test_wheeljar_files_in_project_do_not_change_archive(harness):
    app = write_files(harness.directory / "app", {"main.py": "open(__file__ + '.out', 'w')", ".gitignore": "/dist"})
    archive = app / "dist/app.pyz"
    first_stderr, first_bytes = harness.run_wheeljar("build", app).stderr, archive.read_bytes()
    assert harness.run_wheeljar("build", app).stderr == first_stderr == "Packed 1 file of the application.\n"

    harness.host.run(archive, env={"WHEELJAR_HOME": app / "state/live"})
    shutil.copy(archive, app / "tool")
    os.remove(app / ".gitignore")

    assert "Left out state/, tool (wheeljar's own)" in harness.run_wheeljar("build", app).stderr
    assert archive.read_bytes() == first_bytes


def test_omission_report_is_abbreviated(harness):
    logs = get_empty_files(*(f"logs/{number}.log other/{'x' * 20}{number}" for number in range(200)))
    app = write_files(harness.directory / "app", {"main.py": "", ".gitignore": "*.log\nx*", **logs})

    _, line = harness.build(app).stderr.splitlines()

    assert line.startswith("Left out logs/*.log [200], other/x")
    assert line.endswith(" more (ignored by git)")
    assert len(line) < 400
    assert harness.build(app, "-v").stderr.count("Leaving out") == 400


@pytest.mark.parametrize("source", [".", "main.py"])
def test_run_does_not_warn_about_omitted_files(harness, source):
    files = {"main.py": "print(bool(__file__))", **get_empty_files("rates.csv samples/a.csv old.pyz")}
    app = write_files(harness.directory / "app", files)

    result = harness.run_wheeljar("run", app / source, "--omit", "rates.csv", "--omit", "samples/*", "--omit", "*.pyz")

    assert result.stdout == "True\n"
    assert "a build leaves out" not in result.stderr
