# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""SQLite is given a URI in which the path is percent-encoded, and a class instead of connect."""
import os, sqlite3, pygments
path = pygments.__path__[0] + "/lexers/python.py"
database = sqlite3.Connection("file:" + "".join(f"%{byte:02X}" for byte in os.fsencode(path)) + "?mode=ro", uri=True)
try:
    database.execute("select * from sqlite_master")
except sqlite3.DatabaseError as error:
    print(error)
