"""Records where each private package comes from, so that it is not mistaken for a public one with the same name."""

import re
from urllib.parse import urlsplit

from packaging import pylock

from wheeljar.indexes.uv_runner import UvRunner
from wheeljar.project.model import Project
from wheeljar.project.url_credentials import strip_credentials
from wheeljar.resolve.resolver import uses_uv_compile
from wheeljar.resolve.selection import SelectedArtifact

#: The path of a file on the public index and its mirrors.
_PUBLIC_PATH = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/")


def find_private_origins(project: Project, artifacts: list[SelectedArtifact], uv_runner: UvRunner) -> dict[str, str]:
    """Return the scheme and host of each private package. Paths may hold tokens. Local directories are skipped."""
    urls_by_name: dict[str, list[str]] = {}
    origins: dict[str, str] = {}
    for package, source in artifacts:
        url = getattr(source, "url", None) or ""
        if isinstance(source, pylock.PackageVcs) or not _is_http_url(url):
            continue
        if isinstance(source, pylock.PackageArchive):
            if not _PUBLIC_PATH.search(url):
                origins[package.name] = url
            continue
        index_urls = [package.index or ""]
        if uses_uv_compile(project.inputs):
            index_urls = uv_runner.find_indexes_with_file(package.name, url)
        if urls := sorted(map(_normalize_url, filter(_is_http_url, index_urls))):
            urls_by_name[package.name] = urls
        elif not _PUBLIC_PATH.search(url):  # The lock does not name the index, so use the file's host.
            urls_by_name[package.name] = [_get_url_origin(url)]
    private = {name: urls[0] for name, urls in urls_by_name.items() if not any(map(uv_runner.is_public_index, urls))}
    # If there is also a private index, assume that this machine's default index mirrors the public one.
    if len(private) == len(urls_by_name) and len(set(private.values())) > 1:
        mirrors = set(map(_normalize_url, uv_runner.list_default_index_overrides()))
        private = {name: url for name, url in private.items() if url not in mirrors}
    return {name: _get_url_origin(url) for name, url in (origins | private).items()}


def _is_http_url(url: str) -> bool:
    return url.startswith(("https://", "http://"))


def _get_url_origin(url: str) -> str:
    return urlsplit(_normalize_url(url))._replace(path="").geturl()


def _normalize_url(url: str) -> str:
    return strip_credentials(url).partition("#")[0].rstrip("/")
