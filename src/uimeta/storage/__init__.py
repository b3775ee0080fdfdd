"""One small interface over local disk, object stores and HDFS."""

from uimeta.storage.base import Access, Entry, Listing, Store, narrowest, request_counts
from uimeta.storage.errors import AlreadyExists, InvalidPath, NotFound, StoreError
from uimeta.storage.options import is_store_option
from uimeta.storage.urls import is_local, open_parent, open_store

__all__ = [
    "Access",
    "AlreadyExists",
    "Entry",
    "InvalidPath",
    "Listing",
    "NotFound",
    "Store",
    "StoreError",
    "is_local",
    "is_store_option",
    "narrowest",
    "open_parent",
    "open_store",
    "request_counts",
]
