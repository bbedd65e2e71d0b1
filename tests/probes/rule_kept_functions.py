# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""The file functions are reached through their C modules, a subclass and pure-Python io."""
import _io, _pyio, posix, pygments
top = pygments.__path__[0]
class Raw(_io.FileIO):
    def __init__(self, name):
        super().__init__(file=f"{top}/{name}")
def size(name, stat=posix.stat):
    return stat(f"{top}/{name}").st_size
print(len(Raw("token.py").read()), size("util.py"), len(_pyio.open(f"{top}/style.py").read()))
print(len(_io.open_code(f"{top}/plugin.py").read()), posix.access(f"{top}/filter.py", 4, effective_ids=True))
