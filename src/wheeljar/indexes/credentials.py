"""Finds the user's credentials for a URL. Each is sent only to the origin that it was configured for."""

import base64
import json
import posixpath
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

lazy from requests.utils import get_netrc_auth

from wheeljar.indexes.uv import UvError, run_uv
from wheeljar.project.installers.settings import InstallerSettings
from wheeljar.project.requirements import expand_variables
from wheeljar.project.url_credentials import quote_userinfo_brackets, strip_userinfo

_URL_WITH_USERINFO = re.compile(r"https?://[^/\s]*@[^\s,]*")


class _Login(NamedTuple):
    url: SplitResult
    user: str
    password: str | None


class CredentialProvider:
    def __init__(self, settings: InstallerSettings, directory: Path, uv_env_vars: Mapping[str, str]) -> None:
        self._working_directory = directory
        self._uv_env_vars = uv_env_vars
        #: Why a credential store could not be queried. It matters only if a server then denies access.
        self.error_messages: set[str] = set()
        self._uses_keyring = settings.connection.keyring_provider == "subprocess"
        self._configured_logins = [login for url in settings.connection.credential_urls for login in _parse_logins(url)]
        self._keyring_services = [(urlsplit(index.url), index.keyring_service) for index in settings.indexes]

    def _find_logins(self, url: str) -> list[_Login]:
        """Return the logins for ``url``'s origin, longest matching path first: one host may have several users."""
        parts = urlsplit(url)
        logins = (*_parse_logins(url), *self._configured_logins)
        matching = [login for login in logins if _get_origin(login.url) == _get_origin(parts)]
        return sorted(matching, key=lambda login: -len(posixpath.commonpath([f"/{login.url.path}", f"/{parts.path}"])))

    def get_configured_auth(self, url: str) -> str | None:
        """Return the Authorization header value for ``url``, if a login is configured."""
        return next((format_basic_auth(user, password) for _, user, password in self._find_logins(url)), None)

    def read_netrc_auth(self, url: str) -> str | None:
        login = get_netrc_auth(strip_userinfo(urlsplit(url)).geturl())
        return format_basic_auth(*login) if login else None

    def iter_stored_auth(self, url: str) -> Iterator[str]:
        """Yield header values to try after a server denies access: from netrc, ``uv auth login`` and the keyring."""
        matching = self._find_logins(url)
        parts = strip_userinfo(urlsplit(url))._replace(query="")
        if netrc_auth := self.read_netrc_auth(url):
            yield netrc_auth
        try:
            request = json.dumps({"uri": parts.geturl()})
            arguments = ("auth", "helper", "--protocol=bazel", "get")
            response = run_uv(
                *arguments, directory=self._working_directory, environment=self._uv_env_vars, standard_input=request
            )
            yield from json.loads(response).get("headers", {}).get("Authorization", [])
        except (UvError, ValueError) as error:
            self.error_messages.add(f"uv's credential store could not be read: {error}")
        for index_url, service in self._keyring_services:
            if service and _get_origin(index_url) == _get_origin(parts):
                yield from _query_keyring(service, unquote(index_url.username or ""))
        if self._uses_keyring and not shutil.which("keyring"):
            self.error_messages.add("keyring-provider is set to subprocess, but `keyring` is not on PATH.")
        elif self._uses_keyring:
            index, user = (matching[0].url, matching[0].user) if matching else (parts, "")
            for service in (index._replace(netloc=parts.netloc).geturl(), parts.netloc):
                yield from _query_keyring(service, user)


def _query_keyring(service: str, user: str) -> Iterator[str]:
    command = ["keyring", "get", service, *([user] if user else ["--mode", "creds"])]
    try:
        output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        return
    fields = [user, *output.splitlines()] if user else output.splitlines()
    if len(fields) == 2:
        yield format_basic_auth(*fields)


def _parse_logins(text: str) -> Iterator[_Login]:
    for url in _URL_WITH_USERINFO.findall(expand_variables(text)):
        try:
            parts = urlsplit(quote_userinfo_brackets(url))
        except ValueError:
            continue
        yield _Login(parts, unquote(parts.username or ""), parts.password and unquote(parts.password))


def _get_origin(url: SplitResult) -> tuple[str, str]:
    host = strip_userinfo(url).netloc.lower()
    return url.scheme, host.removesuffix(":443" if url.scheme == "https" else ":80")


def format_basic_auth(user: str, password: str | None) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password or ''}".encode()).decode()
