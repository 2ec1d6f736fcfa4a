"""Prefect's temporary server, for when there is no real one."""

import signal

from prefect import get_client


def start_server() -> None:
    """Starts it deaf to Ctrl-C, which a terminal sends to every process of a job.

    Otherwise it dies first, and Prefect spends minutes trying to tell it so. It is stopped when Python exits.
    """
    if hasattr(signal, "pthread_sigmask"):
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            get_client(sync_client=True)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
