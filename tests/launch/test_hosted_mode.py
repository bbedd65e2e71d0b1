"""Hosted mode: the archive is on another program's path."""

import os
import zipfile

import pytest
from support.factories import NATIVE_TAG, compile_c, make_script, make_wheel, write_files
from support.hosts import Host
from support.processes import build_archive, run
from support.pythons import find_python

SHOP = """
import pathlib, helper
WORD = pathlib.Path(__file__).with_name("word.txt").read_text()
def square(number):
    return number * number, helper.NAME
"""
POOL = """
import multiprocessing, sys, shop
def double(number):
    return 2 * number
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(double, [2]), pool.apply(shop.square, [3]), sys.argv == [__file__, "x"])
"""
EXTENSION = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native", "from C", -1};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&definition); }
"""


@pytest.fixture(scope="module")
def archives(bare_python, tmp_path_factory):
    builder = Host(bare_python, tmp_path_factory.mktemp("hosted"))
    wheels = builder.directory / "wheels"
    files = {
        "shop/__init__.py": SHOP,
        "shop/word.txt": "sold",
        "shop/__main__.py": POOL.replace("double, [2]", "abs, [-4]"),  # No worker imports a package's __main__.
        "pool.py": POOL,
        "helper.py": "NAME = 'packed'",
        "space/one.py": "",
        "slow.py": "import time; time.sleep(0.1); state = 0\ndef bump():\n    global state; state += 1",
        "early.py": "def hook():\n    global hooked; hooked = True",
        "early.pth": "import early; early.hook()",
        "broken.py": "import absent",
    }
    dependencies = [
        make_wheel(wheels, "shop", files, entry_points="[shop.plugins]\nsquare = shop:square"),
        make_wheel(wheels, "server", {"server.py": "NAME = 'provided'"}),
        make_wheel(wheels, "supplied", {"supplied.py": "NAME = 'packed'"}),
    ]
    source = "import server\nif __name__ == '__main__':\n    print(server.NAME)"
    first = builder.build_script(source, dependencies, "--provided", "server", "--exclude", "supplied")
    other = make_wheel(wheels, "other", {"other.py": "", "helper.py": "NAME = 'second'", "space/two.py": ""})
    return first, builder.build(make_script(builder.directory / "second.py", "", [other]), name="second.pyz")


@pytest.fixture
def run_hosted(host, archives):
    def run_hosted(*arguments, path=archives[:1], **options):
        return host.run(*arguments, env={"PYTHONPATH": os.pathsep.join(map(str, path))}, **options)

    return run_hosted


def test_import_attaches_archive_without_changing_host(run_hosted):
    code = """if True:
        import gc, os, sys
        state = lambda: (sys.prefix, sys.executable, gc.get_threshold(), gc.isenabled(), dict(os.environ))
        before, path = state(), list(sys.path)
        import shop, importlib.metadata as metadata
        print(shop.WORD, shop.__spec__.origin == shop.__file__, state() == before)
        print([entry for entry in sys.path if entry in path] == path)
        print(metadata.version("shop"), [plugin.load()(2) for plugin in metadata.entry_points(group="shop.plugins")])
    """
    for _ in ("empty cache", "warm cache"):
        assert run_hosted("-c", code).stdout == "sold True True\nTrue\n1.0 [(4, 'packed')]\n"


def test_host_may_have_path_object_on_sys_path(run_hosted):
    code = "import pathlib, sys, sysconfig; sys.path.append(pathlib.Path(sysconfig.get_path('purelib')))"
    assert run_hosted("-c", code + "; import shop; print(shop.square(3))").stdout == "(9, 'packed')\n"


def test_launcher_import_attaches_archive(run_hosted):
    code = "import _wheeljar, importlib.metadata as m, importlib.util as u; print(m.version('shop'))"
    assert run_hosted("-c", code + "; print(u.find_spec('shop').origin[-16:])").stdout == "1.0\nshop/__init__.py\n"


@pytest.mark.parametrize("module", ["shop", "pool"])
def test_module_runs_as_main_with_spawned_workers(run_hosted, module):
    assert run_hosted("-m", module, "x").stdout == "4 (9, 'packed') True\n"


def test_provided_and_excluded_wheels_come_from_host(host, run_hosted, archives):
    host_modules = write_files(
        host.directory / "own", dict.fromkeys(["server.py", "supplied.py", "helper.py"], "NAME = 'host'")
    )
    code = "import app, server, supplied, helper; print(server.NAME, supplied.NAME, helper.NAME)"
    assert run_hosted("-c", code, path=[archives[0], host_modules]).stdout == "host host packed\n"
    assert run_hosted("-c", code, path=[host_modules, archives[0]]).stdout == "host host host\n"
    assert host.run(archives[0]).stdout == "provided\n"


@pytest.mark.parametrize("first_import", ["other", "shop", "space.two"])
def test_two_archives_keep_order_and_share_namespace(run_hosted, archives, first_import):
    code = f"import {first_import}, helper, space.one, space.two, other, shop; print(helper.NAME)"
    assert run_hosted("-c", code, path=archives).stdout == "packed\n"


def test_duplicate_archive_on_path_is_ignored(host, run_hosted, archives):
    copy = host.directory / "copy.zip"
    copy.write_bytes(archives[0].read_bytes())
    code = (
        "import shop, space.one, importlib.metadata as m; print(shop.WORD, len(m.entry_points(group='shop.plugins')))"
    )
    assert run_hosted("-c", code, path=[archives[0], copy]).stdout == "sold 1\n"


def test_relative_path_entry_survives_chdir(host, archives):
    code = "import os, sys; sys.path.insert(0, 'app.pyz'); import helper; os.chdir('/'); import shop; print(shop.WORD)"
    assert host.run("-c", code, cwd=archives[0].parent).stdout == "sold\n"


def test_unzipped_archive_is_hosted(host, archives):
    with zipfile.ZipFile(archives[0]) as archive:
        archive.extractall(host.work_directory)
    assert host.run("-c", "import shop; print(shop.WORD)").stdout == "sold\n"


def test_concurrent_imports_get_one_complete_module(run_hosted):
    code = """if True:
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(6) as pool:
            modules = list(pool.map(__import__, ["slow", "shop"] * 3))
        modules[0].bump()
        print([module.state for module in modules[::2]], [module.WORD for module in modules[1::2]])
    """
    assert run_hosted("-c", code).stdout == "[1, 1, 1] ['sold', 'sold', 'sold']\n"


def test_startup_file_may_import_attaching_module(run_hosted):
    result = run_hosted("-c", "import early; print(early.hooked)")
    assert (result.stdout, result.stderr) == ("True\n", "")


def test_failed_import_raises_original_error_and_leaves_no_module(run_hosted):
    code = "import sys\ntry: import broken\nexcept ImportError as error: print(error.name, 'broken' in sys.modules)"
    assert run_hosted("-c", code).stdout == "absent False\n"


def test_extension_module_can_be_first_import(host, run_hosted):
    headers = run(host.python, "-c", "import sysconfig; print(end=sysconfig.get_path('include'))").stdout
    binary = compile_c(EXTENSION, "-shared", "-fPIC", f"-I{headers}")
    archive = host.build_script("", [make_wheel(host.directory, "native", {"native.so": binary}, tag=NATIVE_TAG)])
    assert run_hosted("-c", "import native; print(native.__doc__)", path=[archive]).stdout == "from C\n"


RELOADING_HOST = """
    import importlib, pkgutil, sys
    archive_path = sys.argv[1]
    sys.path.insert(0, archive_path)
    names = [module.name for module in pkgutil.iter_modules([archive_path])]
    for name in sorted(names, reverse=sys.argv[2] == "reversed") * 2:
        importlib.reload(importlib.import_module(name))
    import host_package, sums
    print(sums.get_total(), sum("wheeljar" in repr(finder) for finder in sys.meta_path))
"""
JOB = {"__main__.py": "print('application started')", "sums.py": "def get_total(): return 45"}


@pytest.mark.parametrize("order", ["sorted", "reversed"])
def test_host_reload_of_every_module_does_not_start_application(order, host):
    archive = host.build(write_files(host.directory / "job", JOB), name="job.zip")
    write_files(host.work_directory, {"driver.py": RELOADING_HOST, "host_package.py": ""})

    assert host.run("driver.py", archive, order).stdout == "45 2\n"
    assert host.run(archive).stdout == "application started\n"


def test_host_import_of_main_does_not_start_application(host):
    archive = host.build(write_files(host.directory / "job", JOB), name="job.zip")
    code = f"""if True:
        import importlib.util, sys, zipimport
        sys.path.insert(0, {str(archive)!r})
        spec = zipimport.zipimporter(sys.path[0]).find_spec("__main__")
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
        import sums
        print(sums.get_total())
    """

    assert host.run("-c", code).stdout == "45\n"


@pytest.mark.parametrize("build_versions", [["3.12"], ["3.15"], ["3.12", "3.15"]])
def test_hosted_module_with_newer_stdlib_name_follows_running_python(build_versions, host):
    source = write_files(
        host.directory / "job", {"compression.py": "def handle(): print('packed')", "main.py": "print(1)"}
    )
    options = [word for version in build_versions for word in ("--python", find_python(version))]
    build_archive(source, archive := host.directory / "job.zip", *options)
    env_vars = {"PYTHONPATH": archive}

    old_code, new_code = "import compression; compression.handle()", "import compression.zlib as z; print(z.MAX_WBITS)"
    assert host.run("-c", old_code, python=find_python("3.12"), env=env_vars).stdout == "packed\n"
    assert host.run("-c", new_code, python=find_python("3.15"), env=env_vars).stdout == "15\n"
    assert host.run(archive, python=find_python("3.15")).stdout == "1\n"
