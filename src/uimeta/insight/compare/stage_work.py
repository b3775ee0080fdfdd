"""What the tasks of each stage attempt did, summed up for all stages at once."""

from typing import NamedTuple

import numpy as np

from uimeta.columns import Floats, Ints
from uimeta.views.summaries.work_index import rows_of
from uimeta.views.tasks import Tasks

_MOVED = (
    ("input_records", "shuffle_read_records"),
    ("input_bytes", "shuffle_read_bytes"),
    ("output_records", "shuffle_write_records"),
    ("output_bytes", "shuffle_write_bytes"),
)


class StageWork(NamedTuple):
    """A stage's totals. All but the last two count each partition once, by the task that completed it."""

    tasks: float
    task_ms: float
    longest_ms: float
    # The longest task read this multiple of the mean. It is zero where the tasks report no reading.
    longest_read: float
    read_rows: float
    read_bytes: float
    written_rows: float
    written_bytes: float
    # This counts all tasks, with the failed and repeated ones.
    spent_ms: float
    # All attempts at one partition took at most this long together.
    longest_chain_ms: float


def work_of_stages(tasks: Tasks, wanted_keys: Ints) -> Floats:
    """Return, for each stage key, a row of the fields of `StageWork`."""
    if not len(tasks):
        return np.zeros((len(wanted_keys), len(StageWork._fields)))
    # Within a partition, the task that completed it comes last. If none did, the latest stands in.
    order = np.lexsort((tasks["task_id"], tasks.succeeded, tasks["index"], tasks["key"]))
    keys, indices = tasks["key"][order], tasks["index"][order]
    durations_ms = np.maximum(tasks["duration_ms"][order], 0)
    lasts = np.flatnonzero(np.append((keys[1:] != keys[:-1]) | (indices[1:] != indices[:-1]), True))
    partition_starts = np.append(0, lasts[:-1] + 1)
    own_ms, spent_ms = durations_ms[lasts], np.add.reduceat(durations_ms, partition_starts)
    # A speculative copy runs beside the original, not after it.
    in_turn_ms = np.add.reduceat(np.where(tasks["speculative"][order], 0, durations_ms), partition_starts)

    stage_keys, starts, counts = np.unique(keys[lasts], return_index=True, return_counts=True)
    longest = np.lexsort((own_ms, keys[lasts]))[starts + counts - 1]
    # A stage's own totals also count what its failed tasks read.
    moved = [(tasks[outside] + tasks[shuffle])[order[lasts]] for outside, shuffle in _MOVED]
    totals = [np.add.reduceat(amounts, starts) for amounts in moved]
    longest_read = np.maximum(*(moved[kind][longest] / np.maximum(totals[kind], 1) * counts for kind in (0, 1)))
    columns = [
        counts,
        np.add.reduceat(own_ms, starts),
        own_ms[longest],
        longest_read,
        *totals,
        np.add.reduceat(spent_ms, starts),
        np.maximum.reduceat(np.maximum(in_turn_ms, own_ms), starts),
    ]
    return np.column_stack([np.append(column, 0) for column in columns])[rows_of(wanted_keys, stage_keys)]
