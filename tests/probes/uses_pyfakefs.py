# /// script
# requires-python = ">=3.11"
# dependencies = ["pyfakefs", "pytz", "idna"]
# ///
"""A fake file system: imports go on under it, and it can take in a real folder of package data."""
import os, pathlib
import pytz
from pyfakefs.fake_filesystem_unittest import Patcher
with Patcher() as patcher:
    import idna
    print(idna.encode("ü"), os.path.exists(idna.__file__))
    patcher.fs.add_real_directory(os.path.dirname(pytz.__file__))
    print(pytz.timezone("Europe/Paris"))
    patcher.fs.create_file("/fake/note", contents="text")
    print(open("/fake/note").read(), pathlib.Path("/fake/note").read_text(), os.listdir("/fake"))
