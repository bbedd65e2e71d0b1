"""Modules, metadata and source are found in every way that they are in a virtual environment."""

import pytest
from support.factories import make_wheel

DISCOVERY_CASES = {
    "module attributes": """
        import kit.plugins.first, single, from_purelib, kit.latin
        for module in (kit, kit.plugins.first, single, from_purelib):
            spec = module.__spec__
            print(sorted(vars(module)), module.__package__, type(spec.loader).__name__, spec.has_location)
            print([os.path.relpath(path, sys.prefix) for path in (module.__file__, spec.cached, *vars(module).get('__path__', []))])
        print(ascii(kit.latin.TEXT), spec.loader.is_package(spec.name), spec.loader.get_source(spec.name))
    """,
    "missing modules": """
        for name in ('absent', 'kit.absent', 'single.below', 'kit.unparsable', 'Kit', 'kit.types'):
            try:
                importlib.import_module(name)
            except (ImportError, SyntaxError) as error:
                print(type(error).__name__, error.msg)
    """,
    "namespace packages": """
        import pkgutil, space.one, space.two, space.deep.a, space.deep.b, importlib.resources
        print(space.one.N, space.two.N, space.deep.a.N, space.deep.b.N, len(space.__path__), space.__file__)
        print([module.name for module in pkgutil.iter_modules(space.__path__)])
        print((importlib.resources.files('space') / 'two.txt').read_text())
    """,
    "namespace portion elsewhere": """
        pathlib.Path('portion/space').mkdir(parents=True, exist_ok=True)
        pathlib.Path('portion/space/three.py').write_text('N = 3')
        sys.path.append('portion')
        import space.three, space.two
        print(space.three.N, space.two.N)
    """,
    "pkgutil": """
        import kit.plugins, pkgutil, sysconfig
        print([(module.name, module.ispkg) for module in pkgutil.walk_packages(kit.plugins.__path__, 'kit.plugins.')])
        print([module[1:] for module in pkgutil.iter_modules(kit.__path__)])
        print([module.name for module in pkgutil.iter_modules([sysconfig.get_path('purelib')])])
    """,
    "metadata": """
        from importlib import metadata
        print(sorted((dist.name, dist.version) for dist in metadata.distributions() if dist.name != 'app'))
        print([point.load() for point in metadata.entry_points(group='kit.plugins')], metadata.version('Space_One'))
        print(metadata.packages_distributions().get('single'))
    """,
    "record": """
        from importlib import metadata
        files = [file for file in metadata.files('kit') if '.dist-info' not in str(file)]
        print(sorted((str(file), file.locate().is_file()) for file in files))
    """,
    "sysconfig": """
        import site, sysconfig
        print([os.path.relpath(sysconfig.get_path(name), sys.prefix) for name in ('purelib', 'platlib', 'scripts', 'data')])
        print(sysconfig.get_path('stdlib'), sysconfig.get_path('include'), sys.base_prefix, sys.exec_prefix == sys.prefix)
        print([os.path.relpath(path, sys.prefix) for path in site.getsitepackages()], site.ENABLE_USER_SITE)
        print([os.path.isfile(os.path.join(sysconfig.get_path('scripts'), name)) for name in ('kit', 'kit-shell', 'python3')])
    """,
    "vendored path": """
        import kit
        sys.path.append(os.path.join(kit.DIRECTORY, '_vendor'))
        import vendored
        print(vendored.WHERE)
    """,
    "reload and caches": """
        import kit.value
        kit.value.VALUE = 2
        importlib.invalidate_caches()
        sys.path_importer_cache.clear()
        print(importlib.reload(kit.value).VALUE, importlib.import_module('kit.plugins.first').NAME)
    """,
    "lazy loader and copies": """
        import copy, importlib.util, pickle
        spec = importlib.util.find_spec('kit.value')
        print(pickle.loads(pickle.dumps(spec)).loader.get_code(spec.name).co_names, copy.deepcopy(spec).name)
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        print(module.VALUE)
    """,
    "uncompiled tests": "import warnings; warnings.simplefilter('ignore'); from kit.tests import check; print(check.RESULT)",
    "traceback and source": """
        import inspect, traceback, warnings
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter('always')
            import kit.faulty
        print([(os.path.basename(warning.filename), warning.lineno) for warning in caught])
        try:
            kit.faulty.fail()
        except ValueError:
            print(traceback.format_exc().replace(sys.prefix, ''))
        print(inspect.getsource(kit.faulty.fail), kit.faulty.fail.__code__.co_filename == kit.faulty.__file__)
    """,
    "hook in front": """
        import tokenize
        from importlib.machinery import FileFinder, SourceFileLoader
        class Doubling(SourceFileLoader):
            def get_code(self, name):
                return compile(self.get_source(name).replace('= 1', '= 2'), self.path, 'exec')
        sys.path_hooks.insert(0, FileFinder.path_hook((Doubling, ['.py'])))
        sys.path_importer_cache.clear()
        import kit.value
        print(kit.value.VALUE)
    """,
    "hook in place of the standard one": """
        from importlib.machinery import FileFinder, SourceFileLoader
        sys.path_hooks[-1] = FileFinder.path_hook((SourceFileLoader, ['.py', '.pyi']))
        sys.path_importer_cache.clear()
        import kit.types
        print(kit.types.__annotations__)
    """,
    "new source suffix": """
        import importlib.machinery
        sys.dont_write_bytecode = True
        importlib.machinery.SOURCE_SUFFIXES.append('.pyi')
        sys.path_importer_cache.clear()
        import kit.types
        print(kit.types.__annotations__)
    """,
    "path with a slash at its end": """
        import kit
        sys.path.append(kit.DIRECTORY + '/_vendor/')
        import vendored
        print(vendored.__file__.partition('site-packages')[2])
    """,
    "patched standard loader": """
        from importlib.machinery import SourceFileLoader
        seen, get_code = [], SourceFileLoader.get_code
        SourceFileLoader.get_code = lambda self, name: seen.append(name) or get_code(self, name)
        import kit.value
        print(seen)
    """,
    "mocked file functions": """
        from unittest import mock
        with mock.patch('builtins.open', side_effect=AssertionError), mock.patch('os.stat', side_effect=AssertionError):
            with mock.patch('os.path.exists', return_value=False), mock.patch('os.mkdir', side_effect=AssertionError):
                import kit.plugins.first
        print(kit.plugins.first.NAME, open(kit.DIRECTORY + '/value.py').read())
    """,
    "tracing": """
        import kit.faulty
        seen = set()
        sys.settrace(lambda frame, event, argument: seen.add(frame.f_code.co_filename))
        import kit.value
        open(kit.DIRECTORY + '/data/words.txt', 'rb').close()
        sys.settrace(None)
        print([os.path.basename(name) for name in seen if not name.startswith(('<', sys.base_prefix))])
    """,
}


@pytest.mark.parametrize("case", DISCOVERY_CASES)
def test_discovery_matches_venv(case, runner):
    assert runner.assert_matches_venv(DISCOVERY_CASES[case])


def test_package_can_add_source_suffix(host, tmp_path):
    code = "import importlib.machinery\nimportlib.machinery.SOURCE_SUFFIXES.append('.lisp')\nfrom . import inner"

    assert host.assert_matches_venv(
        "import own", [make_wheel(tmp_path, "own", {"own/__init__.py": code, "own/inner.lisp": "print(1)"})]
    )


def test_extension_module_shadows_its_source(native_runner):
    assert native_runner.assert_matches_venv(
        "import fast.core; print(hasattr(fast.core, 'SLOW'), type(fast.core.__loader__))"
    )


def test_startup_files_run_in_program_and_children(native_runner):
    report = "import added_by_pth, sys; print([hasattr(sys, name) for name in ('hooked', 'started', 'customized')], flush=True)"

    output = native_runner.assert_matches_venv(f"{report}; subprocess.run([sys.executable, '-c', {report!r}])")

    assert output.count("[True, ") == 2


@pytest.mark.parametrize(("option", "expected"), [("-O", "unchecked A docstring.\n"), ("-OO", "unchecked None\n")])
def test_optimization_level_is_respected(option, expected, runner):
    assert (
        runner.assert_matches_venv("import kit.faulty; print(kit.faulty.check(), kit.faulty.__doc__)", option)
        == expected
    )
    assert "AssertionError" in runner.run("import kit.faulty; kit.faulty.check()", check=False).stderr


@pytest.mark.parametrize("directory", ["app", "lib/python3.0"])
def test_data_file_and_module_with_same_path_stay_distinct(directory, host, tmp_path):
    files = {f"{directory}/twin.py": "NAME = 'module'", f".data/data/{directory}/twin.py": "NAME = 'data file'"}
    code = f"""
        import importlib, sys, sysconfig
        for root in (sysconfig.get_path("purelib"), sys.prefix):
            sys.path.insert(0, root + "/{directory}")
            print(importlib.import_module("twin").NAME)
            del sys.modules["twin"]
    """

    assert host.assert_matches_venv(code, [make_wheel(tmp_path, "twins", files)]) == "module\ndata file\n"
