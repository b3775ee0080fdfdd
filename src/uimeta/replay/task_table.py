"""Writes the rows of finished tasks to the task table, and adds them to the attempt's totals."""

import msgspec
import numpy as np
from msgspec.structs import astuple

from uimeta.columns import Ints, Table
from uimeta.model.application import MAX_SILENCE_MS, Totals
from uimeta.model.metrics import Accumulator, Metrics
from uimeta.model.tasks import TASK_TEXTS, TASKS
from uimeta.replay.batch import COLUMNS, METRICS, TaskEnds
from uimeta.replay.counts import as_long
from uimeta.replay.tracker import Context

# A table costs as much to make as a batch's tasks, so several batches share one.
_BATCHES_PER_TABLE = 16
_TASK_ID, _DURATION, _RUN = map(COLUMNS.index, ("task_id", "duration_ms", "run_ms"))


class TaskTableWriter:
    """It holds rows back, and no checkpoint has those, so `flush` must come before one."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._numbers: list[Ints] = []
        # Each row has the position of its texts among the distinct ones.
        self._positions: list[int] = []
        self._texts: dict[tuple[str, ...], int] = {}

    def add(self, ends: TaskEnds, rows: list[int]) -> None:
        positions = [self._texts.setdefault(texts, len(self._texts)) for texts in ends.texts]
        codes = ends.columns.texts
        self._positions += [positions[codes[row]] for row in rows]
        self._numbers.append(ends.numbers[rows, : len(COLUMNS)])
        if len(self._numbers) >= _BATCHES_PER_TABLE:
            self.flush()

    def flush(self) -> None:
        if not self._numbers:
            return
        rows, positions, distinct = np.concatenate(self._numbers), np.array(self._positions), self._texts
        self._numbers, self._positions, self._texts = [], [], {}
        # In the order of launch, ids and times differ little from one row to the next, and so compress well.
        order = np.argsort(rows[:, _TASK_ID], kind="stable")
        numbers, positions = np.ascontiguousarray(rows[order].T), positions[order]
        columns = dict(zip(COLUMNS, numbers, strict=True))
        labels: dict[str, list[str]] = {}
        for name, texts in zip(TASK_TEXTS, zip(*distinct, strict=True), strict=True):
            codes: dict[str, int] = {}
            columns[name] = np.array([codes.setdefault(text, len(codes)) for text in texts])[positions]
            labels[name] = list(codes)
        labels["error"] = [self._context.redactor.text(text) for text in labels["error"]]
        labels["accumulators"] = [text and self._redact_accumulators(text) for text in labels["accumulators"]]
        self._context.sink.append(TASKS, Table(columns, labels))
        self._add_to_totals(numbers)

    def _add_to_totals(self, numbers: Ints) -> None:
        totals, sums = self._context.shared.totals, Metrics(*numbers[METRICS].sum(axis=1).tolist())
        durations_ms, run_ms = numbers[_DURATION], numbers[_RUN]
        totals.tasks += len(durations_ms)
        # Where a timestamp is stray, the executor's own measurement stands in.
        totals.task_ms += int(np.where(abs(durations_ms - run_ms) > MAX_SILENCE_MS, run_ms, durations_ms).sum())
        totals.gc_ms += sums.gc_ms
        totals.input_bytes += sums.input_bytes
        totals.output_bytes += sums.output_bytes
        totals.shuffle_read_bytes += sums.shuffle_read_bytes
        totals.shuffle_write_bytes += sums.shuffle_write_bytes
        totals.disk_spill_bytes += sums.disk_spill_bytes
        self._context.shared.totals = Totals(*(total and as_long(total) for total in astuple(totals)))

    def _redact_accumulators(self, text: str) -> str:
        if not self._context.redactor.may_mask_json(text.encode()):
            return text
        accumulators = msgspec.json.decode(text, type=list[Accumulator])
        redact = self._context.redactor.text
        return msgspec.json.encode([accumulator.redacted(redact) for accumulator in accumulators]).decode()
