"""How the History Server searches its table of tasks."""

import time
from collections.abc import Callable

import numpy as np

from uimeta.columns import Ints, Mask
from uimeta.views.number_search import where_digits, where_shown
from uimeta.views.spark_text import duration_text, size_text
from uimeta.views.task_ranks import KNOWN_AT_ANY_END
from uimeta.views.tasks import Tasks


def _date_text(pattern: str, seconds: int) -> str:
    return time.strftime(pattern, time.localtime(seconds))


_SEARCHED_TIMES = ("deserialize_ms", "run_ms", "gc_ms", "serialize_ms", "fetch_wait_ms")
_SEARCHED_SIZES = (
    *("memory_spill_bytes", "disk_spill_bytes", "peak_execution_bytes", "input_bytes", "output_bytes"),
    *("remote_bytes", "shuffle_read_bytes", "shuffle_write_bytes"),
)
_SEARCHED_COUNTS = ("input_records", "output_records", "shuffle_read_records", "shuffle_write_records")


def search(tasks: Tasks, text: str) -> Mask:
    """Which tasks have a cell that shows this text. Spark searches the letter d in place of a missing value."""
    text = text.lower()

    def shows(values: Ints, display: Callable[[int], str]) -> Mask:
        return where_shown(values, display, lambda shown: text in shown.lower())

    in_metrics = [
        *(shows(tasks[name], duration_text) for name in _SEARCHED_TIMES),
        *(shows(tasks[name], size_text) for name in _SEARCHED_SIZES),
        *(where_digits(tasks[name], text) for name in _SEARCHED_COUNTS),
        shows(tasks["shuffle_write_ns"] // 1_000_000, duration_text),
    ]
    found = [
        np.any(in_metrics, axis=0) & tasks.has_metrics,
        *(where_digits(tasks[name], text) for name in ("task_id", "index", "attempt")),
        *(shows(tasks[name], duration_text) for name in KNOWN_AT_ANY_END),
        shows(tasks["speculative"], lambda value: str(bool(value))),
        shows(tasks["launch_ms"] // 1000, lambda seconds: _date_text("%Y/%m/%d %H:%M:%S", seconds)),
        shows(tasks["result_fetch_ms"] // 1000, lambda s: _date_text("%a %b %d %H:%M:%S %Z %Y", s) if s > 0 else "d"),
        *(
            tasks.where(name, lambda label: text in label.lower())
            for name in ("executor_id", "host", "status", "locality")
        ),
        tasks.where("error", lambda label: text in (label.lower() or "d")),
    ]
    matches: Mask = np.any(found, axis=0)
    return matches
