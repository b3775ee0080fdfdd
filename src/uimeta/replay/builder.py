"""Gathers decoded events into a batch."""

from uimeta.eventlog import event_key, task_end_key
from uimeta.events.base import Event
from uimeta.events.tasks import TaskEnd, TaskStart
from uimeta.replay.batch import OTHER_EVENT, TASK_END, TASK_START, EventBatch
from uimeta.replay.predecoded import Predecoder
from uimeta.replay.task_rows import EndRows, StartRows

_TASK_START_KEY = str(TaskStart.__struct_config__.tag).encode()


class BatchBuilder:
    def __init__(self) -> None:
        self.batch = EventBatch()
        self._starts, self._ends = StartRows(), EndRows()
        self._predecoder = Predecoder()

    def add(self, event: Event, line: bytes) -> None:
        """Add the next line. If that raises a decoding error, nothing has been added."""
        batch = self.batch
        if type(event) is TaskEnd:
            self._ends.add(event, line)
            batch.order.append(TASK_END)
            batch.keys.append(task_end_key(event.task_info.task_id))
        elif type(event) is TaskStart:
            self._starts.add(event)
            batch.order.append(TASK_START)
            batch.keys.append(_TASK_START_KEY)
        else:
            for predecoded in self._predecoder.predecode(event):
                batch.events.append(predecoded)
                batch.event_lines.append(batch.lines + 1)
                batch.order.append(OTHER_EVENT)
            batch.keys.append(event_key(line))

    def finish(self) -> EventBatch:
        self._predecoder.finish()
        self.batch.starts, self.batch.ends = self._starts.finish(), self._ends.finish()
        return self.batch
