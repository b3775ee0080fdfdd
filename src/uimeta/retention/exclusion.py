"""Keeps a prune from deleting what another prune, or a recorder, is relying on.

Each prune writes a mark that says what it is about to delete, and only then looks for the marks of others. Of two
prunes that overlap, at least one therefore sees the other, and takes its mark back. None deletes a mark that
another may still be acting on.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from uimeta.retention.actions import MustKeep
from uimeta.retention.ages import age_ms
from uimeta.snapshot import Head, SnapshotStore
from uimeta.snapshot.marks import Mark, MarkKind
from uimeta.text import DAY_MS

# An unfinished run counts as alive for this long after its last sign of life. A recorder gives one every hour.
ALIVE_MS = DAY_MS


class Announcement(NamedTuple):
    """A prune's own mark, which a dry run does not write, and the attempt's other marks."""

    own: list[Mark]
    others: list[Mark]


def is_under_way(kind: MarkKind, marks: list[Mark]) -> bool:
    """Return whether there is a mark of this kind whose writer may still be alive."""
    return any(mark.kind is kind and age_ms(mark.entry.modified_ms) < ALIVE_MS for mark in marks)


@contextmanager
def announcing(snapshots: SnapshotStore, head: Head, kind: MarkKind, run: str, dry_run: bool) -> Iterator[Announcement]:
    """Write a mark, and then list the others. The mark is taken back if the body raises `MustKeep`.

    It also raises that itself, for a run that is still being recorded.
    """
    marks = snapshots.marks_beside(head)
    own = [] if dry_run else [marks.add(kind, run, head.sequence + 1)]
    try:
        others = [mark for mark in marks.find(*MarkKind) if mark.entry.path not in [mine.entry.path for mine in own]]
        if is_under_way(MarkKind.RECORDING, others):
            raise MustKeep("it is still being recorded, or its spool is waiting for `uimeta record --finish`")
        yield Announcement(own, others)
    except MustKeep:
        marks.delete(*own)
        raise
