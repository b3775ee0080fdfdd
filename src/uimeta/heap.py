"""Keeps the resident memory of a long-lived process close to what it uses. Only glibc's allocator needs this help."""

import ctypes
import gc
import platform
import threading
import time

_M_ARENA_MAX = -8
_TIDYING_SECONDS = 30
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_heap() -> None:
    """Makes all threads share a heap. By default there are eight for each core, and none reuses what another freed."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_free_pages() -> None:
    """Returns the gaps in the heap to the system. A cache leaves many as its entries give way to smaller ones."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def keep_tidy(every_seconds: float = _TIDYING_SECONDS) -> None:
    """Starts a thread that gives back what finished replays have left: their reference cycles, and gaps in the heap."""

    def tidy() -> None:
        while True:
            time.sleep(every_seconds)
            gc.collect()
            release_free_pages()

    threading.Thread(target=tidy, name="tidying", daemon=True).start()
