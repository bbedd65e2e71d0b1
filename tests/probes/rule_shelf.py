# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""A dbm file is made in a package's folder that nothing has touched."""
import shelve, pygments
with shelve.open(pygments.__path__[0] + "/styles/shelf") as shelf:
    shelf["key"] = 7
    print(dict(shelf))
