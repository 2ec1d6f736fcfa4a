"""Reading the authors' checkpoints. Only tensors are taken from them: no code in a file is run."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from stylecore.errors import StylecoreError
from stylecore.workspace import PathLike, user_path

MAX_BYTES = 4 << 30
Weights = dict[str, Tensor]


def read_checkpoint(path: Path) -> Mapping[Any, Any]:
    if not path.is_file():
        raise StylecoreError(f"The checkpoint {path} does not exist, or is not a file.")
    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if size <= MAX_BYTES and (member := archive.testzip()):
                    raise zipfile.BadZipFile(f"the checksum of {member} differs")
        if size > MAX_BYTES:
            raise StylecoreError(f"{path} holds more than the limit of {MAX_BYTES >> 30} GiB.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            content = torch.load(file, map_location="cpu", weights_only=True)
    except (StylecoreError, PermissionError):
        raise
    except Exception as error:  # Unpickling reports damage with many exception types.
        if isinstance(error, pickle.UnpicklingError) and (code := re.search(r"GLOBAL (\S+)", str(error))):
            raise StylecoreError(f"{path} is refused: it asks to run code ({code[1]}), and none was run.") from None
        raise StylecoreError(f"{path} is not a PyTorch checkpoint, or is damaged or cut short.") from error
    if not isinstance(content, Mapping):
        raise StylecoreError(f"{path} holds a {type(content).__name__}, not a dictionary of weights.")
    return content


def tensors_of(state: Any, what: str) -> Weights:
    """A state dict's tensors, under the names that they have without `DataParallel`."""
    if not isinstance(state, Mapping):
        raise StylecoreError(f"The checkpoint has no {what}.")
    return {str(key).removeprefix("module."): value for key, value in state.items() if isinstance(value, Tensor)}


def fitted(weights: Weights, expected: Mapping[str, Tensor], what: str) -> Weights:
    """Exactly the tensors that a network has, each of its shape and finite."""
    result = {}
    for name, like in expected.items():
        if name.endswith("num_batches_tracked"):  # Old files lack it, and nothing reads it.
            result[name] = torch.tensor(0)
            continue
        if name not in weights:
            raise StylecoreError(f"This is not {what}: it lacks {name}.")
        tensor = weights[name]
        if tensor.shape != like.shape:
            raise StylecoreError(
                f"This is not {what}: {name} has the shape {list(tensor.shape)}, not {list(like.shape)}."
            )
        # A view can claim any size, with few bytes behind it.
        is_dense = (
            tensor.is_cpu and tensor.layout == torch.strided and tensor.untyped_storage().nbytes() >= tensor.nbytes
        )
        if not (is_dense and tensor.is_floating_point() and tensor.float().isfinite().all()):
            raise StylecoreError(f"The checkpoint's {name} does not hold finite numbers.")
        result[name] = tensor.detach().to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    return result


def landmark_weights(file: PathLike, network: nn.Module) -> Weights:
    """From `wing.ckpt`, or from a StarGAN v2 checkpoint's `fan` entry."""
    content = read_checkpoint(user_path(file))
    state = tensors_of(content.get("state_dict", content.get("fan", content)), "landmark network")
    return fitted(state, network.state_dict(), "the landmark network")
