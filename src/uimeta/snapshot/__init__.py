"""Snapshots: the UI_S container, and the protocol by which writers share a store. See docs/snapshot-format.md."""

from uimeta.snapshot.cache import RecordCache
from uimeta.snapshot.container import FORMAT_VERSION, Header
from uimeta.snapshot.draft import Draft
from uimeta.snapshot.errors import (
    SNAPSHOT_UNREADABLE,
    CorruptSnapshot,
    IdentityConflict,
    LostRace,
    NewerSnapshot,
    SnapshotGone,
    SnapshotRemoved,
    WouldLoseEvents,
    WouldUnmask,
)
from uimeta.snapshot.reader import Snapshot
from uimeta.snapshot.store import GRACE_MS, Head, SnapshotStore

__all__ = [
    "FORMAT_VERSION",
    "GRACE_MS",
    "SNAPSHOT_UNREADABLE",
    "CorruptSnapshot",
    "Draft",
    "Head",
    "Header",
    "IdentityConflict",
    "LostRace",
    "NewerSnapshot",
    "RecordCache",
    "Snapshot",
    "SnapshotGone",
    "SnapshotRemoved",
    "SnapshotStore",
    "WouldLoseEvents",
    "WouldUnmask",
]
