"""A batch pipeline for image style transfer. Each command of the CLI is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stylecore.errors import StylecoreError as StylecoreError
    from stylecore.flows import demo as demo
    from stylecore.flows import run as run
    from stylecore.stages.evaluate import evaluate as evaluate
    from stylecore.stages.fuse import fuse as fuse
    from stylecore.stages.ingest import ingest as ingest
    from stylecore.stages.listing import contents as contents
    from stylecore.stages.score import score as score
    from stylecore.stages.train import train as train
    from stylecore.stages.translate import translate as translate
    from stylecore.stages.weights import weights as weights

# Imported on first use: torch and Prefect take seconds, and the stages must run without Prefect.
_HOMES = {
    "StylecoreError": "errors",
    "contents": "stages.listing",
    "demo": "flows",
    "run": "flows",
    **{name: f"stages.{name}" for name in ("evaluate", "fuse", "ingest", "score", "train", "translate", "weights")},
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stylecore' has no attribute {name!r}")
    return getattr(import_module(f"stylecore.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
