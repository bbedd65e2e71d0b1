"""``META-INF/build-info.properties``, in the grammar of Java's properties files."""

ENTRY = "META-INF/build-info.properties"
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\f": "\\f"}


def serialize_properties(values: dict[str, str]) -> bytes:
    lines = [f"{_escape_text(key, ' =:#!')}={_escape_text(value, '')}\n" for key, value in sorted(values.items())]
    return "".join(lines).encode("ascii")


def _escape_text(text: str, special_characters: str) -> str:
    pieces = []
    for index, character in enumerate(text):
        if character in _ESCAPES:
            pieces.append(_ESCAPES[character])
        elif character in special_characters or (character == " " and index == 0):
            pieces.append("\\" + character)
        elif " " <= character <= "~":
            pieces.append(character)
        else:
            code_units = character.encode("utf-16-be", "surrogatepass").hex().upper()
            pieces += [f"\\u{code_units[start : start + 4]}" for start in range(0, len(code_units), 4)]
    return "".join(pieces)
