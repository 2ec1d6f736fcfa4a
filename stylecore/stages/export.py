"""Writing a model as ONNX, checked in ONNX Runtime before it is handed over."""

import contextlib
import io
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stylecore.console import say
from stylecore.errors import StylecoreError, unknown
from stylecore.guides import Mode
from stylecore.nets.layers import plain
from stylecore.stages.models import load
from stylecore.storage import atomic
from stylecore.training.method import Graph
from stylecore.workspace import PathLike, user_path

_PRODUCER = "stylecore"
_TRACED, _CHECKED = (118, 150), ((64, 64), (101, 75))
_TOLERANCE, _SHARE_BEYOND = 4e-3, 0.01
"""Half a grey level. A mask's pixel that stands at the threshold can fall either way, and changes those around it."""


class _Exported(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.network, self.run = graph.network, graph.run

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return self.run(*inputs)


def export(
    run: PathLike, *, to: str | None = None, out: PathLike, mode: Mode = "latent", workspace: PathLike | None = None
) -> Path:
    """Writes the translation to the domain `to`, or a parser, with free height and width.

    For a method with styles, `mode` says whether the second input is a latent or a reference picture.
    """
    try:
        import onnx
        import onnxruntime
        import onnxscript  # noqa: F401 (torch's exporter needs it)
    except ImportError:
        raise StylecoreError('Export needs the extra `onnx`. In the checkout: pip install ".[onnx]"') from None
    model, path = load(run, workspace=workspace, device="cpu"), user_path(out)
    if model.needs != "classes":
        if to is None:
            raise StylecoreError(f"Name the target with --to: {', '.join(model.card.spec.domains)}.")
        model.check_domain(to)
    if mode not in ("latent", "reference"):
        raise unknown("mode", mode, ["latent", "reference"])
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise StylecoreError(f"The model needs a file name that ends in .onnx, not {path}.")
    if path.exists() and path.stat().st_size and not _is_ours(onnx, path):
        raise StylecoreError(f"{path} exists and was not made by stylecore. Choose another name.")

    graph = model.translator.graph(to or "", mode)
    proto = _traced(graph)
    proto.producer_name = _PRODUCER
    about = {"run": model.card.run, "method": model.card.spec.method, "target_domain": to, "terms": model.card.terms}
    onnx.helper.set_model_props(proto, {key: value for key, value in about.items() if value})
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(data := proto.SerializeToString(), providers=["CPUExecutionProvider"])
    largest = 0.0
    for shape in _CHECKED:
        inputs = _inputs(graph, shape)
        theirs = session.run(None, {name: tensor.numpy() for name, tensor in zip(graph.inputs, inputs, strict=True)})
        with torch.no_grad():
            errors = [np.abs(ours.numpy() - other) for ours, other in zip(graph.run(*inputs), theirs, strict=True)]
        largest = max(largest, *(float(error.max()) for error in errors))
        if not all(np.mean(error <= _TOLERANCE) >= 1 - _SHARE_BEYOND for error in errors):
            raise StylecoreError(f"ONNX Runtime differs from PyTorch by {largest:.1e}, so nothing was written.")
    with atomic(path) as temporary:
        temporary.write_bytes(data)
    say(f"Wrote {path}: {', '.join(graph.inputs)} to {', '.join(graph.outputs)}; within {largest:.1e} of PyTorch.")
    return path


def _is_ours(onnx: Any, path: Path) -> bool:
    with contextlib.suppress(Exception):  # Protobuf has its own errors.
        return onnx.load(path, "protobuf", load_external_data=False).producer_name == _PRODUCER
    return False


def _inputs(graph: Graph, shape: tuple[int, int]) -> list[Tensor]:
    shape = (shape[0] + 2 * (graph.least_side - 1), shape[1] + 2 * (graph.least_side - 1))
    random, inputs = torch.Generator().manual_seed(0), []
    for name, form in graph.inputs.items():
        values = torch.rand((1, form, *shape) if isinstance(form, int) else form, generator=random) * 2 - 1
        if name == "masks":
            values.fill_(-1)[:, 0, shape[0] // 2 :, shape[1] // 3 : shape[1] // 2] = 1
        inputs.append(values)
    return inputs


def _traced(graph: Graph) -> Any:
    free = dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)
    sizes = [free if isinstance(form, int) else {} for form in graph.inputs.values()]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with plain(), torch.no_grad(), warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            _Exported(graph).eval(),
            (_inputs(graph, _TRACED),),
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            dynamic_shapes=(sizes,),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # They hold stack traces, with this machine's paths.
    return proto
