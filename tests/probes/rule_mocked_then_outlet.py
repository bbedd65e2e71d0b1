# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""An outlet is reached while a test has the file functions mocked."""
import os, pygments
from unittest import mock
with mock.patch("os.stat", side_effect=AssertionError), mock.patch("os.open"), mock.patch("builtins.open") as fake:
    os.system(f"wc -c < '{pygments.__path__[0]}/token.py'")
    print(open is fake)
print(os.stat(pygments.__path__[0] + "/util.py").st_size, len(open(pygments.__file__).read()))
