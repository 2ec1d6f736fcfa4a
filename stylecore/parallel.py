"""Work in order: in threads, which Pillow, hashlib and file reads leave the GIL to, or in shards on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from stylecore.console import progress, pulse
from stylecore.context import holding

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S", bound=Sized)
Mapper = Callable[[Callable[[Any], Any], Sequence[Any], bool], Iterable[Any]]
"""Takes the work, its shards, and whether it runs a network."""

MAX_THREADS = 16
SHARD_SIZE = 128
_mapper: ContextVar[Mapper | None] = ContextVar("mapper", default=None)


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], *, ahead: int = 2, is_large: Callable[[R], bool] | None = None
) -> Generator[R, None, None]:
    """Like `map`, but runs up to `ahead` items per thread before their results are asked for.

    With `is_large`, it runs two items ahead until a result is not, and again after each that is.
    """
    threads = thread_count()
    window = 2 if is_large else ahead * threads
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while len(pending) >= window:
                result = pending.popleft().result()
                window = 2 if is_large and is_large(result) else ahead * threads
                pulse()
                yield result
        while pending:
            pulse()
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_shards(items: Sequence[T], size: int | None = None) -> list[Sequence[T]]:
    size = size or SHARD_SIZE
    return [items[start : start + size] for start in range(0, len(items), size)]


def spreading(mapper: Mapper) -> AbstractContextManager[None]:
    """Within the block, `spread` hands its shards to `mapper`, which may run them on other machines."""
    return holding(_mapper, mapper)


def spread(
    work: Callable[[S, Callable[[int], None]], R],
    shards: Sequence[S],
    label: str,
    *,
    threads: bool = False,
    here: bool = False,
) -> list[R]:
    """Each shard's result, in order. `work` reports its progress to its second argument.

    It must pickle, unless `here` keeps it off a cluster. `threads` is for work that runs no network, of which one
    machine takes several shards at once.
    """
    results = []
    with progress(label, sum(map(len, shards))) as advance:
        if here or (mapper := _mapper.get()) is None:
            return list((ordered_map if threads else map)(lambda shard: work(shard, advance), shards))
        for shard, result in zip(shards, mapper(partial(_unwatched, work), shards, not threads), strict=True):
            results.append(result)
            advance(len(shard))
    return results


def _unwatched(work: Callable[[S, Callable[[int], None]], R], shard: S) -> R:
    return work(shard, lambda amount: None)
