"""Executors, and the other processes of an application."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TypeVar

from markupsafe import Markup
from msgspec.structs import replace
from starlette.responses import Response

from uimeta.model.executors import Executor, Process, StorageMemory
from uimeta.model.failures import executor_loss
from uimeta.model.metrics import EXECUTOR_METRICS
from uimeta.server.ui.cells import size_or_dash
from uimeta.server.ui.formats import DURATION, ID, NUMBER, SIZE, TIME, Kind
from uimeta.server.ui.html import badge, expandable, link, log_links, note
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.tables import Column
from uimeta.server.ui.work_timelines import asked_window, is_lost, work_timeline
from uimeta.text import duration, number, percent, shorten, size
from uimeta.views.activity import Window
from uimeta.views.application import Application
from uimeta.views.cached_data import cached_data
from uimeta.views.task_counts import executor_task_counts

R = TypeVar("R")

pages = Pages()
TAB = pages.tab("Executors", "/executors/", 60)

_PEAKS = {
    "Peak JVM heap": "JVMHeapMemory",
    "Peak JVM off-heap": "JVMOffHeapMemory",
    "Peak on-heap execution": "OnHeapExecutionMemory",
    "Peak off-heap execution": "OffHeapExecutionMemory",
    "Peak on-heap storage": "OnHeapStorageMemory",
    "Peak off-heap storage": "OffHeapStorageMemory",
    "Peak direct pool": "DirectPoolMemory",
    "Peak mapped pool": "MappedPoolMemory",
    "Peak JVM RSS": "ProcessTreeJVMRSSMemory",
    "Peak Python RSS": "ProcessTreePythonRSSMemory",
}
# These numbers add up over executors. The keys are their titles.
_SUMMED: dict[str, tuple[Callable[[Executor], int], Kind]] = {
    title: (attrgetter(path), kind)
    for title, path, kind in [
        ("Cores", "cores", NUMBER),
        ("RDD blocks", "rdd_blocks", NUMBER),
        ("Storage memory", "memory_bytes", SIZE),
        ("Storage capacity", "max_memory_bytes", SIZE),
        ("Disk used", "disk_bytes", SIZE),
        ("Active tasks", "tasks.active", NUMBER),
        ("Failed tasks", "tasks.failed", NUMBER),
        ("Complete tasks", "tasks.succeeded", NUMBER),
        ("Total tasks", "tasks.started", NUMBER),
        ("Task time", "task_ms", DURATION),
        ("GC time", "metrics.gc_ms", DURATION),
        ("Input", "metrics.input_bytes", SIZE),
        ("Shuffle read", "metrics.shuffle_read_bytes", SIZE),
        ("Shuffle write", "metrics.shuffle_write_bytes", SIZE),
    ]
}
# Spark's own page marks an executor from this share of its task time.
_HIGH_GC_SHARE = 0.1
_NO_STORAGE = StorageMemory(0, 0)


def peak_columns(peaks_of: Callable[[R], list[int] | None], shown: Sequence[str] = ()) -> list[Column[R]]:
    def column(title: str, position: int) -> Column[R]:
        return Column(
            title, lambda row: ((p := peaks_of(row)) and p[position]) or None, SIZE, optional=title not in shown
        )

    return [column(title, EXECUTOR_METRICS.index(name)) for title, name in _PEAKS.items()]


def logs_column(page: AttemptPage, executor_id: Callable[[R], str]) -> list[Column[R]]:
    """Return the column of log links, or no column if no executor has logs."""
    logs = page.app.executor_logs()
    column: Column[R] = Column(
        "Logs",
        lambda row: " ".join(logs.get(executor_id(row), {}).values()),
        cell=lambda row: log_links(logs.get(executor_id(row), {})),
        sortable=False,
    )
    return [column] if any(logs.values()) else []


def _status(executor: Executor) -> str:
    if executor.active:
        return "Excluded" if executor.excluded else "Active"
    return "Lost" if is_lost(executor) else "Removed"


def _status_badge(executor: Executor) -> Markup:
    status = _status(executor)
    return badge(status, {"Lost": "bad", "Excluded": "warn"}.get(status, "idle"))


def _removal(executor: Executor) -> Markup:
    folded = expandable(executor.remove_reason, " ".join((executor.remove_reason or "").split()), None, 20_000, 400)
    return Markup('<div class="reason {}">{}</div>').format("bad" if is_lost(executor) else "idle", folded)


def _executors(app: Application) -> list[Executor]:
    """Return the executors, with counts and sizes that agree with the pages of stages and of storage."""
    cached = cached_data(app)
    return [replace(cached.corrected(row), tasks=executor_task_counts(app, row)) for row in app.executors()]


def _columns(page: AttemptPage, executors: list[Executor]) -> list[Column[Executor]]:
    def gc_time(executor: Executor) -> object:
        share = executor.metrics.gc_ms / (executor.task_ms or 1)
        return duration(executor.metrics.gc_ms) + note(share > _HIGH_GC_SHARE and percent(share), "bad")

    def used_of(used_bytes: int, total_bytes: int) -> Markup:
        return Markup(f'{size(used_bytes)} <span class="hint">/ {size(total_bytes)}</span>')

    cells: dict[str, Callable[[Executor], object]] = {
        "GC time": gc_time,
        "Storage memory": lambda e: used_of(e.memory_bytes, e.max_memory_bytes),
        "Failed tasks": lambda e: badge(number(e.tasks.failed), "bad") if e.tasks.failed else "0",
    }

    def summed(title: str) -> Column[Executor]:
        value, kind = _SUMMED[title]
        cell = cells.get(title, (lambda e: size_or_dash(value(e))) if kind is SIZE else None)
        hidden = title in ("Total tasks", "Storage capacity") or (
            title != "Storage memory" and not any(map(value, executors))
        )
        return Column(title, value, kind, cell=cell, optional=hidden)

    def heap(title: str, part: str) -> Column[Executor]:
        def value(executor: Executor, amount: str = "used") -> int:
            return int(getattr(executor.storage_memory or _NO_STORAGE, f"{amount}_{part}"))

        return Column(title, value, SIZE, cell=lambda e: used_of(value(e), value(e, "total")), optional=True)

    def resources(executor: Executor) -> str:
        return "; ".join(f"{name}: {', '.join(addresses)}" for name, addresses in executor.resources.items())

    def address(executor: Executor) -> object:
        reason = _removal(executor) if is_lost(executor) else note(shorten(executor.remove_reason or ""))
        return shorten(executor.address or "") + reason

    return [
        Column("Executor ID", lambda e: e.id, cell=lambda e: link(page.urls.executor(e.id), e.id)),
        Column("Address", lambda e: e.address, cell=address, wide=True),
        Column(
            "Status", _status, cell=_status_badge, choices=["Active", "Excluded", "Lost", "Removed"], help=_STATUS_HELP
        ),
        *map(summed, _SUMMED),
        heap("On-heap storage memory", "on_heap"),
        heap("Off-heap storage memory", "off_heap"),
        *peak_columns(lambda e: e.peaks, ["Peak JVM heap"] if any(e.peaks and e.peaks[0] for e in executors) else []),
        Column("Resources", resources, optional=not any(executor.resources for executor in executors)),
        Column("Resource profile", lambda e: e.resource_profile_id, ID, optional=True),
        Column("Add time", lambda e: e.add_ms, TIME, optional=True),
        Column("Remove time", lambda e: e.remove_ms, TIME, optional=True),
        *logs_column(page, lambda e: e.id),
        Column(
            "Removal reason",
            lambda executor: executor.remove_reason,
            cell=lambda executor: _removal(executor) if executor.remove_reason else "",
            aliases=["Loss reason"],
            optional=True,
            wide=True,
        ),
    ]


_STATUS_HELP = (
    "An executor is lost if it died, and removed if it was given back. "
    "Those that lasted until the log's last event count as active."
)
_PROCESS_COLUMNS: list[Column[Process]] = [
    Column("ID", lambda process: process.id),
    Column("Address", lambda process: process.host_port),
    Column("Cores", lambda process: process.cores, NUMBER),
    Column("Add time", lambda process: process.add_ms, TIME),
    Column("Logs", lambda p: " ".join(p.logs.values()), cell=lambda p: log_links(p.logs), sortable=False),
]


@pages.attempt("/executors/", TAB)
def executors(page: AttemptPage) -> Reply | Response:
    everyone, window = _executors(page.app), Window.of(page.app.attempt)
    groups: dict[str, list[Executor]] = {}
    for executor in everyone:
        groups.setdefault("Active" if executor.active else _status(executor), []).append(executor)
    groups = {**dict(sorted(groups.items())), "Total": everyone} if len(groups) > 1 else {"Total": everyone}
    summary = [
        (name, len(group), sum(e.excluded for e in group), [k.show(sum(map(v, group))) for v, k in _SUMMED.values()])
        for name, group in groups.items()
    ]
    return page.render(
        "executors.html",
        summed=list(_SUMMED),
        summary=summary,
        window=window,
        timeline=work_timeline(page, window),
        executors=page.table("executor", _columns(page, everyone), everyone),
        processes=page.table("process", _PROCESS_COLUMNS, page.app.processes()),
    )


@pages.attempt("/executors/timeline/")
def executors_timeline(page: AttemptPage) -> Reply:
    return Reply.of(work_timeline(page, asked_window(page, Window.of(page.app.attempt))))


@pages.attempt("/executors/executor/", TAB)
def executor(page: AttemptPage) -> Reply | Response:
    executor_id = page.text("id")
    if (executor := next((known for known in _executors(page.app) if known.id == executor_id), None)) is None:
        return page.nothing(f"Executor {executor_id[:100]}")
    peaks = dict(zip(EXECUTOR_METRICS, executor.peaks or [], strict=False))
    return page.render(
        "executor.html",
        executor=executor,
        status_badge=_status_badge(executor),
        loss=executor_loss(executor.id, executor.remove_reason),
        logs=page.app.log_links(executor),
        peaks={title: peaks[name] for title, name in _PEAKS.items() if peaks.get(name)},
    )
