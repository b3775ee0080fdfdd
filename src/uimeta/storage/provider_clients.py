"""What the uses of the providers' own clients share. Those do what obstore cannot, and may not be installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from uimeta.extras import install_command
from uimeta.storage.errors import StoreError

if TYPE_CHECKING:
    from obstore import ObjectMeta


@contextmanager
def importing_client(need: str, *packages: str) -> Iterator[None]:
    """Turn a failed import into an error that says what needs the packages, and how to install them."""
    try:
        yield
    except ImportError:
        raise StoreError(f"{need}; run: {install_command(*packages)}") from None


def listed_object(key: str, size: int, modified: datetime, e_tag: str | None) -> "ObjectMeta":
    """Return an object as obstore would have listed it."""
    return {"path": key, "size": size, "last_modified": modified, "e_tag": e_tag, "version": None}


def is_on(setting: str) -> bool:
    """Return whether obstore reads a setting's text as true."""
    return setting.lower() in ("true", "1", "yes", "y", "on")
