"""Giving pictures the style of others, by Gatys's method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike as OsPath
from typing import Any

from stylecore.console import say, track
from stylecore.devices import pick_device
from stylecore.errors import BadFileError, StylecoreError
from stylecore.files import distinct_stems
from stylecore.guides import Guide
from stylecore.images import MAX_PIXELS, resize
from stylecore.memory import reusing_memory
from stylecore.methods.gatys import Gatys
from stylecore.methods.model import Model
from stylecore.methods.spec import ModelCard, RunSpec
from stylecore.samples import MIN_SIZE, Sample
from stylecore.stages.outputs import Outcome, Request, translate_all
from stylecore.stages.photos import Input, from_files, require_apart
from stylecore.stages.styles import reference_file
from stylecore.workspace import FINAL, PathLike, Workspace, user_path


@reusing_memory()
def stylize(
    content: PathLike,
    style: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    weights: Sequence[float] | None = None,
    size: int | None = None,
    mask: PathLike | None = None,
    steps: int | None = None,
    backbone: str = "vgg19",
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Outcome:
    """Writes a picture to `out` if that ends in .png, else each picture to `out/<its relative path>.png`.

    `size` is the outputs' longer side, and `mask` the region to change. Outputs that are up to date are kept.
    """
    source, place, styles = user_path(content), user_path(out), [style] if isinstance(style, str | OsPath) else style
    config = Gatys.configure(
        "small", {"backbone": backbone, **({} if steps is None else {"steps": steps}), **(settings or {})}
    )
    guides = {FINAL: _blend(styles, [1] * len(styles) if weights is None else weights)}
    if size is not None and not MIN_SIZE <= size <= MAX_PIXELS**0.5:
        raise StylecoreError(f"The size must be from {MIN_SIZE} to {MAX_PIXELS**0.5:.0f} pixels, not {size}.")
    single = place.suffix == FINAL and not place.is_dir()
    if not single and (place.is_file() or place.suffix.lower() in (".jpg", ".jpeg", ".webp", FINAL)):
        raise StylecoreError(f"{place} must be a folder, or end in .png: outputs are PNG files.")
    if any(place.resolve() == user_path(given).resolve() for given in (content, *styles, mask or content)):
        raise StylecoreError(
            f"{place} is an input, which the output would replace or mix with. Choose another folder or name."
        )
    if not single:
        require_apart(source, place)
    inputs = from_files(source, place, Workspace.at(), masks=mask is not None, mask=mask)
    if single and len(inputs) > 1:
        raise StylecoreError(f"There will be {len(inputs)} pictures, so {place} must be a folder.")

    def load(item: Input) -> tuple[Sample, dict[str, str]]:
        sample = item.load().sample
        if mask is not None and sample.labels is None:
            raise BadFileError(f"it has no mask in {mask}")
        if size:
            sample = sample.mapped(partial(resize, scale=size / max(sample.picture.shape[:2])))
        return replace(sample, key=""), {"stylecore:backbone": config.backbone}

    stems = [place.with_suffix("")] if single else [place / stem for stem in distinct_stems(i.path for i in inputs)]
    requests = [Request(item.name, partial(load, item), stem, guides) for item, stem in zip(inputs, stems, strict=True)]
    about = {"method": "gatys", "revision": Gatys.revision, "preset": "small", "domains": (), "seed": 0}
    spec = RunSpec.checked(about | {"config": config.model_dump()})
    model = Model.of({}, ModelCard(run="gatys", experiment=None, step=0, spec=spec), "", pick_device(device))
    say(f"Gatys on {config.backbone}, {config.recipe} recipe, {config.steps} evaluations a picture.")
    return Outcome.of(track(translate_all(model, requests, "style"), "Stylizing", len(requests)), place)


def _blend(styles: Sequence[PathLike], weights: Sequence[float]) -> Guide:
    if not styles or len(weights) != len(styles):
        raise StylecoreError(
            f"Each style needs one weight, but there are {len(styles)} styles and {len(weights)} weights."
        )
    if not (min(weights) >= 0 and 0 < sum(weights) < float("inf")):
        raise StylecoreError("The styles' weights must be numbers of 0 or more, and not all 0.")
    references = [reference_file(user_path(style))[0] for style in styles]
    return Guide(tuple((part, weight / sum(weights)) for part, weight in zip(references, weights, strict=True)))
