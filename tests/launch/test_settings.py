"""``env`` and ``python-args``, as far as they depend on how each Python starts."""

from support.factories import make_wheel

PROGRAM = """
    import multiprocessing, os, sys
    def flags():
        return sys.flags.utf8_mode, sys.flags.optimize, hash("text"), os.environ["PLAIN"], sys.warnoptions
    if __name__ == "__main__":
        import escapes
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(flags(), pool.apply(flags) == flags(), sys.argv[1:], input())
"""
SETTINGS = """
    python-args = ["-X", "utf8", "-O", "-W", "error::SyntaxWarning"]
    env = { PYTHONHASHSEED = "7", PLAIN = "own" }
    bytecode = false
"""


def test_settings_match_command_line_options(host, tmp_path):
    wheel = make_wheel(tmp_path, "escapes", {"escapes.py": r"PATTERN = '\d' is 1"})
    archive = host.build_script(PROGRAM, [wheel], settings=SETTINGS)
    reference_venv, script = host.create_reference_venv(archive), host.directory / "source" / "app.py"
    reference_venv.run("-O", "-c", "import escapes")  # As an installer compiles it.
    warning_options, env_vars = ["-W", "error::SyntaxWarning"], {"PYTHONHASHSEED": "7", "PLAIN": "own"}

    for command_line_options, merged_options, env_overrides in [
        ([], ["-X", "utf8", "-O", *warning_options], {}),
        (
            ["-uOXutf8=0", "-Wignore", "--"],
            ["-O", "-X", "utf8=0", *warning_options, "-Wignore"],
            {"PYTHONHASHSEED": "8", "PLAIN": ""},
        ),
    ]:
        expected = reference_venv.run(*merged_options, script, "-x", env=env_vars | env_overrides, input="typed")
        actual = host.run(*command_line_options, archive, "-x", env=env_overrides, input="typed")
        assert (actual.stdout, actual.stderr) == (expected.stdout, "")
