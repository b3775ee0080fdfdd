"""Why a snapshot cannot be read or replaced."""

from uimeta.errors import UimetaError


class CorruptSnapshot(UimetaError):
    def __init__(self, url: str, problem: str) -> None:
        super().__init__(url, problem)
        self.url = url
        self.problem = problem

    def __str__(self) -> str:
        return f"snapshot {self.url} is damaged: {self.problem}; convert its event log again to repair it"


class SnapshotGone(UimetaError):
    """A newer snapshot took this one's place, and its objects were collected. Open the attempt again."""


class SnapshotRemoved(UimetaError):
    """The run's snapshot was pruned. The one argument is the application's id."""

    def __str__(self) -> str:
        return f"the snapshot of {self.args[0]} was removed on purpose; `uimeta convert --restore LOG` brings it back"


class NewerSnapshot(UimetaError):
    """A later release wrote the snapshot."""


# Opening or reading a snapshot that was listed can end in any of these.
SNAPSHOT_UNREADABLE = (CorruptSnapshot, NewerSnapshot, SnapshotGone)


class LostRace(UimetaError):
    """Another writer moved the head. Open the attempt again and go on from there."""


class WouldLoseEvents(UimetaError):
    """The snapshot in the store covers events that the one offered does not."""

    def __init__(self, log_url: str, shortfall: str, snapshot_url: str, source_url: str) -> None:
        super().__init__(log_url, shortfall, snapshot_url, source_url)

    def __str__(self) -> str:
        return "{} lacks events ({}) that snapshot {} has from {}, so that snapshot is kept".format(*self.args)


class WouldUnmask(WouldLoseEvents):
    """The snapshot in the store was masked by patterns that are not known, so its log cannot be masked alike."""

    def __init__(self, log_url: str) -> None:
        UimetaError.__init__(self, log_url)

    def __str__(self) -> str:
        return (
            f"an earlier release masked the snapshot of {self.args[0]} with --redact patterns that are not given now; "
            "give them again in the same order, or run `uimeta convert --refresh --unmask` to show what they hid"
        )


class IdentityConflict(UimetaError):
    """Two different logs carry the same application and attempt ids."""

    def __init__(self, offered_url: str, stored_url: str, app_id: str) -> None:
        super().__init__(offered_url, stored_url, app_id)

    def __str__(self) -> str:
        return (
            "{} and {} are different logs with the same application and attempt ids ({}); "
            "the snapshot of the second is kept. Convert the first with another --snapshots".format(*self.args)
        )
