"""Executors, and the other processes of an application."""

from uimeta.model.jobs import TaskCounts
from uimeta.model.kinds import Row, Rows
from uimeta.model.metrics import Metrics

DRIVER = "driver"


class StorageMemory(Row, gc=False):
    total_on_heap: int
    total_off_heap: int
    used_on_heap: int = 0
    used_off_heap: int = 0


class Executor(Row, kw_only=True, eq=False):
    id: str
    host: str | None = None
    host_port: str | None = None
    add_ms: int
    remove_ms: int | None = None
    remove_reason: str | None = None
    cores: int = 0
    max_tasks: int = 0
    resource_profile_id: int = 0
    # These are the addresses of each resource, such as the numbers of its GPUs.
    resources: dict[str, list[str]] = {}
    logs: dict[str, str] = {}
    attributes: dict[str, str] = {}
    tasks: TaskCounts
    task_ms: int = 0
    metrics: Metrics
    peaks: list[int] | None = None
    rdd_blocks: int = 0
    max_memory_bytes: int = 0
    memory_bytes: int = 0
    disk_bytes: int = 0
    storage_memory: StorageMemory | None = None
    excluded: bool = False
    excluded_in_stages: list[int] = []

    @property
    def active(self) -> bool:
        return self.remove_ms is None

    @property
    def address(self) -> str | None:
        return self.host_port or self.host

    @property
    def host_name(self) -> str:
        """Its host, which is taken from its address if only a block manager's event named it."""
        return self.host or (self.host_port or "").rpartition(":")[0]


class Process(Row):
    """A process that runs no tasks, such as YARN's application master."""

    id: str
    host_port: str
    cores: int
    add_ms: int
    logs: dict[str, str]


# Executors are keyed in the order in which they were first seen.
EXECUTORS = Rows("executors", Executor)
PROCESSES = Rows("processes", list[Process])
