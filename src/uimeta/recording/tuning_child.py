"""The process that tunes a launch. Its orders come on standard input, since a command line would show keys."""

import gc
import os
import pickle
import sys

from uimeta.insight.tuning.request import Launch, TuningOptions
from uimeta.settings import Settings
from uimeta.text import printable

# It holds the settings to add, the lines to print, and the launch's note if it has one.
Answer = tuple[dict[str, str], list[str], str | None]


def _tune(settings: Settings, launch: Launch, options: TuningOptions) -> Answer:
    from uimeta.insight.tuning.history import tune_launch
    from uimeta.insight.tuning.note import NOTE_PROPERTY
    from uimeta.insight.tuning.result import ChangeStatus
    from uimeta.insight.tuning.wording import assignments, sentences

    tuning, lines = tune_launch(settings, launch, options), []
    verbs = {ChangeStatus.TAKEN_BACK: "took back", ChangeStatus.SUGGESTED: "did not apply"}
    for change in tuning.changes:
        verb = verbs.get(change.status, "applied")
        lines.append(" ".join([f"{verb} {assignments(change)}.", *sentences(change)]))
    # The evidence quotes the application.
    lines = list(map(printable, lines or [f"not tuned. {tuning.summary}"]))
    return tuning.settings, lines, tuning.settings.get(NOTE_PROPERTY)


def _failed(settings: Settings, mark: str, text: str, group: str | None) -> Answer:
    from uimeta.insight.tuning.failed_launches import store_failed_launch
    from uimeta.insight.tuning.note import TuningNote
    from uimeta.storage import open_store

    if note := TuningNote.decode(text):
        store_failed_launch(
            open_store(settings.snapshots, settings.storage_options), settings.tenant, mark, note, group
        )
    return {}, [], None


def _answer() -> None:
    # The job waits for this process, which is too short-lived to gain from collecting garbage.
    gc.disable()
    settings, order, *arguments = pickle.load(sys.stdin.buffer)
    answer: Answer | str
    try:
        answer = _tune(settings, *arguments) if order == "tune" else _failed(settings, *arguments)
    except Exception as error:
        answer = " ".join(str(error).split())[:500] or type(error).__name__
    sys.stdout.buffer.write(pickle.dumps(answer))
    sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    _answer()
