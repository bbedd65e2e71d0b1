"""Lists the releases of a package on each index that it may come from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.indexes.router import IndexRouter
from wheeljar.indexes.simple_api import FileLink, Releases, SimpleApiClient
from wheeljar.project.installers.settings import PackageIndex, get_url_host


@dataclass(frozen=True)
class ReleaseFinder:
    router: IndexRouter
    simple_api: SimpleApiClient
    explicit_indexes: list[str]
    #: True if uv's settings decide which index a package comes from, rather than another tool's rules.
    uses_uv_routing: bool
    _cached_releases: dict[object, Releases | None] = field(default_factory=dict, init=False)

    def list_releases(
        self, name: str, version: Version, environment: Mapping[str, str], urls: list[str]
    ) -> Releases | None:
        """Return the releases of ``name`` for ``environment``. ``version`` and ``urls`` are what uv resolved.

        Return None if uv found those files somewhere else, such as on an index in another project's settings.
        """
        key = name, version, *environment.values(), *urls
        if key not in self._cached_releases:
            self._cached_releases[key] = self._find_releases(name, version, environment, urls)
        return self._cached_releases[key]

    def _find_releases(
        self, name: str, version: Version, environment: Mapping[str, str], urls: list[str]
    ) -> Releases | None:
        if self.uses_uv_routing:
            return self._find_in_uv_indexes(name, version, urls)
        tiers = self.router.list_tiers(name)
        by_index = {index: self.simple_api.list_releases(index, name) for tier in tiers for index in tier}
        if urls and all(_find_unlisted_urls(urls, releases.get(version, [])) == urls for releases in by_index.values()):
            return None
        return self._merge_tiers(name, environment)

    def search_releases(self, name: str, environment: Mapping[str, str]) -> Releases:
        """Return the releases of ``name``, which uv did not resolve, or {} if only uv can select its index."""
        if not self.uses_uv_routing:
            return self._merge_tiers(name, environment)
        if self.explicit_indexes:
            return {}
        releases: Releases = {}
        for index in self.router.indexes:
            if index.is_flat or not releases:  # uv stops at the first index that has the package.
                _add_releases(releases, self.simple_api.list_releases(index, name), merges=True)
        return releases

    def _merge_tiers(self, name: str, environment: Mapping[str, str]) -> Releases:
        releases: Releases = {}
        for tier in self.router.list_tiers(name, environment):
            tier_releases: Releases = {}
            for index in tier:
                index_releases = self.simple_api.list_releases(index, name)
                _add_releases(tier_releases, index_releases, merges=self.router.merges_indexes)
            _add_releases(releases, tier_releases, merges=False)
        return releases

    def _find_in_uv_indexes(self, name: str, version: Version, urls: list[str]) -> Releases | None:
        releases: Releases = {}
        pending_urls, hosts = urls, set(map(get_url_host, urls))
        indexes = [*(PackageIndex("", url) for url in self.explicit_indexes), *self.router.indexes]
        # Try the hosts that uv used first, so that a private name is not sent to a public index.
        for index in sorted(indexes, key=lambda index: get_url_host(index.url) not in hosts):
            with suppress(WheeljarError):  # uv must have skipped this index too, or it would have failed.
                index_releases = self.simple_api.list_releases(index, name)
                unlisted_urls = _find_unlisted_urls(pending_urls, index_releases.get(version, []))
                if unlisted_urls != pending_urls or not urls:
                    _add_releases(releases, index_releases, merges=True)
                pending_urls = unlisted_urls
            if releases and not pending_urls:
                return releases
        return None


def _find_unlisted_urls(urls: list[str], links: list[FileLink]) -> list[str]:
    by_name = {link.filename: link for link in reversed(links)}
    url_links = ((url, by_name.get(unquote(urlsplit(url).path.rpartition("/")[2]))) for url in urls)
    return [url for url, link in url_links if not (link and link.matches_url(url))]


def _add_releases(releases: Releases, additions: Releases, *, merges: bool) -> None:
    """Add ``additions`` to ``releases``. If two files have the same name, keep the earlier one."""
    for version, links in additions.items():
        if merges or version not in releases:
            by_name = {link.filename: link for link in reversed([*releases.get(version, []), *links])}
            releases[version] = list(by_name.values())[::-1]
