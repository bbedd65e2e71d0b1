"""Finds and removes credentials in the URLs of packages and indexes. Other URLs are not changed."""

import re
import tomllib
from pathlib import Path

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.project.toml import ConfigTable
from wheeljar.project.url_credentials import HTTP_URL, has_credential, is_safe_query, is_secret_login

#: Matches an installer's command, option or variable just before a URL. Some accept several URLs, or NAME=URL.
_INDEX_SETTING_PREFIX = re.compile(
    r"""( (--|\bglobal\.)((extra-)?index-url|default-index|find-links) | ^[\s#]*((extra-)?index-url|find-links)
        | \b( (PIP|UV|PDM)_\w*(INDEX|LINKS|PYPI)\w* | (EXTRA_|PYPI_)?INDEX_URL )
        | \b(pip3?|uvx?)\s[^;&|]*\s(-[if]|--index)
    ) [\s=:\["',]*+ (([\w-]+=)?https?://\S++\s++)* ([\w-]+=)? $""",
    re.VERBOSE,
)
#: -i or -f at the start of a line. These count as pip options only in .txt and .in files.
_SHORT_OPTION_PREFIX = re.compile(r"[\s#]*-[if][\s=]*")
_DIRECT_REFERENCE_PREFIX = r"[\w.-]+ *(\[[\w, .-]*\])? *@ *"
_VCS_OR_INSTALL_PREFIX = re.compile(r"(\b(git|hg|svn|bzr)\+|\bpip3? +install\s[^;&|]*)$")
_REQUIREMENT_START = re.compile(rf"""[\s#]*(- +)?["']?(?P<name>{_DIRECT_REFERENCE_PREFIX})?""")
_REQUIREMENT_END = re.compile(r"""(?m)(#\S*)?["',]*[ \t]*(;|#|--hash|\\|\r?$)""")
_MAX_CONTEXT_CHARS = 200

#: Installers' files, in which every URL is for a package or an index.
_INSTALLER_FILES = re.compile(
    r"""(^|/)( pipfile(\.lock)? | setup\.cfg | tox\.ini | \.condarc | pip\.(conf|ini) | (uv|poetry|pdm)\.(toml|lock)
    | pylock[^/]*\.toml )$ | ^environment\.ya?ml$""",
    re.VERBOSE,
)
_REQUIREMENTS_FILES = re.compile(r"((requirements|constraints)[^/]*|requirements/[^/]+)\.(txt|in|pip)$")
#: A password setting. It skips a version specifier, since a Pipfile may require a package named "password".
_PASSWORD_KEY = re.compile(r"""\bpassword"?\s*[=:]\s*["'](?![$"']|\*["']|[=<>~!]=?\s*\d)""")
#: Matches "user:password@", but not "host:port" followed by other text with an @.
_USER_AND_PASSWORD = re.compile(r"[^\s:,]*:(?!\d+[,;'?)<|])\S+@")
_INSTALLER_TABLES = ("uv", "pdm", "rye", "pixi", "hatch", "tox", "cibuildwheel")
_SOURCE_PASSWORD = re.compile(
    r"""(\[\[tool\.pdm\.source\]\](?:(?!\n\s*\[).)*?\bpassword\s*=\s*)(["'])(?!\$\{).*?\2""", re.S
)
_SCRIPT_BLOCK = re.compile(r"# /// script[ \t]*\r?\n(?:#[^\n]*\n)*#\s///")


def is_project_metadata_file(name: str) -> bool:
    """Return whether a program may read its version or settings from ``name``, which is then packed redacted."""
    return name.lower() in ("pyproject.toml", "setup.cfg")


def redact_file_text(name: str, text: str) -> str:
    """Return ``text``, the content of the file ``name``, without index and requirement credentials."""
    if name.lower().rpartition("/")[2] == "pyproject.toml":
        declared_urls = _list_installer_urls(text)
        redacted = HTTP_URL.sub(lambda url: _redact_pyproject_url(url, declared_urls), text)
        return _SOURCE_PASSWORD.sub(r"\1\2\2", redacted)
    return HTTP_URL.sub(lambda url: _redact_url(url) if _is_secret_package_url(url, name.lower()) else url[0], text)


def redact_requirements(text: str) -> str:
    return HTTP_URL.sub(
        lambda url: _redact_url(url) if has_credential(url) or "#" not in _get_line_prefix(url) else url[0], text
    )


def redact_script_block(text: str) -> str:
    if not (block := _SCRIPT_BLOCK.search(text)):
        return text
    declared_urls = _list_installer_urls(re.sub(r"(?m)^# ?(///.*)?", "", block[0]))
    redacted = HTTP_URL.sub(lambda url: _redact_pyproject_url(url, declared_urls), block[0])
    return text[: block.start()] + redacted + text[block.end() :]


def has_index_credential(name: str, text: str) -> bool:
    return redact_file_text(name, text) != text or bool(
        _INSTALLER_FILES.search(name.lower()) and _PASSWORD_KEY.search(text)
    )


def has_url_password(text: str) -> bool:
    """Return whether any HTTP or HTTPS URL in ``text`` has a password."""
    logins = (url["login"] for url in HTTP_URL.finditer(text) if url["login"])
    return any(_USER_AND_PASSWORD.fullmatch(login) and is_secret_login(login) for login in logins)


def _list_installer_urls(text: str) -> list[str]:
    try:
        document = tomllib.loads(text)
        tools = ConfigTable(document, Path()).get_table("tool")
        poetry = tools.get_table("poetry").copy_without("urls").values
    except ValueError, WheeljarError:  # The file may be a template.
        return []
    tables = {name: tools.values.get(name) for name in _INSTALLER_TABLES}
    tables["poetry"] = [value for value in poetry.values() if not isinstance(value, str)]
    return ConfigTable(tables, Path()).list_url_strings()


def _redact_pyproject_url(url: re.Match[str], declared_urls: list[str]) -> str:
    prefix = _get_line_prefix(url)
    is_commented_out = url["login"] and prefix.lstrip().startswith("#")
    is_direct_reference = re.search(rf"""["']{_DIRECT_REFERENCE_PREFIX}(\w+\+)?$""", prefix)
    is_declared = is_direct_reference or any(url[0] in declared_url for declared_url in declared_urls)
    return _redact_url(url) if is_declared or is_commented_out or _is_secret_package_url(url, "") else url[0]


def _is_secret_package_url(url: re.Match[str], name: str) -> bool:
    """Return whether ``url``, in the file ``name``, is a package or index URL that contains a secret.

    In an index setting, any query counts as one. A requirement needs more evidence, since data can look like one.
    """
    if not (url["login"] or url["query"]):
        return False
    prefix, location = _get_line_prefix(url), url["host_and_path"]
    is_short_option = name.endswith((".txt", ".in")) and _SHORT_OPTION_PREFIX.fullmatch(prefix)
    if is_short_option or _INDEX_SETTING_PREFIX.search(prefix):
        return True
    if not has_credential(url):
        return False
    is_index = url["login"] and location.rstrip("/").endswith(("/simple", "/+simple"))
    if is_index or _INSTALLER_FILES.search(name) or _VCS_OR_INSTALL_PREFIX.search(prefix):
        return True
    if not ((start := _REQUIREMENT_START.fullmatch(prefix)) and _REQUIREMENT_END.match(url.string, url.end())):
        return False
    is_archive = location.endswith((".zip", ".tar.gz")) and (start["name"] or _REQUIREMENTS_FILES.search(name))
    return bool(location.endswith(".whl") or is_archive or (start["name"] and url["login"]))


def _get_line_prefix(url: re.Match[str]) -> str:
    """Return the text before ``url`` on its line, including lines continued with a backslash."""
    prefix = url.string[max(0, url.start() - _MAX_CONTEXT_CHARS) : url.start()]
    return re.sub(r"\\\r?\n", " ", prefix).rpartition("\n")[2]


def _redact_url(url: re.Match[str]) -> str:
    """Return ``url`` without its login and query, unless they contain only placeholders or a git reference."""
    login, query = url["login"] or "", url["query"] or ""
    safe_login = "" if is_secret_login(login) else login
    safe_query = query if is_safe_query(query) else ""
    return url["scheme"] + safe_login + url["host_and_path"] + safe_query
