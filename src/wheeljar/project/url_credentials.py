"""Keeps the credentials of indexes and repositories out of messages and the cache."""

import re
from urllib.parse import SplitResult

#: The user name in a git host's ssh URL is the same for everyone, so it is not a secret.
_USER_INFO = re.compile(r"(?<=://)(?!git@)[^/\s\"]*@")
_QUERY = re.compile(r"(https?://[^\s?\"'`]*)\?[^\s\"'`)#;]*")
HTTP_URL = re.compile(
    r"""(?P<scheme>https?://)(?P<login>[^/\s":]*:[^/\n"#]*@|[^/\s"]*@)?"""
    r"""(?P<host_and_path>[^\s"'`<>?#\\]*)(?P<query>\?[^\s"'`<>#\\]*)?"""
)
_SECRET_QUERY = re.compile(r"(token|key|sig|auth|secret|pass|pwd|credential)\w*=", re.IGNORECASE)
#: A variable or a placeholder, rather than a real secret.
_PLACEHOLDER = re.compile(r"\$\{|\$[A-Z_]+$|\$\(|\{|<|%\(|%[A-Z_]{3,}%$")
#: Query parameters that uv.lock uses for a git reference.
_GIT_QUERY_KEYS = ("rev", "branch", "tag", "subdirectory", "lfs")


def strip_credentials(text: str) -> str:
    """Remove the user, password and query from each URL in ``text``. A signed URL's secret is in its query."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


def quote_userinfo_brackets(url: str) -> str:
    """Percent-encode brackets in a password.

    uv accepts them, but urlsplit expects an IPv6 address and would show the password in its error.
    """
    return _USER_INFO.sub(lambda match: match[0].replace("[", "%5B").replace("]", "%5D"), url)


def strip_userinfo(url: SplitResult) -> SplitResult:
    return url._replace(netloc=url.netloc.rpartition("@")[2])


def has_credential_in_requirement(line: str) -> bool:
    return any(map(has_credential, HTTP_URL.finditer(line)))


def has_credential(url: re.Match[str]) -> bool:
    query = url["query"] or ""
    return is_secret_login(url["login"] or "") or bool(_SECRET_QUERY.search(query) and not is_safe_query(query))


def is_secret_login(userinfo: str) -> bool:
    user, _, password = userinfo.removesuffix("@").partition(":")
    return bool(userinfo) and not _PLACEHOLDER.match(user if password in ("", "x-oauth-basic") else password)


def is_safe_query(query: str) -> bool:
    pairs = (pair.partition("=") for pair in query.removeprefix("?").split("&"))
    return all(key in _GIT_QUERY_KEYS or _PLACEHOLDER.match(value) for key, _, value in pairs)
