"""Child processes that never outlive their parent, and a pool in which a process that dies fails only its own work."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from ctypes import c_int64
from functools import partial
from itertools import islice
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, TypeVar

from uimeta.errors import UimetaError, describe_error

T = TypeVar("T")
Item = TypeVar("Item")

# Forking would copy the locks of the server's and the stores' threads.
SPAWN = multiprocessing.get_context("spawn")

_WARM_UP_SECONDS = 0.5
# A pool that is closing waits this long for the work that was started in the background.
_BACKGROUND_SECONDS = 5
_READING_THREADS = 8

# Through this counter, a worker process tells its parent how far it has come.
_progress = c_int64()


class ProcessDied(UimetaError):
    def __init__(self) -> None:
        super().__init__("its process died; it may have run out of memory")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def report_progress(amount: int) -> None:
    """Sets the `progress` that the parent sees on the calling `WorkerProcess`."""
    _progress.value = amount


class _Spawner(SpawnContext):
    """Remembers the processes of an executor, which offers a way to end them only from Python 3.14."""

    def __init__(self) -> None:
        self.processes: list[SpawnProcess] = []

    def Process(self, *arguments: Any, **options: Any) -> SpawnProcess:  # type: ignore[override]
        self.processes.append(process := SpawnProcess(*arguments, **options))
        return process


class WorkerProcess:
    """One process of a pool. It has an executor of its own, because a death fails all the work of an executor."""

    def __init__(self, prepare: Callable[[], None] | None) -> None:
        self.progress = SPAWN.RawValue(c_int64)
        # Set it to False to have the process replaced, which gives its memory back.
        self.reusable = True
        self.background: list[Future[Any]] = []
        self._spawner = _Spawner()
        self._new_executor = partial(ProcessPoolExecutor, 1, self._spawner, _start_worker, (self.progress, prepare))
        self._executor = self._new_executor()
        self._died = self._killed = False

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Runs a function in the process and returns its result."""
        try:
            return self._executor.submit(function, *arguments).result()
        except (BrokenProcessPool, MemoryError):
            self.reusable, self._died = False, True
            raise ProcessDied from None

    def restart_if_dead(self) -> None:
        """Replaces a process that died in `call`, unless its pool has been closed."""
        if self._died and not self._killed:
            self.retire()
            self._executor, self._died = self._new_executor(), False

    def start(self, function: Callable[..., object], *arguments: Any) -> None:
        """Runs a function in the process without waiting for it. It is dropped if the process is gone."""
        with suppress(RuntimeError):
            self.background = [self._executor.submit(function, *arguments)]

    def retire(self) -> None:
        self._executor.shutdown(wait=False)

    def kill(self) -> None:
        self._killed = True
        for process in self._spawner.processes:
            if process.pid:
                process.terminate()
        self._executor.shutdown(cancel_futures=True)


class ProcessPool:
    """Lends at most `limit` processes at once. Each starts when it is first needed, and runs `prepare`. Thread-safe."""

    def __init__(self, limit: int, prepare: Callable[[], None] | None = None) -> None:
        self._prepare = prepare
        self._threads = ThreadPoolExecutor(limit, "pool")
        self._lock = threading.Lock()
        self._idle: list[WorkerProcess] = []
        self._busy: set[WorkerProcess] = set()
        self._closed = False

    def warm_up(self) -> None:
        """Starts one process ahead of need, so that the first piece of work does not wait for it."""
        process = WorkerProcess(self._prepare)
        process.start(int)
        wait(process.background, _WARM_UP_SECONDS)
        with self._lock:
            self._idle.append(process)

    def submit(self, use: Callable[[WorkerProcess], T]) -> "Future[T]":
        """Calls `use` on a thread of this process, with a worker process that is its own until it returns."""
        return self._threads.submit(self._lend, use)

    def close(self) -> None:
        """Abandons all work, after a short wait for what `WorkerProcess.start` began."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            processes, self._idle = [*self._idle, *self._busy], []
        wait([future for process in processes for future in process.background], _BACKGROUND_SECONDS)
        for process in processes:
            process.kill()

    def _lend(self, use: Callable[[WorkerProcess], T]) -> T:
        with self._lock:
            process = self._idle.pop() if self._idle else WorkerProcess(self._prepare)
            self._busy.add(process)
        process.progress.value = 0
        try:
            return use(process)
        finally:
            with self._lock:
                self._busy.discard(process)
                if reusable := process.reusable and not self._closed:
                    self._idle.append(process)
            if not reusable:
                process.retire()


def spare_cores() -> int:
    """The cores that a command may give to helpers. A pool's worker has none, since the pool uses them."""
    return 0 if multiprocessing.parent_process() else usable_cores() - 1


def in_processes(
    work: Callable[[Item], T], items: Sequence[Item], jobs: int, failed: Callable[[Item, str], T]
) -> Iterator[T]:
    """Yields the result of `work` for each item as it is ready. `failed` makes one from the reason why there is none.

    One job or one item needs no other process. An item is started only while the caller asks for more results.
    """

    def result_of(item: Item, process: WorkerProcess | None) -> T:
        try:
            return process.call(work, item) if process else work(item)
        except Exception as error:
            return failed(item, describe_error(error))

    if min(jobs, len(items)) <= 1:
        yield from (result_of(item, None) for item in items)
        return
    with closing(ProcessPool(jobs)) as pool:
        waiting = (pool.submit(partial(result_of, item)) for item in items)
        running: set[Future[T]] = set()
        try:
            while running := running | set(islice(waiting, jobs - len(running))):
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            # An item that has begun, such as the deletion of a log's parts, is allowed to end.
            wait(running)


def overlapping(work: Callable[[Item], T], items: Sequence[Item], is_local: bool) -> Iterator[T]:
    """Yields the result of `work` for each item, in order. Its waits for a store that is not local overlap."""
    return map(work, items) if is_local or len(items) <= 1 else reading_ahead(work, items, len(items))


def reading_ahead(work: Callable[[Item], T], items: Iterable[Item], count: int = _READING_THREADS) -> Iterator[T]:
    """Yields the result of `work` for each item, in order. Only `count` results are made before they are asked for."""
    threads = ThreadPoolExecutor(_READING_THREADS)
    try:
        started = (threads.submit(work, item) for item in items)
        ahead = deque(islice(started, count))
        while ahead:
            ahead.extend(islice(started, 1))
            yield ahead.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)


def start_child(prepare: Callable[[], None] | None) -> None:
    """Makes the calling child process end with its parent."""
    # Ctrl-C reaches the whole process group, and is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if prepare:
        prepare()


def _start_worker(progress: c_int64, prepare: Callable[[], None] | None) -> None:
    global _progress
    _progress = progress
    start_child(prepare)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
