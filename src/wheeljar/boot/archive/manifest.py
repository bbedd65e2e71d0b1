"""``META-INF/MANIFEST.MF``, in the JAR manifest grammar."""

from ..system.errors import WheeljarError

ENTRY = "META-INF/MANIFEST.MF"
FORMAT_VERSION = "3"
#: The formats that the tools can read.
KNOWN_FORMATS = ("1", "2", FORMAT_VERSION)
#: The formats that the launcher can attach, when it is the first of several archives on a host's ``sys.path``.
ATTACHABLE_FORMATS = ("2", FORMAT_VERSION)
#: The placeholder for the application's directory in Start-Arguments and Start-Environment.
APP_PLACEHOLDER = "{app}"

# The attributes of the main section. ``Manifest`` describes their values.
TITLE = "Implementation-Title"
APPLICATION_NAME = "Wheeljar-Application"
MAIN_CLASS = "Main-Class"
START_CLASS = "Start-Class"
START_SCRIPT = "Start-Script"
START_ARGUMENTS = "Start-Arguments"
START_ENVIRONMENT = "Start-Environment"
PYTHON_ARGUMENTS = "Python-Arguments"
FORMAT = "Wheeljar-Format"
CLASSPATH_INDEX = "Wheeljar-Classpath-Index"
LAYERS_INDEX = "Wheeljar-Layers-Index"
APP_DIRECTORY = "Wheeljar-App-Folder"
EXCLUDED = "Wheeljar-Excluded"
NATIVE = "Wheeljar-Native"
FINDS_ARGUMENTS = "Wheeljar-Finds-Arguments"
UNPACK = "Wheeljar-Unpack"
LAUNCHER = "Wheeljar-Launcher"
BUNDLED_PYTHON = "Wheeljar-Python"
PYTHON_LIBRARIES = "Wheeljar-Python-Libraries"
SBOM_FORMAT, SBOM_LOCATION = "Sbom-Format", "Sbom-Location"
MANIFEST_VERSION, CREATED_BY, VERSION = "Manifest-Version", "Created-By", "Implementation-Version"
BUILD, CLASSES, LIB = "Wheeljar-Build", "Wheeljar-Classes", "Wheeljar-Lib"
#: Matches the attributes that only describe the archive's own layout.
LAYOUT_ATTRIBUTES_PATTERN = r"Manifest-Version|Sbom-.*|Wheeljar-(Classes|Lib|.*-Index|App-Folder|Launcher)"

# The attributes of a target's section. ``targets.Target`` parses their values.
NAME, INDEX, WITHOUT = "Name", "Index", "Without"
PYTHON_FROM, PYTHON_BELOW, ABI = "Python-From", "Python-Below", "Abi"
SYSTEMS, MACHINES, LIBC, MACOS_FROM = "Systems", "Machines", "Libc", "Macos-From"

_MAX_LINE_BYTES = 72
_NAME_CHARACTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"


class Attributes:
    """One section. Names match in any letter case, and the last duplicate wins."""

    def __init__(self, values: "dict[str, str] | None" = None) -> None:
        self._items: dict[str, tuple[str, str]] = {}
        for name, value in (values or {}).items():
            self[name] = value

    def __setitem__(self, name: str, value: str) -> None:
        self._items[name.lower()] = (name, value)

    def __getitem__(self, name: str) -> str:
        return self._items[name.lower()][1]

    def get(self, name: str, default: str = "") -> str:
        return self._items.get(name.lower(), (name, default))[1]

    def items(self) -> "list[tuple[str, str]]":
        return list(self._items.values())


class Manifest:
    """The main section's attributes, and the named sections after it.

    The other fields are the parsed values of the main attributes. An absent attribute gives an empty or false value.
    """

    def __init__(self, main: Attributes, sections: "list[Attributes]") -> None:
        self.main = main
        self.sections = sections
        self.format_version = main.get(FORMAT)
        self.title = main.get(TITLE)
        #: Empty if it equals ``title``.
        self.application_name = main.get(APPLICATION_NAME)
        self.main_class = main.get(MAIN_CLASS).strip()
        self.start_class = main.get(START_CLASS).strip()
        #: The program's name, if ``start_class`` is a function.
        self.start_script = main.get(START_SCRIPT, "main")
        self.start_arguments = split_words(main.get(START_ARGUMENTS))
        assignments = split_words(main.get(START_ENVIRONMENT))
        self.start_environment = dict(word.split("=", 1) for word in assignments if "=" in word)
        self.python_arguments = split_words(main.get(PYTHON_ARGUMENTS))
        #: Whether native code looks for the process's arguments in memory.
        self.finds_arguments = bool(main.get(FINDS_ARGUMENTS))
        self.has_native_code = bool(main.get(NATIVE))
        self.unpacks_eagerly = bool(main.get(UNPACK))
        self.excluded_packages = main.get(EXCLUDED).split()
        #: Empty for a packaged project.
        self.app_directory = main.get(APP_DIRECTORY)
        self.launcher_digest = main.get(LAUNCHER)
        #: The directory name of a standalone archive's Python.
        self.bundled_python = main.get(BUNDLED_PYTHON)
        self.classpath_entry = main.get(CLASSPATH_INDEX) or main.get("Spring-Boot-Classpath-Index")
        self.layers_entry = main.get(LAYERS_INDEX) or main.get("Spring-Boot-Layers-Index")
        self.sbom_entry = main.get(SBOM_LOCATION)

    def __getitem__(self, name: str) -> str:
        return self.main[name]

    def get(self, name: str, default: str = "") -> str:
        return self.main.get(name, default)

    @classmethod
    def parse(cls, data: bytes, container: str = "the archive") -> "Manifest":
        sections = [Attributes()]
        for line_number, fragments in _unfold_lines(data):
            if not fragments:
                sections.append(Attributes())
                continue
            # A fold may split a character, so decode only the joined line.
            name, separator, value = b"".join(fragments).partition(b": ")
            try:
                if not separator or not _is_attribute_name(name) or b"\0" in value:
                    raise ValueError
                sections[-1][name.decode()] = value.decode()
            except ValueError:
                raise WheeljarError(
                    f"line {line_number} of {ENTRY} in {container} is not `Name: value` in UTF-8. "
                    "Correct the line, or build the archive again."
                ) from None
        return cls(sections[0], [section for section in sections[1:] if section.items()])

    def to_bytes(self) -> bytes:
        lines = []
        for section in [self.main, *self.sections]:
            for name, value in section.items():
                if not _is_attribute_name(name.encode()) or any(character in value for character in "\0\r\n"):
                    raise WheeljarError(f"{name}: {value!r} cannot go into a manifest. Remove the control characters.")
                line = f"{name}: {value}".encode()
                lines.append(line[:_MAX_LINE_BYTES])
                step = _MAX_LINE_BYTES - 1
                lines += [b" " + line[start : start + step] for start in range(_MAX_LINE_BYTES, len(line), step)]
            lines.append(b"")
        return b"\r\n".join(lines) + b"\r\n"


def _is_attribute_name(name: bytes) -> bool:
    return 0 < len(name) <= 70 and not name.strip(_NAME_CHARACTERS)


def _unfold_lines(data: bytes) -> "list[tuple[int, list[bytes]]]":
    """Return each logical line's number and fragments. A blank line has none."""
    if data.startswith(b"\xef\xbb\xbf"):
        data = data[3:]
    lines: list[tuple[int, list[bytes]]] = []
    for line_number, line in enumerate(data.splitlines(), 1):
        if line.startswith(b" ") and lines and lines[-1][1]:
            lines[-1][1].append(line[1:])
        else:
            lines.append((line_number, [line] if line else []))
    return lines


# "%" comes first when escaping, and so last when unescaping.
_ESCAPES = [(character, f"%{ord(character):02X}") for character in "% \0\r\n"]
_EMPTY_WORD = "%"


def join_words(words: "list[str] | tuple[str, ...]") -> str:
    """Encode ``words`` as one attribute value: percent-escaped, and separated by spaces."""
    escaped = []
    for word in words:
        for character, escape in _ESCAPES:
            word = word.replace(character, escape)
        escaped.append(word or _EMPTY_WORD)
    return " ".join(escaped)


def split_words(value: str) -> "list[str]":
    words = []
    for word in filter(None, value.split(" ")):
        if word == _EMPTY_WORD:
            word = ""
        for character, escape in reversed(_ESCAPES):
            word = word.replace(escape, character)
        words.append(word)
    return words


def expand_app_placeholder(text: str, directory: str) -> str:
    """Replace ``{app}`` in ``text`` with ``directory``, and ``{{app}}`` with ``{app}``. Preserve other braces."""
    parts = text.split("{" + APP_PLACEHOLDER + "}")
    return APP_PLACEHOLDER.join(part.replace(APP_PLACEHOLDER, directory) for part in parts)
