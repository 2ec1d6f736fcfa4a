"""Prefect's servers, for when the user has none."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings

from stylecore.datasets.downloads import public
from stylecore.errors import StylecoreError
from stylecore.stages.review import require_free_port

_START_SECONDS = 180
_TETHERED_PREFECT = "import prefect.cli, stylecore.tether; stylecore.tether.stop_with_parent(); prefect.cli.app()"


@contextmanager
def _deaf_children(*numbers: int) -> Iterator[None]:
    """What starts in here ignores these signals, which a terminal or a service manager sends to a whole job.

    Otherwise a server dies first, and Prefect spends minutes trying to tell it so.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def start_server() -> None:
    """The temporary one, which is stopped when Python exits, unless there is a real one."""
    if PREFECT_API_URL.value():
        require_server()
        return
    with _deaf_children(signal.SIGINT):  # Prefect stops it with SIGTERM.
        get_client(sync_client=True)


def _answers() -> bool:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck() is None


def require_server() -> str:
    """The address of its pages."""
    address = public(PREFECT_API_URL.value())
    if not _answers():
        raise StylecoreError(f"The Prefect server at {address} does not answer. Start it, or unset PREFECT_API_URL.")
    return address.rstrip("/").removesuffix("/api")


@contextmanager
def lasting_server(port: int) -> Iterator[None]:
    """One with the scheduler and the pages, on loopback, for the length of the block."""
    require_free_port(port, "Prefect's server")
    address = f"http://127.0.0.1:{port}/api"
    arguments = ["--no-prompt", "server", "start", "--host=127.0.0.1", f"--port={port}"]
    command = [sys.executable, "-P", "-c", _TETHERED_PREFECT, *arguments]
    environment = os.environ | {"PREFECT_API_URL": address}
    with tempfile.TemporaryFile("w+") as log:
        with _deaf_children(signal.SIGINT, signal.SIGTERM):
            server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment)
        try:
            with temporary_settings({PREFECT_API_URL: address}):
                deadline = time.monotonic() + _START_SECONDS
                while not _answers():
                    if server.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise StylecoreError(f"Prefect's server did not start: {log.read().strip()[-300:]}")
                    time.sleep(0.3)
                yield
        finally:
            server.communicate()  # Closes its input, which stops it.
