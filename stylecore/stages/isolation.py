"""Running a stage in a process of its own, which can be ended if it hangs, and does not outlive its parent."""

import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from stylecore import console
from stylecore.errors import StylecoreError
from stylecore.tether import stop_with_parent

T = TypeVar("T")
_POLL_SECONDS, _GRACE_SECONDS = 0.1, 10


def isolated(work: Callable[[], T], stall_minutes: float | None, stop: Callable[[], bool] | None = None) -> T:
    """`work` must pickle. It fails after `stall_minutes` in which no progress bar moved, or when `stop` says so."""
    with tempfile.TemporaryDirectory(prefix="stylecore-") as folder:
        pulse, answer = Path(folder, "pulse"), Path(folder, "answer")
        with subprocess.Popen([sys.executable, "-m", __name__, folder], stdin=subprocess.PIPE) as child:
            assert child.stdin
            try:
                pickle.dump(work, child.stdin)
                child.stdin.flush()
                while child.poll() is None and not (stop and stop()):
                    if stall_minutes and pulse.exists() and time.time() - pulse.stat().st_mtime > 60 * stall_minutes:
                        child.terminate()
                        with suppress(subprocess.TimeoutExpired):
                            child.wait(min(_GRACE_SECONDS, 60 * stall_minutes))
                        child.kill()
                        raise StylecoreError(f"It made no progress for {stall_minutes:g} minutes, and was stopped.")
                    time.sleep(_POLL_SECONDS)
            finally:
                child.terminate()  # It saves a checkpoint and leaves.
                child.wait()
        if not answer.exists():
            raise StylecoreError(
                f"Its process ended with the status {child.returncode}; -9 often means a lack of memory."
            )
        result, error = pickle.loads(answer.read_bytes())
    if error:
        raise error
    return result


def _serve(folder: Path) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    work = pickle.load(sys.stdin.buffer)
    stop_with_parent()
    console.listeners.append((folder / "pulse").touch)
    (folder / "pulse").touch()
    outcome: tuple[Any, Exception | None]
    try:
        outcome = work(), None
    except Exception as error:
        if not isinstance(error, StylecoreError | OSError):
            traceback.print_exc()
        outcome = None, error
    (folder / "answer").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
