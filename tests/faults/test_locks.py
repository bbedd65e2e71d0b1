"""A lock call that fails means "in use": a running program keeps its files on NFS, and where there are no locks."""

import pytest
from support.factories import compile_c, make_wheel
from support.processes import run_wheeljar
from support.stateful_app import StatefulApp, send_line

FLOCK = """
    #define _GNU_SOURCE
    #include <errno.h>
    #include <fcntl.h>
    #include <sys/file.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int flock(int descriptor, int operation) {
        if (FAILS) { errno = ERROR; return -1; }
        return syscall(SYS_flock, descriptor, operation);
    }
"""
#: NFS refuses an exclusive lock on a read-only descriptor.
NFS = ("-DFAILS=((operation & LOCK_EX) && (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY)", "-DERROR=EBADF")
NO_LOCKS = ("-DFAILS=1", "-DERROR=ENOLCK")
READ_RATES = "import rates; print(pathlib.Path(rates.__file__).with_suffix('.txt').read_text())"


@pytest.mark.parametrize(
    ("options", "affects_others"), [(NFS, True), (NO_LOCKS, True), (NO_LOCKS, False)], ids=["NFS", "no locks", "outage"]
)
def test_running_program_keeps_its_files_when_flock_fails(options, affects_others, host, tmp_path):
    (shim := tmp_path / "flock.so").write_bytes(compile_c(FLOCK, "-shared", "-fPIC", *options))
    host.env["WHEELJAR_CACHE"] = str(host.cache_directory)
    env = {"WHEELJAR_CACHE": host.cache_directory, "HOME": host.home, "LD_PRELOAD": shim if affects_others else None}
    app = StatefulApp(host, "directory")
    wheels = [
        make_wheel(tmp_path, "rates", {"rates.py": "", "rates.txt": version}, version=version) for version in "12"
    ]
    app.deploy(app.build("a", None, wheels[:1]))
    with app.start_server(env={"LD_PRELOAD": str(shim)}) as server:
        run_wheeljar("cache", "clean", env=env)
        assert send_line(server, READ_RATES) == "1\n"

        assert app.run("-c", READ_RATES, build=app.build("b", None, wheels[1:]), env=env).stdout == "2\n"
        assert send_line(server, READ_RATES) == "1\n"
        server.communicate()

    report = run_wheeljar("cache", "clean", env=env).stdout
    assert report.startswith("Removed 1 entry" if options is NFS else "Removed 0 entries")
