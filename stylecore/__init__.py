"""A batch pipeline for image style transfer. Each command of the CLI is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stylecore.errors import StylecoreError as StylecoreError
    from stylecore.flows import demo as demo
    from stylecore.flows import run as run
    from stylecore.flows import serve as serve
    from stylecore.stages.clean import clean as clean
    from stylecore.stages.evaluate import evaluate as evaluate
    from stylecore.stages.evaluate import evaluate_all as evaluate_all
    from stylecore.stages.export import export as export
    from stylecore.stages.fuse import fuse as fuse
    from stylecore.stages.importing import import_model as import_model
    from stylecore.stages.ingest import ingest as ingest
    from stylecore.stages.listing import contents as contents
    from stylecore.stages.models import load as load
    from stylecore.stages.review import compare as compare
    from stylecore.stages.review import dashboard as dashboard
    from stylecore.stages.review import report as report
    from stylecore.stages.score import score as score
    from stylecore.stages.stylize import stylize as stylize
    from stylecore.stages.train import train as train
    from stylecore.stages.translate import translate as translate
    from stylecore.stages.weights import weights as weights

# Imported on first use: torch and Prefect take seconds, and the stages must run without Prefect.
_STAGES = ("clean", "evaluate", "export", "fuse", "ingest", "score", "stylize", "train", "translate", "weights")
_HOMES = {
    "StylecoreError": "errors",
    "contents": "stages.listing",
    "evaluate_all": "stages.evaluate",
    "import_model": "stages.importing",
    "load": "stages.models",
    "demo": "flows",
    "run": "flows",
    "serve": "flows",
    **dict.fromkeys(("compare", "dashboard", "report"), "stages.review"),
    **{name: f"stages.{name}" for name in _STAGES},
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stylecore' has no attribute {name!r}")
    return getattr(import_module(f"stylecore.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
