"""Startup optimizations change no result, and cache no private data."""

import pytest
from support.factories import make_script, make_wheel, write_files
from support.hosts import UNPACKED
from support.pythons import VERSION_UNDER_TEST

requires_code_cache = pytest.mark.skipif(VERSION_UNDER_TEST.endswith("t"), reason="a free-threaded Python keeps none")
PATTERNS = r"""
    import re, warnings
    ALL = [
        re.compile(r"(?P<year>\d{4})-(\d\d)(?P<rest>.*)"),
        re.compile(r"(?i)straße|[^\W\d]+", re.MULTILINE | re.VERBOSE),
        re.compile(rb"[\x00-\x7f]+?(?=!)"),
        re.compile(r"(a)|b(?(1)c|d)"),
    ]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        re.compile("[[a]")
    try:
        re.compile("(")
    except re.error as error:
        print(error, error.__context__, [(warning.filename == __file__, warning.lineno) for warning in caught])
    print(re.compile("same") is re.compile("same"), re.compile(ALL[0]) is ALL[0])

    def redact(secret):
        return re.compile(re.escape(secret))
"""


@requires_code_cache
def test_cached_patterns_match_venv_and_hold_no_secret(host, tmp_path):
    wheel = make_wheel(tmp_path, "patterned", {"patterned.py": PATTERNS})
    write_files(
        host.directory / "source",
        {"settings.py": "import patterned; FILTER = patterned.redact('hunter' + str(2) + '!')"},
    )
    code = r"""
        import pickle, re, settings, patterned
        for pattern in patterned.ALL:
            text = "2020-12 STRASSE bd!" if isinstance(pattern.pattern, str) else b"ab!"
            match = pattern.search(text)
            print(pattern, pattern.flags, pattern.groups, pattern.groupindex, match, match.lastgroup, match.groups())
        kept = list(patterned.ALL)
        re.purge()
        print(pickle.loads(pickle.dumps(kept)) == kept, type(re._cache), type(getattr(re, '_compiler', re)))
    """

    assert host.assert_matches_venv(code, [wheel])
    cache = (host.prefix / ".wheeljar" / "kept").read_bytes()
    assert cache.count(b"<year>") == 1
    assert b"hunter2" not in cache


GENERATED = r"""
    import dataclasses, typing, warnings

    @dataclasses.dataclass(frozen=True, order=True)
    class Point:
        across: "int"
        tags: "list[str] | None" = dataclasses.field(default_factory=list, hash=False)

    @dataclasses.dataclass(frozen=True, order=True)
    class Twin:
        across: "int"
        tags: "list[str] | None" = dataclasses.field(default_factory=tuple, hash=False)

    print(typing.get_type_hints(Point), Point.__init__.__code__ is Twin.__init__.__code__)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for text in (r"'\d'", "1 is 1", "None[0]", "not valid Python"):
            try:
                typing.ForwardRef(text).__forward_code__
            except SyntaxError as error:
                print(error)
    print([str(warning.message) for warning in caught])
    secret = "hunter" + str(2)
    Row = dataclasses.make_dataclass("Row", [secret])
    dataclasses.dataclass(type("Other", (), {"__annotations__": {secret: int}}))
    typing.ForwardRef(f"Literal[{secret!r}]").__forward_code__
"""


@requires_code_cache
def test_cached_generated_code_matches_venv_and_holds_no_data(host, tmp_path):
    code = """
        import dataclasses, inspect, sys, typing, shapes
        print(shapes.Point(1), shapes.Twin(2), shapes.Point(1) < shapes.Point(2), inspect.signature(shapes.Point))
        print(shapes.Row(3), shapes.Point.__init__.__code__.co_filename, hash(shapes.Point(1)))
        print([name for module in (dataclasses, typing) for name in ("exec", "compile") if hasattr(module, name)])
    """

    assert host.assert_matches_venv(code, [make_wheel(tmp_path, "shapes", {"shapes.py": GENERATED})])
    host.run(host.directory / "app.pyz")
    cache = (host.prefix / ".wheeljar" / "kept").read_bytes()
    assert b"across" in cache
    assert b"hunter2" not in cache
    host.run(host.directory / "app.pyz")
    assert (host.prefix / ".wheeljar" / "kept").read_bytes() == cache


@pytest.mark.skipif(VERSION_UNDER_TEST == "3.10", reason="there a bare raise restores the whole traceback")
def test_generated_code_error_has_no_launcher_frame(host, tmp_path):
    module = """
        import dataclasses, traceback, typing
        try:
            typing.ForwardRef("two words").__forward_code__
        except SyntaxError as error:
            print([frame.name for frame in traceback.extract_tb(error.__context__.__traceback__)])
        try:
            @dataclasses.dataclass
            class Odd:
                __annotations__ = {"a-b": int}
        except (SyntaxError, TypeError):
            traceback.print_exc()
    """

    assert host.assert_matches_venv("import faulty", [make_wheel(tmp_path, "faulty", {"faulty.py": module})])


@requires_code_cache
def test_standard_library_patterns_are_precompiled(host, tmp_path):
    wheel = make_wheel(tmp_path, "uses", {"uses.py": "import fractions, json, re\nOWN = re.compile('its own')"})

    assert host.assert_matches_venv(
        "import uses; print(uses.fractions.Fraction('3/4'), uses.json.loads('[1e3]'))", [wheel]
    )
    cache = (host.prefix / ".wheeljar" / "kept").read_bytes()
    assert b"its own" in cache
    assert b"(?P<denom>" not in cache


def make_script_with_released_wheel(host, tmp_path, module, code):
    """Write a script that gets ``module`` through find-links. A wheel given by path is a snapshot: not precompiled."""
    make_wheel(tmp_path / "wheels", "released", {"released.py": module})
    settings = f"[tool.uv]\nfind-links = [{str(tmp_path / 'wheels')!r}]"
    return make_script(host.directory / "source" / "probe.py", code, ["released"], settings)


PREDICTABLE = r"""
    import dataclasses, re, typing
    from dataclasses import KW_ONLY, InitVar, dataclass, field

    YEAR = r"(?P<year>\d{4})"
    DATE = re.compile(f"{YEAR}-" + r"(\d\d)", re.ASCII | re.I)

    @dataclass(frozen=True, order=True)
    class Point:
        across: int
        tags: list = field(default_factory=list, hash=False)
        limit: typing.ClassVar[int] = 3
        LABEL = re.compile(rb"label+", flags=re.M)

    @dataclasses.dataclass(frozen=True, slots=True)
    class Spot(Point):
        _: KW_ONLY
        scale: InitVar[int] = 2
        down: int = 0

        def __post_init__(self, scale):
            print("scaled by", scale)

    UNFORESEEN = re.compile(str("unforeseen"))
"""


@requires_code_cache
def test_wheel_patterns_and_dataclasses_are_precompiled(host, tmp_path):
    code = """
        import inspect
        from released import *
        print(DATE, DATE.match("2020-12").groupdict(), Point.LABEL, Point(1) < Point(2), inspect.signature(Spot))
        print(Spot(1, down=2, scale=5), hash(Point(3)), Spot(1) == Spot(1))
    """

    assert host.assert_script_matches_venv(make_script_with_released_wheel(host, tmp_path, PREDICTABLE, code))
    cache = (host.prefix / ".wheeljar" / "kept").read_bytes()
    assert [word for word in (b"unforeseen", b"<year>", b"label+", b"across") if word in cache] == [b"unforeseen"]


MISLEADING = r"""
    import dataclasses, os, re, warnings

    WORD = "old"
    globals()["WORD"] = "new"
    CHANGED = re.compile(WORD + "+")
    RAN = re.compile(str(os.mkdir(os.environ.get("MARKER", {marker!r}))))
    if False:
        PRINTS = re.compile("a", re.DEBUG)
        BROKEN = re.compile("(")
        {doubling}
        HUGE = re.compile(WORD)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        re.compile("[[a]")
    if False:
        WARNS = re.compile("[[a]")

    def dataclass(cls):
        return dataclasses.dataclass(cls, kw_only=True, repr=False)

    @dataclass
    class Odd:
        value: int = 1
"""


def test_precompilation_runs_no_wheel_code_and_tolerates_misprediction(host, tmp_path):
    module = MISLEADING.format(marker=str(tmp_path / "ran"), doubling="WORD = WORD + WORD; " * 60)
    code = """
        import inspect, os, tempfile
        os.environ["MARKER"] = tempfile.mkdtemp() + "/ran"
        from released import *
        print(CHANGED.findall("old neww"), len(caught), inspect.signature(Odd), "__repr__" in vars(Odd))
    """

    output = host.assert_script_matches_venv(make_script_with_released_wheel(host, tmp_path, module, code))

    assert output == "['neww'] 1 (*, value: int = 1) -> None False\n"
    assert not (tmp_path / "ran").exists()


SECRET_USES = r"""
    import dataclasses, os, re, typing

    secret = os.environ["SECRET"]
    re.compile("public+")
    re.compile(r"\s*".join(secret))
    re.compile("".join(f"[{letter}]" for letter in secret).encode())
    re.compile(secret[:4])  # Part of a constant: "sesame street"
    TITLE = "sesame street"
    exec(f"re.compile({secret + '!'!r})")
    typing.ForwardRef(secret).__forward_code__
    typing.ForwardRef(f"Literal[{len(secret) * 1234567}]").__forward_code__

    @dataclasses.dataclass
    class Row:
        __annotations__ = {secret: int}

    @dataclasses.dataclass
    class Derived(dataclasses.make_dataclass("Base", [secret])):
        other: int
"""


@requires_code_cache
def test_cache_holds_only_constants_of_packed_code(host, tmp_path):
    archive = host.build_script(
        "import uses, added, edited", [make_wheel(tmp_path, "uses", {"uses.py": SECRET_USES, "edited.py": ""})]
    )
    env_vars = {**UNPACKED, "SECRET": "sesame"}
    host.run(archive, env=env_vars, check=False)
    write_files(
        host.site_packages, {f"{name}.py": f"import re; re.compile('{name} password')" for name in ("added", "edited")}
    )

    host.run(archive, env=env_vars)

    cache = (host.prefix / ".wheeljar" / "kept").read_bytes()
    leaks = [b"sesa", rb"s\s*e", b"[s][e]", b"7407402", b"password"]
    assert [text for text in [b"public+", *leaks] if text in cache] == [b"public+"]


@requires_code_cache
def test_pattern_cache_stays_bounded(host, tmp_path):
    choices = [f"lambda: re.compile('choice{number}')" for number in range(45)]
    module = f"import os, re\nre.compile('steady')\n[{', '.join(choices)}][int(os.environ['START'])]()"
    archive = host.build_script("import varies", [make_wheel(tmp_path, "varies", {"varies.py": module})])
    counts = []
    for start_index in range(len(choices)):
        host.run(archive, env={"START": start_index})
        cache = (host.prefix / ".wheeljar" / "kept").read_bytes()
        counts.append(cache.count(b"starts"))

    assert max(counts) == 40
    assert counts[-1] == 5
    assert cache.count(b"steady") == 1


def make_plugins_wheel(directory, word, version="1.0"):
    """Write a wheel of plugins that no module imports by name, so their bytecode is compressed."""
    files = {f"plugins/p{number}.py": f"TEXT = '{word}{number} {'padding' * 5000}'" for number in range(20)}
    return make_wheel(directory, "plugins", {"plugins/__init__.py": "", **files}, version=version)


LOAD_PLUGINS = "print(*(__import__(f'plugins.p{number}', fromlist=['TEXT']).TEXT.split()[0] for number in range(20)))"


def format_plugin_names(word):
    return " ".join(f"{word}{number}" for number in range(20)) + "\n"


@requires_code_cache
@pytest.mark.parametrize("corrupt", [lambda data: b"", lambda data: data[:1000], lambda data: data.upper()])
def test_bytecode_cache_is_written_once_and_tolerates_corruption(corrupt, host, tmp_path):
    archive = host.build_script(LOAD_PLUGINS, [make_plugins_wheel(tmp_path, "old")])
    host.run(archive, env=UNPACKED)
    host.run(archive)
    copy = host.prefix / ".wheeljar" / "inflated"
    original = copy.read_bytes()
    assert host.run(archive).stdout == format_plugin_names("old")
    assert (copy.read_bytes(), original.count(b"old19")) == (original, 1)

    copy.write_bytes(corrupt(original))

    assert host.run(archive).stdout == format_plugin_names("old")
    repaired = copy.read_bytes()
    assert host.run(archive).stdout == format_plugin_names("old")
    assert (copy.read_bytes(), repaired.count(b"old19")) == (repaired, 1)


@requires_code_cache
def test_wheel_upgrade_invalidates_bytecode_cache(host, tmp_path):
    for word, version in [("old", "1.0"), ("new", "2.0"), ("old", "1.0")]:
        archive = host.build_script(LOAD_PLUGINS, [make_plugins_wheel(tmp_path, word, version)])
        assert [host.run(archive, env=UNPACKED).stdout for _ in range(2)] == [format_plugin_names(word)] * 2


@requires_code_cache
def test_concurrent_starts_write_bytecode_cache_once(host, tmp_path):
    archive = host.build_script(
        f"import plugins; print(flush=True); input(); {LOAD_PLUGINS}", [make_plugins_wheel(tmp_path, "old")]
    )
    host.run(archive, env=UNPACKED, input="\n")
    (copy := host.prefix / ".wheeljar" / "inflated").unlink(missing_ok=True)
    programs = [host.start(archive) for _ in range(3)]
    for program in programs:
        program.stdout.readline()

    assert [program.communicate("\n")[0] for program in programs] == [format_plugin_names("old")] * 3
    assert copy.read_bytes().count(b"old19") == 1


@requires_code_cache
def test_bytecode_cache_does_not_grow_after_exit_during_import(host, tmp_path):
    ending = make_wheel(tmp_path, "ending", {"ending.py": f"import os\n{LOAD_PLUGINS}\nos._exit(0)"})
    archive = host.build_script("import ending", [make_plugins_wheel(tmp_path, "old"), ending])

    for _ in range(5):
        host.run(archive, env=UNPACKED)

    assert (host.prefix / ".wheeljar" / "inflated").read_bytes().count(b"old0") == 1


def test_standard_library_module_specs_match_venv(runner):
    assert runner.assert_matches_venv("""
        import importlib.machinery, inspect, pickle, pkgutil, colorsys, xml.dom.minidom
        for module in (colorsys, xml.dom, xml.dom.minidom):
            spec, loader = module.__spec__, pickle.loads(pickle.dumps(module.__loader__))
            print(spec.origin, spec.cached, spec.submodule_search_locations, type(spec.loader).__name__)
            print(isinstance(spec.loader, importlib.machinery.SourceFileLoader), len(loader.get_source(spec.name)))
        print([found.name for found in pkgutil.iter_modules(xml.dom.__path__)], inspect.getfile(colorsys.rgb_to_hsv))
    """)


def test_new_path_hook_sees_standard_library_packages(runner):
    code = """
        def hook(path):
            print(os.path.basename(path))
            raise ImportError
        import wsgiref
        sys.path_hooks.insert(0, hook)
        import wsgiref.headers
    """

    assert runner.assert_matches_venv(code) == "wsgiref\n"


def test_loaders_behave_like_standard_loader(runner):
    assert runner.assert_matches_venv("""
        import copy, importlib.machinery, importlib.util, colorsys, kit.value
        for module in (colorsys, kit.value):
            loader = module.__loader__
            print(copy.copy(loader) == loader, module.__spec__ == importlib.util.spec_from_file_location(module.__name__, module.__file__))
            class Mine(type(loader)):
                pass
            class Plain(importlib.machinery.SourceFileLoader):
                pass
            print(type(copy.copy(Mine(loader.name, loader.path))).__name__, len({loader, copy.copy(loader)}))
            loader.__class__ = Plain
    """)


def test_patched_loader_sees_every_module_read(runner):
    assert runner.assert_matches_venv("""
        from importlib.machinery import SourceFileLoader
        read, seen = SourceFileLoader.get_data, set()
        SourceFileLoader.get_data = lambda self, path: seen.add(self.name) or read(self, path)
        import colorsys, kit.value
        print(sorted(seen))
    """)


def test_imports_work_with_mocked_os_sep(runner):
    assert runner.assert_matches_venv(r"""
        from unittest import mock
        with mock.patch("os.sep", "\\"):
            import colorsys, wsgiref.util, kit.plugins.first
        print(colorsys.__file__, kit.plugins.first.__file__.partition("site-packages")[2])
    """)


@pytest.mark.parametrize("exception", ["TimeoutError", "KeyError", "OSError"])
def test_signal_handler_exception_is_never_swallowed(exception, host, tmp_path):
    wheel = make_wheel(tmp_path, "rules", {"slow.py": "import re\nre.compile('(?i)' + '[\\u0100-\\uffff]' * 300)"})
    code = f"""
        import re, signal
        def expired(*_):
            raise {exception}
        signal.signal(signal.SIGALRM, expired)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            import slow
            print("carried on")
        except {exception}:
            print("timed out")
    """

    assert host.assert_matches_venv(code, [wheel]) == "timed out\n"
