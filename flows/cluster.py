"""A Dask cluster, on which runs and the shards of the other stages are the units of work."""

import ipaddress
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from prefect import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings

from stylecore import leases
from stylecore.errors import StylecoreError
from stylecore.parallel import spreading
from stylecore.workspace import Workspace

if TYPE_CHECKING:
    from prefect_dask.task_runners import DaskTaskRunner

_CONNECT_SECONDS = 30


def _is_loopback(address: str) -> bool:
    host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_cluster(address: str) -> None:
    try:
        import prefect_dask  # noqa: F401
    except ImportError:
        raise StylecoreError('A cluster needs the extra `dask`. In the checkout: pip install ".[dask]"') from None
    if not (PREFECT_API_URL.value() or _is_loopback(address)):
        raise StylecoreError(
            "Workers on other machines report to a Prefect server. Set PREFECT_API_URL to one they reach."
        )


def _on_own_device(work: Callable[[Any], Any], device: str | None, shard: Any) -> Any:
    """A worker's own GPU is the first that it sees."""
    with leases.leased(next(iter(leases.gpus(device)), "cpu")):
        return work(shard)


@contextmanager
def connected(
    address: str, workspace: Workspace, device: str | None, stall_minutes: float | None
) -> Iterator["DaskTaskRunner"]:
    """Yields the runner for tasks. Within the block, the stages' shards go to the cluster too."""
    from distributed import Client
    from prefect_dask.task_runners import DaskTaskRunner

    check_cluster(address)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StylecoreError(f"There is no Dask scheduler at {address} ({error}).") from None

    def mapper(work: Callable[[Any], Any], shards: Sequence[Any], needs_device: bool) -> Iterator[Any]:
        work = partial(_on_own_device, work, device) if needs_device else work
        # Bound to its shard, so that Dask takes it as one call and does not look for tasks among the shard's items.
        futures = [client.submit(partial(work, shard), pure=False) for shard in shards]
        try:
            for future in futures:
                yield future.result(stall_minutes and 60 * stall_minutes)
        except TimeoutError:
            raise StylecoreError(f"The cluster finished no shard in {stall_minutes:g} minutes.") from None
        finally:
            client.cancel(futures)

    with client:
        workspace.root.mkdir(parents=True, exist_ok=True)
        if blind := [name for name, sees in client.run(os.path.isdir, str(workspace.root)).items() if not sees]:
            raise StylecoreError(f"The worker {blind[0]} cannot see {workspace.root}. Put it on a shared file system.")
        # Without the temporary server's address, each worker would start a server of its own.
        server: Any = {PREFECT_API_URL: str(get_client(sync_client=True).api_url)}
        with temporary_settings(server), spreading(mapper), DaskTaskRunner(address=address) as runner:
            yield runner
