"""The finished attempts that each user has just opened, and so may use again without a look at the store."""

import threading
from collections.abc import Hashable

from cachetools import TLRUCache

from uimeta.auth.tenancy import Principal
from uimeta.views.application import Application

# A finished attempt is assumed not to change for this long. Only a repair, report or removal changes one.
OPEN_SECONDS = 5.0
# Each open attempt holds a manifest in memory.
_MAX_OPEN_APPLICATIONS = 1000


class OpenApplications:
    """A short-lived cache of open attempts, by principal. Thread-safe."""

    def __init__(self) -> None:
        self._apps = _new_cache()
        self._lock = threading.Lock()

    def open(self, principal: Principal, app_id: str, attempt_id: str | None) -> Application:
        apps = self._apps
        app = principal.reader.open(app_id, attempt_id)
        if app.snapshot.is_final:
            with self._lock:
                apps[principal, app_id, attempt_id] = app
        return app

    def forget(self) -> None:
        """Replaces the cache, so that an attempt which is being opened is forgotten too."""
        self._apps = _new_cache()

    def find(self, principal: Principal, app_id: str, attempt_id: str | None) -> Application | None:
        with self._lock:
            try:
                return self._apps[principal, app_id, attempt_id]
            except KeyError:
                return None


def _new_cache() -> TLRUCache[Hashable, Application]:
    return TLRUCache(_MAX_OPEN_APPLICATIONS, lambda key, app, now: now + OPEN_SECONDS)
