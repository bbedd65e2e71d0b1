# /// script
# requires-python = ">=3.11"
# dependencies = ["meson", "ninja", "pybind11"]
# ///
"""A bundled script that finds a bundled program, and a wheel's headers, through children of its own."""
import os, pathlib, subprocess, tempfile
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    pathlib.Path("meson.build").write_text("project('a', 'c')\nexecutable('a', 'a.c', dependencies: dependency('pybind11', method: 'config-tool'))")
    pathlib.Path("a.c").write_text("#if __has_include(<pybind11/pybind11.h>)\nint main(void) { return 7; }\n#endif\n")
    subprocess.run(["meson", "setup", "build"], check=True, stdout=subprocess.DEVNULL)  # It names the random folder.
    subprocess.run(["ninja", "-C", "build"], check=True, stdout=2)
    print(subprocess.run(["build/a"]).returncode)
