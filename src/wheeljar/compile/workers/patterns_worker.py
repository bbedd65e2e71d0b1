"""Run by the target's Python: reads the source of the regex cache module, and writes its table for ``_MODULES``."""

import marshal
import sys

#: Common modules that compile regular expressions as they are imported.
_MODULES = (
    *("argparse", "configparser", "dataclasses", "difflib", "email.header", "email.message", "email.parser"),
    *("email.policy", "fractions", "gettext", "glob", "html.parser", "http.client", "http.cookiejar", "http.cookies"),
    *("importlib.metadata", "json", "locale", "logging.config", "platform", "pprint", "pydoc", "shlex", "string"),
    *("textwrap", "tokenize", "tomllib", "unittest", "urllib.request", "zipfile"),
)

if __name__ == "__main__":
    launcher_module: dict[str, type] = {}
    exec(sys.stdin.buffer.read(), launcher_module)
    regex_table: dict[object, bytes] = {}
    __import__("re")
    launcher_module["RegexCache"](regex_table, lambda pattern: True).begin_import()
    for name in _MODULES:
        try:
            __import__(name)
        except ImportError:  # This Python version or build lacks it.
            continue
    sys.stdout.buffer.write(marshal.dumps(regex_table, 2))
