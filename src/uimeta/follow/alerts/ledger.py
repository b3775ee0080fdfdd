"""Keeps in the store which alerts are due and which were sent, for restarts and for other followers."""

from contextlib import suppress
from posixpath import basename

import msgspec

from uimeta.errors import UimetaError
from uimeta.follow.alerts.options import AlertKind, AlertOptions
from uimeta.follow.alerts.rules import Alert
from uimeta.snapshot.paths import tenant_prefix
from uimeta.storage import Access, AlreadyExists, NotFound, Store


class AlertLedger:
    """One webhook's files. They do not depend on its URL, so that changing the URL neither loses nor repeats alerts."""

    def __init__(self, store: Store, options: AlertOptions) -> None:
        self._store = store
        self._root = f"{tenant_prefix(options.tenant)}alerts/v1"

    def turn_on(self, kind: AlertKind, now_ms: int) -> int:
        """Returns the time at which any follower first had this kind of alert on."""
        path = f"{self._root}/since/{kind}"
        with suppress(AlreadyExists):
            self._store.create(path, str(now_ms).encode())
        try:
            return int(self._store.read(path))
        except ValueError:
            return self._store.stat(path).modified_ms

    def add(self, alert: Alert, access: Access | None) -> bool:
        """Stores an alert as due. Returns whether this call did so, in which case the caller sends it."""
        if self.was_sent(alert.id):
            return False
        try:
            self._store.create(f"{self._root}/due/{alert.id}", msgspec.json.encode(alert), access)
        except AlreadyExists:
            return False
        return True

    def due_ids(self) -> list[str]:
        """Returns the ids of the alerts that wait, the oldest first."""
        files = sorted(self._store.list(f"{self._root}/due"), key=lambda file: file.modified_ms)
        return [basename(file.path) for file in files]

    def read(self, alert_id: str) -> Alert | None:
        """Returns an alert that is due, or None if another follower has dealt with it."""
        path = f"{self._root}/due/{alert_id}"
        try:
            return msgspec.json.decode(self._store.read(path), type=Alert)
        except NotFound:
            return None
        except (msgspec.DecodeError, UnicodeError):
            raise UimetaError(f"the alert {self._store.url_of(path)} is damaged; delete it") from None

    def was_sent(self, alert_id: str) -> bool:
        return self._store.has_file(f"{self._root}/sent/{alert_id}")

    def mark_sent(self, alert_id: str) -> None:
        with suppress(AlreadyExists):
            self._store.create(f"{self._root}/sent/{alert_id}", b"sent")

    def remove(self, alert_id: str) -> None:
        self._store.delete(f"{self._root}/due/{alert_id}")

    def forget_sent(self, before_ms: int) -> None:
        for file in list(self._store.list(f"{self._root}/sent")):
            if file.modified_ms < before_ms:
                self._store.delete(file.path)
