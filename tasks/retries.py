"""Which faults are worth another try. Every stage resumes, so a retry repeats no finished work."""

import errno
from typing import Any

import torch
from prefect.client.schemas.objects import State

from stylecore.console import say
from stylecore.errors import PassingError

RETRY_DELAYS_SECONDS = [5.0, 30.0, 120.0]
_PASSING_ERRNOS = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ENETDOWN, errno.ENETUNREACH)


def is_passing(error: BaseException) -> bool:
    """Networks, shared file systems and a GPU that another job has filled. Never a mistake or a bug."""
    passing = (PassingError, ConnectionError, TimeoutError, torch.OutOfMemoryError)
    return isinstance(error, passing) or (isinstance(error, OSError) and error.errno in _PASSING_ERRNOS)


def should_retry(task: Any, task_run: Any, state: State[Any]) -> bool:
    error = state.data
    if retry := isinstance(error, BaseException) and is_passing(error):
        say(f"A fault that may pass: {error}")
    return retry
