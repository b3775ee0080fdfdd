"""Work that goes on beside the follower, on threads of its own."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def in_background(name: str, loops: Iterable[Callable[[threading.Event], None]]) -> Iterator[None]:
    """Runs each loop until its event is set at the end of the block. None is waited for."""
    stopped = threading.Event()
    for loop in loops:
        threading.Thread(target=loop, args=(stopped,), name=name, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
