"""Reusing freed memory during a stage."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_depth = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc returns each large block to the system, which then clears it again for the next layer, page by page.

    That can take a third of a step. Within the block, freed memory is kept; at its end, it is returned.
    """
    global _depth
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        if not _depth:  # The values at which glibc's own tuning ends.
            for setting, value in ((_MMAP_MAX, 1 << 16), (_MMAP_THRESHOLD, 1 << 25), (_TRIM_THRESHOLD, 1 << 26)):
                libc.mallopt(setting, value)
            libc.malloc_trim(0)
