"""The shell stub that precedes the zip. It finds or unpacks the bundled Python, then runs the archive with it."""

import hashlib
import posixpath
import re
import shlex
from pathlib import Path

from wheeljar.boot import PACKAGE
from wheeljar.boot.archive.archive import Archive, ZipArchive
from wheeljar.boot.installation.pythons import TEMP_PREFIX
from wheeljar.boot.installation.registry import SYSTEM_ROOT
from wheeljar.boot.startup import standalone
from wheeljar.boot.startup.bootstrap_python import EXIT_CORRUPT_ARCHIVE, EXIT_UNUSABLE_DIRECTORY
from wheeljar.boot.startup.interpreter import DEFERRED_PYTHONPATH_VARIABLE
from wheeljar.boot.system.cache import PYTHONS_DIRECTORY
from wheeljar.boot.venv import layout
from wheeljar.boot.venv.install_root import UNPACKED_MARKER, UNSYNCED_PREFIX

#: The script contains offsets into the zip, so the zip is written first, leaving this many bytes for the script.
STUB_BYTES = 8192
#: Bytes that the script checks at every start: the end of the zip's directory.
_CHECKED_TAIL_BYTES = 1024
_BOOTSTRAP_CODE = (
    'import sys; sys.path.append(sys.argv[1]); __file__ = sys.argv[1] + "/__main__.py"; '
    f"import {PACKAGE}.startup.bootstrap_python as bootstrap; bootstrap.install_bundled_python(*sys.argv[1:])"
)
#: Without /proc, glibc cannot expand $ORIGIN, by which the interpreter finds its libraries.
_SET_ORIGIN = '\n[ -e /proc/self/exe ] || export LD_ORIGIN_PATH="${1%/*}"'
#: A file that seems corrupt may only have been replaced while the script was reading it.
_MAX_ATTEMPTS = 8
# If the zip is corrupt, Python treats the file as source code, and its syntax error shows the second line. The
# functions run in a subshell, so that their variables do not reach the program. They print their result after the
# marker <wheeljar>, which separates it from any tool's error output.
_STUB_TEMPLATE = r"""#!@shell@
: This wheeljar file is cut short or damaged. Copy or build it again.
# A Python program, made by wheeljar. Its Python and its wheels are in the zip that follows this script.
# shellcheck disable=SC3067 # Every shell has test -O.
set +aefu

exit_with() { printf '<wheeljar>%s' "$2"; exit "$1"; }
exit_corrupt() { exit_with @corrupt@ "$self is cut short or damaged. Copy or build it again."; }
check_file() { [ "$(tail -c @checked_end@ -- "$self" | @sha1@)" = '@end_hash@  -' ] || exit_corrupt; }
copy() { { dd bs="$1" skip=1 count=0 && dd bs="$2" count=1 of="$temp/$3"; } <"$self"; }

# Extract the bootstrap Python, which unpacks the full one.
unpack_python() {
    mkdir -p -- @directories@ && : >"$temp"/@landmark@ && : >"$temp"/@program@ || return @unusable@
    chmod 700 "$temp"/@program@ && [ -x "$temp"/@program@ ] || return @unusable@
    @copies@ || return @unusable@
    [ "$(cat -- @files@ | @sha1@)" = '@bootstrap_hash@  -' ] || return @corrupt@
    text=$(LD_ORIGIN_PATH=$temp/bin "$temp"/@program@ -I -S -X utf8 -c '@bootstrap_code@' "$self" "$python" 2>&1)
}

is_ready() {
    cd -- "$python" && [ -e @unpacked@ ] && [ -x @program@ ] || return
    case $listing in *" @program_size@ "*) ;; *) return 1 ;; esac
    for file in @startup_files@; do
        [ -s "$file" ] || return
    done
    # Files written before this boot may be unsynced.
    for file in @unsynced@*; do
        case $file in *-"${boot%%-*}"* | *\*) ;; *) [ ! -w . ] || return ;; esac
    done
}

# Exit with the Python in $1, if $1 is private and allows execution.
try_directory() {
    [ -d "$1/@pythons@" ] || { mkdir -p -- "$1" && mkdir -m 711 -- "$1/@pythons@"; }
    cd -P -- "$1" && [ -O . ] && [ ! -h @pythons@ ] && [ -O @pythons@ ] || return
    python=${PWD%/}/@pythons@/@name@
    listing=$(ls -ldn . @pythons@ @pythons@/@name@/@program@)
    case $listing in d????-??-*"$newline"d????-??-*) ;; *) return ;; esac
    parent=$PWD
    is_ready && exit_with 0 "$python"
    temp=$(mktemp -d "$parent/@pythons@/@temp_prefix@XXXXXX") || return
    unpack_python
    status=$?
    rm -rf -- "$temp"
    [ "$status" = 0 ] && exit_with 0 "$python"
    check_file
    case $status:$text in
        @corrupt@:*) exit_corrupt ;;
        @unusable@:* | *UnicodeEncodeError*) ;;
        *:wheeljar:*) exit_with 1 "${text#wheeljar: }" ;;
        *) exit_with 1 "$self needs @platform@. Its Python does not start here (${text##*"$newline"}). $rebuild" ;;
    esac
}

# In a shared directory, use a per-user subdirectory, unless others could replace it.
is_trusted_parent() {
    # shellcheck disable=SC2046 # Split into mode, link count and owner.
    set -- $(ls -ldnL -- "$1")
    case $3:$1 in 0:* | *[tT]*) ;; *) return 1 ;; esac
}
try_shared_directory() {
    [ -O "$1" ] || is_trusted_parent "$1" || return
    set -- "$1/wheeljar-$(id -u)"
    mkdir -- "$1"
    [ ! -h "$1" ] && [ -O "$1" ] && try_directory "$1"
}

find_python() {
    PATH=/usr/bin:/bin:$PATH CDPATH='' text='' boot='' start=$PWD newline='
'
    rebuild='Run it on such a machine, or build it again with --platform.'
    unset TIME_STYLE BLOCK_SIZE LS_BLOCK_SIZE
    umask @umask@
    make_absolute() { case $1 in /*) path=$1 ;; "~"/*) path=$HOME/${1#*/} ;; *) path=$start/$1 ;; esac; }
    case $0 in /*) self=$0 ;; *) self=$start/$0 ;; esac
    [ -r "$self" ] || exit_with 1 "cannot read $self. Start the program by its path."
    command -v @sha1@ || exit_with 1 "$self needs @sha1@. Install coreutils or BusyBox."
    check_file
    [ -r /proc/sys/kernel/random/boot_id ] && read -r boot </proc/sys/kernel/random/boot_id
    if [ -n "$WHEELJAR_CACHE" ]; then
        make_absolute "$WHEELJAR_CACHE"
        try_directory "$path"
        try_shared_directory "$path"
    else@system_root@
        [ -n "$HOME" ] || case $(id -un) in *[!A-Za-z0-9_.-]*) ;; *) eval "HOME=~$(id -un)" ;; esac
        case $XDG_DATA_HOME in /*) [ -O "$XDG_DATA_HOME" ] && try_directory "$XDG_DATA_HOME/wheeljar" ;; esac
        case $HOME in /*) [ -O "$HOME" ] && try_directory "$HOME"/@data_home@/wheeljar ;; esac
        [ -n "$WHEELJAR_HOME" ] && make_absolute "$WHEELJAR_HOME" && try_directory "$path"
        for path in "$TMPDIR" /tmp /dev/shm; do
            case $path in /*) try_shared_directory "$path" ;; esac
        done
    fi
    text="no directory for this program's Python is writable, private, executable and not full."
    exit_with 1 "$text Set WHEELJAR_CACHE to one that is."
}

# A shell drops some variables and sets others. The launcher restores them.
print_variables() {
    PATH=/usr/bin:/bin:$PATH IFS='
'
    set -f
    for line in $({ tr '\0\n' '\n\37' && printf '\n=known'; } </proc/self/environ); do
        case ${line%%=*} in '' | *[!A-Za-z0-9_]* | [0-9]* | @shell_variables@) printf '\n%s' "$line" ;; esac
    done
}

@environ@=$(find_python 2>&1)
case $?:${#WHEELJAR_TRIES} in
    0:*) ;;
    @corrupt@:[0-@last_try@]) [ -x "$0" ] && WHEELJAR_TRIES=x$WHEELJAR_TRIES exec "$(dirname -- "$0")/${0##*/}" "$@" ;;
    *) false ;;
esac || {
    printf 'wheeljar: %s\n' "${@environ@##*<wheeljar>}" >&2
    exit 1
}
set -- "${@environ@##*<wheeljar>}"/@program@ "$0" "$@"
@environ@=$(print_variables 2>&1)
export @environ@@origin@
[ -z "$PYTHONPATH" ] || { export @deferred@="$PYTHONPATH"; unset PYTHONPATH; }
unset WHEELJAR_TRIES PYTHONHOME PYTHONPLATLIBDIR PYTHONEXECUTABLE __PYVENV_LAUNCHER__
exec "$@"
exit 1
"""


def render_stub(
    path: Path,
    *,
    name: str,
    program: str,
    bootstrap_entries: dict[str, str],
    startup_files: list[str],
    system: str,
    required_platform: str,
    changes_user: bool,
) -> bytes:
    """Render the stub of the archive at ``path``. ``bootstrap_entries`` maps paths on disk to ``a.whl!/b`` names."""
    copies, sizes = [], {}
    bootstrap_hash = hashlib.sha1(usedforsecurity=False)
    with Archive.open(path) as archive:
        for file, entry in bootstrap_entries.items():
            outer, _, inner = entry.rpartition("!/")
            region = (archive.nested(outer) if outer else archive).region(inner)
            copies.append(f"copy {region.start} {region.size} {shlex.quote(file)}")
            sizes[file] = region.size
            bootstrap_hash.update(region.read_unchecked(0, region.size))
        assert isinstance(archive, ZipArchive)
        archive_region = archive.central_directory.region
        tail = archive_region.read_unchecked(archive_region.size - _CHECKED_TAIL_BYTES, _CHECKED_TAIL_BYTES)
    landmark = f"lib/{posixpath.basename(program)}/os.py"
    directories = sorted({*map(posixpath.dirname, [*bootstrap_entries, landmark])})
    values = {
        "shell": standalone.SHELL,
        "directories": " ".join(map(_quote_bootstrap_path, directories)),
        "landmark": shlex.quote(landmark),
        "program": shlex.quote(program),
        "copies": " &&\n        ".join(copies),
        "files": " ".join(map(_quote_bootstrap_path, bootstrap_entries)),
        "sha1": "shasum" if system == "darwin" else "sha1sum",
        "bootstrap_hash": bootstrap_hash.hexdigest(),
        "bootstrap_code": _BOOTSTRAP_CODE,
        "pythons": PYTHONS_DIRECTORY,
        "name": shlex.quote(name),
        "unsynced": f"{layout.STATE}/{UNSYNCED_PREFIX}",
        "unpacked": f"{layout.STATE}/{UNPACKED_MARKER}",
        "temp_prefix": TEMP_PREFIX,
        "platform": required_platform,
        # The workers of a program that starts as root need search permission on the directories.
        "umask": "066" if changes_user else "077",
        "system_root": f"\n        [ -O / ] && try_directory {SYSTEM_ROOT}" if changes_user else "",
        "data_home": shlex.quote("Library/Application Support" if system == "darwin" else ".local/share"),
        "checked_end": str(_CHECKED_TAIL_BYTES),
        "end_hash": hashlib.sha1(tail, usedforsecurity=False).hexdigest(),
        "shell_variables": " | ".join(standalone.SHELL_VARIABLES),
        "environ": standalone.ORIGINAL_ENVIRON_VARIABLE,
        "origin": _SET_ORIGIN if system == "linux" else "",
        "deferred": DEFERRED_PYTHONPATH_VARIABLE,
        "program_size": str(sizes[program]),
        "startup_files": shlex.join(startup_files),
        "last_try": str(_MAX_ATTEMPTS - 2),
        "corrupt": str(EXIT_CORRUPT_ARCHIVE),
        "unusable": str(EXIT_UNUSABLE_DIRECTORY),
    }
    script = re.sub(r"@(\w+)@", lambda match: values[match[1]], _STUB_TEMPLATE).encode()
    assert len(script) <= STUB_BYTES
    return script.ljust(STUB_BYTES, b"\n")


def _quote_bootstrap_path(path: str) -> str:
    return f'"$temp"/{shlex.quote(path)}'
