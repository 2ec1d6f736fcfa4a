"""One run on several processes under torchrun. With one process, every function here does nothing.

Every rank draws the whole batch and the same random numbers, works on its share, and averages gradients with the
others. All ranks therefore hold the same state, and the leader's checkpoint resumes on any number of them.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from importlib import import_module

import torch
from torch import Tensor, distributed

from stylecore.context import holding

_LONGEST_WAIT = timedelta(hours=12)
"""The others wait while the leader validates, or waits for the run's lock."""
_replicated = ContextVar("replicated", default=False)


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def is_leader() -> bool:
    return count() == 1 or distributed.get_rank() == 0


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    if count() > 1 or "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Imported later, as optimisers do, this would keep the group in its default arguments. The group's threads would
    # then outlive the block, and now and then abort the process as it exits.
    import_module("torch.distributed.nn")
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def replicated() -> AbstractContextManager[None]:
    """Every rank does all of the work in this block, for samples that cannot be dealt out evenly."""
    return holding(_replicated, True)


def sharing() -> int:
    """How many ranks share the present work."""
    return 1 if _replicated.get() else count()


def share(whole: Tensor) -> Tensor:
    return whole.chunk(count())[distributed.get_rank()] if sharing() > 1 else whole


def gathered(own: Tensor) -> Tensor:
    if sharing() == 1:
        return own
    parts = [own.new_empty(own.shape) for _ in range(count())]
    distributed.all_gather(parts, own.contiguous())
    return torch.cat(parts)


def average(tensors: Iterable[Tensor]) -> None:
    """In place, in one exchange."""
    if count() > 1:
        tensors = list(tensors)
        joint = torch.cat([tensor.flatten() for tensor in tensors]) / count()
        distributed.all_reduce(joint)
        for tensor, part in zip(tensors, joint.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def any_says(flag: bool) -> bool:
    vote = torch.tensor(float(flag))
    average([vote])
    return bool(vote)


def wait() -> None:
    any_says(False)
