"""Running an experiment on a schedule."""

from contextlib import nullcontext
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal
from prefect import flow
from prefect.client.schemas.objects import State
from prefect.client.schemas.schedules import CronSchedule
from prefect.settings import PREFECT_API_URL
from prefect.states import Completed
from prefect.types.entrypoint import EntrypointType

from stylecore.console import say
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError
from stylecore.flows.cluster import check_cluster
from stylecore.flows.experiments import pipeline
from stylecore.flows.server import lasting_server, require_server
from stylecore.stages.alerts import alert
from stylecore.stages.experiment import Experiment
from stylecore.storage import fingerprint, is_locked, try_lock
from stylecore.workspace import PathLike, Workspace, user_path


@flow(persist_result=False)
def tick(
    experiment: str, workspace: str | None = None, device: str | None = None, cluster: str | None = None
) -> State[Any]:
    """Runs the experiment file as it is now, unless it is still running from before."""
    space = Workspace.at(workspace)
    try:
        name = Experiment.load(experiment).name
    except StylecoreError as error:  # Such as a source that has gone.
        if webhook := Experiment.webhook_in(experiment):
            alert(webhook, user_path(experiment).name, str(error))
        raise
    with try_lock(space.lock(f"tick-{name}")) as is_free:
        if not is_free or is_locked(space.lock(f"experiment-{name}")):
            say(f"Skipped a tick: {name} is still running.")
            return Completed(name="Skipped", message="The experiment is still running.")
        results = pipeline.fn(experiment, workspace=space.root, device=device, cluster=cluster)
    say(f"Report: {results.page}")
    return Completed(message=f"Report: {results.page}")


def serve(
    experiment: PathLike,
    *,
    cron: str | None = None,
    timezone: str | None = None,
    port: int = 4200,
    workspace: PathLike | None = None,
    device: str | None = None,
    cluster: str | None = None,
) -> None:
    """Runs an experiment file at every tick of `cron`, in this machine's time zone, until it is interrupted.

    It uses the server in PREFECT_API_URL, or else starts one on loopback at `port`.
    """
    plan, space = Experiment.load(experiment), Workspace.at(workspace)
    check_cluster(cluster) if cluster else pick_device(device)
    cron = cron or plan.schedule.cron
    schedules = [_schedule(cron, timezone or tzlocal.get_localzone_name() or "UTC")] if cron else []
    parameters = {"experiment": str(user_path(experiment).absolute()), "workspace": str(space.root)}
    with nullcontext() if PREFECT_API_URL.value() else lasting_server(port):
        address = require_server()
        when = f"at `{cron}` ({schedules[0].timezone})" if cron else "on request only, since there is no --cron"
        say(f"Serving {plan.name} {when}. Prefect is at {address}. Ctrl-C stops it.")
        tick.serve(
            # One server may have several workspaces' experiments of one name.
            f"{plan.name}-{fingerprint(parameters)[:6]}",
            schedules=schedules,
            parameters=parameters | {"device": device, "cluster": cluster},
            print_starting_message=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


def _schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise StylecoreError(f"Unknown time zone {timezone!r}. Give one like Europe/Paris.") from None
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise StylecoreError(f'{cron!r} is not a cron line. "0 2 * * *", in quotes, means each night at 2.') from None
