"""Independent runs on several GPUs at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


def side_by_side(work: Callable[[T, Callable[[], bool]], None], items: Sequence[T], lanes: int) -> None:
    """Threads take no signals, so when this one does, it tells their processes to stop."""
    stop, pool = threading.Event(), ThreadPoolExecutor(lanes)
    try:
        for future in [pool.submit(copy_context().run, work, item, stop.is_set) for item in items]:
            future.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
