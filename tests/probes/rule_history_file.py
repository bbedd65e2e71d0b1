# /// script
# requires-python = ">=3.11"
# dependencies = ["pygments"]
# ///
"""readline opens a module's source as its history. GNU readline loads it, and libedit rejects its format."""
import errno, pygments, readline
try:
    readline.read_history_file(pygments.__path__[0] + "/token.py")
except OSError as error:
    assert error.errno == errno.EINVAL, error
    print("rejected")
else:
    print(readline.get_current_history_length() > 100)
