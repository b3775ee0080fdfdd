"""Decodes a log's blocks in order, with the help of other processes once the log proves large."""

import atexit
import gc
import mmap
import multiprocessing
import os
import pickle
import signal
from collections import deque
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, cycle
from multiprocessing.connection import Connection
from pathlib import Path

from uimeta.processes import start_child
from uimeta.replay.batch import EventBatch
from uimeta.replay.engine import decode

# Larger blocks cost more in page faults and cache misses than they save in batches.
BLOCK_BYTES = 1 << 20
# A new interpreter would take as long to start as a log of 40 MB takes to decode. Forking is safe here, because a
# helper only computes: it uses no store, thread or lock of its parent.
_FORK = multiprocessing.get_context("fork")
# A shorter log does not repay the fork.
_BYTES_BEFORE_HELPERS = 2 << 20
# Replay itself then takes all of one core.
MAX_HELPERS = 3
_SLOTS_PER_HELPER = 4
# A block ends with a whole chunk and a whole line. Pages that none reaches cost nothing.
_SLOT_BYTES = 6 * BLOCK_BYTES
_REUSED_BUFFER_BYTES = 12 << 20

# Helpers wait here for the next log. After each fork, both processes must copy thousands of shared pages.
_idle_helpers: list["_Helper"] = []


def prepare_for_replay() -> None:
    """Build the decoder and tune the use of memory, in a process that only replays."""
    decode(b"")
    # Replay makes millions of short-lived objects and hardly any cycles.
    gc.freeze()
    gc.set_threshold(100_000)
    # Once glibc has freed a buffer this large, it reuses smaller ones instead of having the kernel map each anew.
    bytes(_REUSED_BUFFER_BYTES)


def batches(blocks: Iterator[bytes], helpers: int) -> Iterator[EventBatch]:
    size = 0
    for block in blocks:
        if helpers and (size >= _BYTES_BEFORE_HELPERS or (_idle_helpers and len(block) >= BLOCK_BYTES)):
            yield from _with_helpers(chain([block], blocks), min(helpers, MAX_HELPERS))
        else:
            yield decode(block)
            size += len(block)


@dataclass
class _Pending:
    batch: EventBatch | None = None
    helper: "_Helper | None" = None

    def result(self) -> EventBatch:
        while self.batch is None:
            assert self.helper
            self.helper.receive()
        return self.batch


def _with_helpers(blocks: Iterator[bytes], count: int) -> Iterator[EventBatch]:
    pending: deque[_Pending] = deque()
    max_pending = _SLOTS_PER_HELPER * (count + 1)
    with ExitStack() as stack:
        helpers = [stack.enter_context(_borrowed_helper()) for _ in range(count)]
        for block in blocks:
            if len(block) > _SLOT_BYTES:
                # Such a block has a huge line, and only one of those is held at a time.
                while pending:
                    yield pending.popleft().result()
                yield decode(block)
                continue
            # Batches are handed on one at a time, and only once the helpers have work to do meanwhile.
            while True:
                free = [helper for helper in helpers if helper.has_room()]
                if len(pending) < max_pending and (free or not pending or not pending[0].batch):
                    break
                yield pending.popleft().result()
            # While the helpers are behind, this process does its share.
            pending.append(free[0].send(block) if free else _Pending(decode(block)))
        yield from (block.result() for block in pending)


def _take_idle_helper() -> "_Helper | None":
    # Another thread may take the last one at any moment.
    with suppress(IndexError):
        while not (helper := _idle_helpers.pop()).is_alive:
            helper.close()
        return helper
    return None


def _close_idle_helpers() -> None:
    while helper := _take_idle_helper():
        helper.close()


atexit.register(_close_idle_helpers)
# A copy of this process would share their pipes and slots, and end them when it exits.
os.register_at_fork(before=_close_idle_helpers)


@contextmanager
def _borrowed_helper() -> Iterator["_Helper"]:
    helper = _take_idle_helper() or _Helper()
    try:
        yield helper
    except BaseException:
        helper.close()
        raise
    _idle_helpers.append(helper)


class _Helper:
    """A process that finds blocks in shared memory, and leaves their batches in their place.

    A process pool will not do: its threads wait for the GIL while replay runs, and leave the helper idle half the time.
    """

    def __init__(self) -> None:
        # Both processes use the slots in turn.
        self._free = deque(memoryview(mmap.mmap(-1, _SLOT_BYTES)) for _ in range(_SLOTS_PER_HELPER))
        self._busy: deque[tuple[memoryview, _Pending]] = deque()
        self._pipe, its_end = _FORK.Pipe()
        self._process = _FORK.Process(target=_help, args=(self._free, its_end), daemon=True)
        self._process.start()
        its_end.close()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def has_room(self) -> bool:
        while self._busy and self._pipe.poll():
            self.receive()
        return bool(self._free)

    def send(self, block: bytes) -> _Pending:
        slot, pending = self._free.popleft(), _Pending(helper=self)
        slot[: len(block)] = block
        # `receive` tells of a helper's death.
        with suppress(ConnectionError):
            self._pipe.send(len(block))
        self._busy.append((slot, pending))
        return pending

    def receive(self) -> None:
        try:
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise BrokenProcessPool("a process that helped to decode has died") from None
        slot, pending = self._busy.popleft()
        pending.batch = pickle.loads(slot[:reply] if isinstance(reply, int) else reply)
        self._free.append(slot)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _help(slots: deque[memoryview], pipe: Connection) -> None:
    # The fork has copied the handler of the program that calls us.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    start_child(prepare_for_replay)
    _close_inherited_files(pipe)
    for slot in cycle(slots):
        length = pipe.recv()
        pickled = pickle.dumps(decode(bytes(slot[:length])), pickle.HIGHEST_PROTOCOL)
        if fits := len(pickled) <= len(slot):
            slot[: len(pickled)] = pickled
        pipe.send(len(pickled) if fits else pickled)


def _close_inherited_files(pipe: Connection) -> None:
    """Let go of the log that the parent was reading, so that deleting it frees its room on disk."""
    parent = multiprocessing.parent_process()
    assert parent
    kept = {0, 1, 2, pipe.fileno(), parent.sentinel}
    # The limit on open files can be in the billions, so only the open ones are tried.
    for descriptor in {int(path.name) for path in Path("/dev/fd").iterdir()} - kept:
        # One of them was the listing's own, and is closed already.
        with suppress(OSError):
            os.close(descriptor)
