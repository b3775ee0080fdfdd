"""A file by which servers tell the followers of their store that ACLs are on. A run's log cannot tell that."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from uimeta.storage import AlreadyExists, Store, StoreError

_PATH = "alerts/v1/acls"

logger = logging.getLogger(__name__)


def mark_acls(stores: Iterable[Store]) -> None:
    """Leave the mark in each store that lacks it."""
    for store in {store.url: store for store in stores}.values():
        try:
            with suppress(AlreadyExists):
                if not has_acl_mark(store):
                    store.create(_PATH, b"A server of this store obeys ACLs, so alerts leave out the cause.\n")
        except StoreError as error:
            logger.warning("%s; if a separate follower sends alerts, give it --acls too", error)


def has_acl_mark(store: Store) -> bool:
    return store.has_file(_PATH)
