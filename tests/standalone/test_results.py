"""A standalone file gives a virtual environment's results, where there is no Python."""

import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
from support.factories import write_files
from support.prerequisites import require_program
from support.processes import run
from support.standalone import create_busybox_root
from support.tracing_agent import AGENT, REPORT_AGENT_STATE

TESTS = Path(__file__).parents[1]
#: TEST_PROBES=all adds the other probes, except the one that needs readline.
SOME_PROBES = ("uses_multiprocessing", "uses_gunicorn")
PROBES = [
    probe
    for probe in sorted(TESTS.glob("probes/*.py"))
    if probe.stem in SOME_PROBES or (os.environ.get("TEST_PROBES") == "all" and probe.stem != "rule_history_file")
]


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.stem)
def test_probe_matches_venv(probe, pythonless_host):
    assert pythonless_host.assert_script_matches_venv(probe)


@pytest.mark.parametrize("name", ["web", "cli", "site", "cloud", "data"] if len(PROBES) > len(SOME_PROBES) else ["web"])
def test_app_output_matches_venv(name, pythonless_host):
    assert pythonless_host.assert_project_matches_venv(TESTS / "apps" / name, f"{name}-app")


def test_standard_library_matches_venv(standalone_runner):
    code = """
        import bz2, decimal, hashlib, inspect, json, lzma, pkgutil, ssl, traceback, zoneinfo, datetime, email
        print(len(lzma.compress(b"x")), len(bz2.compress(b"x")), decimal.Decimal(1) / 8, hashlib.sha3_224().name)
        print(inspect.getsource(json.dumps).splitlines()[0], "é".encode("euc_jp"))
        print(sorted(module.name for module in pkgutil.iter_modules(email.__path__))[:3])
        print(datetime.datetime(2020, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")).utcoffset())
        try:
            json.loads("{")
        except ValueError:
            print(traceback.format_exc().count("raw_decode"))
    """
    assert "2:00:00" in standalone_runner.assert_matches_venv(code)


def test_standard_modules_import_without_build_machine_paths(standalone_runner):
    code = """
        import curses, sqlite3, sysconfig, tkinter, uuid, venv, warnings
        warnings.simplefilter("ignore")
        failed = []
        for name in sorted(sys.stdlib_module_names - {"antigravity", "this"}):
            try:
                importlib.import_module(name)
            except ImportError:
                failed.append(name)
        print(*failed)
        print(getattr(sys.modules.get("readline"), "backend", "absent"))
        curses.setupterm("xterm", 1)
        print(curses.tigetnum("colors"), tkinter.Tcl().eval("clock format 0 -format %Y -gmt 1"), "TCL_LIBRARY" in os.environ)
        print(os.path.isfile(sysconfig.get_config_h_filename()), sysconfig.get_config_var("LIBDIR") == sys.base_prefix + "/lib")
        assert "-rpath," not in sysconfig.get_config_var("LDSHARED")
        venv.create("made", with_pip=True)
        print(subprocess.check_output(["made/bin/pip", "--version"], text=True).split()[0])
    """
    failed, readline_backend, *rest = standalone_runner.run(code).stdout.splitlines()
    unavailable_modules = (
        "_dbm _gdbm _msi _overlapped _scproxy _winapi _wmi _aix_support _ios_support msilib msvcrt nt winreg winsound"
    )
    assert set(failed.split()) - set(unavailable_modules.split()) <= {"readline"}
    assert readline_backend in ("absent", "editline")  # GNU readline is never packed.
    assert rest == ["8 1970 False", "True True", "pip"]
    (python,) = standalone_runner.host.list_pythons()
    files = [file for file in python.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    assert not [
        file for file in files if b"_h_env_placehold" in file.read_bytes() or file.name.startswith("libreadline")
    ]
    assert not list(python.glob("lib/python*/test"))
    assert (python / "share" / "licenses" / "openssl" / "LICENSE.txt").is_file()
    assert ".debug_info" not in run("readelf", "-S", *python.glob("bin/*")).stdout


def test_children_and_interpreter_see_packages(standalone_runner):
    standalone_runner.assert_matches_venv("""
        import fast.core, multiprocessing, kit.value
        print(subprocess.check_output([sys.executable, "-c", "import kit.value, decimal; print(kit.value.VALUE)"]))
        print(subprocess.check_output([sys.executable, "-I", "-S", "-c", "import json; print(json.dumps(1))"]))
        print(fast.core.answer(), sys.flags, sys.prefix != sys.base_prefix)
    """)
    standalone_runner.host.uninstall()
    code = "import kit.value, sys; print(kit.value.VALUE, sys.argv)"
    assert (
        standalone_runner.host.run(standalone_runner.archive, "-c", code, "a b", env={"WHEELJAR_MAIN": "python"}).stdout
        == "1 ['-c', 'a b']\n"
    )


@pytest.mark.parametrize("shell", ["sh", "bash", "busybox sh"])
def test_script_preserves_pid_and_environ(shell, standalone_runner):
    env = {
        "HOME": str(standalone_runner.host.home),
        "LC_ALL": "C.UTF-8",
        "app.mode": "a\nb=c",
        "path": "mine",
        "PS1": "$",
        "said": "x",
    }
    snippet = standalone_runner.write_snippet(
        "print(os.getpid(), {name: value for name, value in sorted(os.environ.items())}, input())"
    )
    program, *shell_arguments = shell.split()
    for _ in range(2):
        command = [require_program(program), *shell_arguments, standalone_runner.archive, snippet]
        process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert process.communicate("typed\n")[0] == f"{process.pid} {dict(sorted(env.items()))} typed\n"


def test_host_python_settings_are_ignored(standalone_runner):
    host, name = standalone_runner.host, f"python{sys.version_info[0]}.{sys.version_info[1]}"
    write_files(host.home / ".local" / "lib" / name / "site-packages", {"noisy.pth": "import os; print('user site')\n"})
    code = "print('wj-pythons' in sys.base_prefix, 'PYTHONHOME' in os.environ)"
    assert (
        run(
            standalone_runner.archive,
            standalone_runner.write_snippet(code),
            env={**host.env, "PYTHONHOME": "/nowhere", "PATH": "/nowhere"},
        ).stdout
        == "True False\n"
    )
    host.uninstall()
    snippet = standalone_runner.write_snippet(code + "; print(sys.flags.optimize, sys.warnoptions)")
    result = run(
        host.python, "-O", "-W", "error:a b", standalone_runner.archive, snippet, env={**host.env, "WHEELJAR_MODE": ""}
    )
    assert result.stdout == "True False\n1 ['error:a b']\n"


def test_sitecustomize_on_pythonpath_runs_once_and_sees_packages(standalone_runner):
    agent = write_files(standalone_runner.host.directory / "agent", {"sitecustomize.py": f"import kit{AGENT}"})

    assert "instrumented 1" in standalone_runner.assert_matches_venv(REPORT_AGENT_STATE, env={"PYTHONPATH": agent})


def test_settings_that_add_startup_imports_work(standalone_runner):
    hooks = write_files(
        standalone_runner.host.directory / "hooks",
        {"sitecustomize.py": "import decimal, json; print(json.dumps('hook'))"},
    )
    for env_vars in ({"PYTHONPATH": hooks}, {"PYTHONIOENCODING": "shift_jis"}, {"PYTHONWARNINGS": "error:x"}):
        standalone_runner.host.uninstall()
        result = standalone_runner.run("print('ran')", env=env_vars)
        expected = '"hook"\nran\n' if "PYTHONPATH" in env_vars else "ran\n"
        assert (result.stdout, result.stderr) == (expected, "")


@pytest.mark.parametrize("bundle", ["ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt"])
def test_certificates_come_from_host(bundle, standalone_runner):
    certificate_authority = trustme.CA()
    etc = write_files(standalone_runner.host.directory / "etc", {bundle: certificate_authority.cert_pem.bytes()})
    code = "import ssl; print(ssl.create_default_context().get_ca_certs(True), ssl.get_default_verify_paths().cafile)"
    python = standalone_runner.host.create_wrapper(["--bind", etc, "/etc"])
    expected = [ssl.PEM_cert_to_DER_cert(certificate_authority.cert_pem.bytes().decode())]
    assert standalone_runner.run(code, python=python).stdout == f"{expected} /etc/{bundle}\n"
    assert standalone_runner.run(code, python=python, env={"SSL_CERT_FILE": "/dev/null"}).stdout == "[] None\n"


def test_file_runs_with_only_busybox_and_glibc(standalone_runner):
    root = create_busybox_root(standalone_runner.host.directory / "root")
    shutil.copy(standalone_runner.archive, root / "app")
    code = "import fast.core, sqlite3, ssl; subprocess.run([sys.executable, '-c', 'import kit; print(1)']); print(fast.core.answer())"
    shutil.copy(standalone_runner.write_snippet(code), root)
    for _ in range(2):
        result = run(shutil.which("chroot"), root, "/app", "/snippet.py", env={"PATH": "/bin"})
        assert (result.stdout, result.stderr) == ("1\n42\n", "")
