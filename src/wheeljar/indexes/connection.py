"""A connection configuration, with the HTTP session that uses it."""

import threading

from wheeljar.cache.build_cache import BuildCache
from wheeljar.indexes.config import ConnectionConfig
from wheeljar.project.inputs import ProjectInputs
lazy from wheeljar.indexes.http_client import HttpClient


class IndexConnection(ConnectionConfig):
    def __init__(self, inputs: ProjectInputs, cache: BuildCache) -> None:
        super().__init__(inputs, cache)
        self._lock = threading.Lock()
        self._http_client: HttpClient | None = None

    @property
    def http_client(self) -> HttpClient:
        """Created on first use, since a rebuild seldom needs it."""
        with self._lock:
            self._http_client = self._http_client or HttpClient(self)
            return self._http_client
