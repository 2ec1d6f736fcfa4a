"""Ending a child process with its parent, however the parent ends."""

import os
import signal
import sys
import threading


def stop_with_parent() -> None:
    """Sends this process SIGTERM, blocked or not, once its standard input, a pipe from the parent, closes."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
