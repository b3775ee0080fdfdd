"""Keeps a server's resident memory close to what it uses. Only glibc's allocator needs this help."""

import ctypes
import platform

_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_heap() -> None:
    """Makes all threads share a heap. By default there are eight for each core, and none reuses what another freed."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_free_pages() -> None:
    """Returns the gaps in the heap to the system. A cache leaves many as its entries give way to smaller ones."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
