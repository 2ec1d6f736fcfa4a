"""Translating a file, a folder or a dataset's split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from stylecore.console import say, track
from stylecore.datasets.reader import Dataset
from stylecore.devices import pick_device
from stylecore.errors import NothingToDoError, StylecoreError
from stylecore.files import Failure, distinct_stems
from stylecore.garments import CCP_LABELS, is_garment, label_values
from stylecore.methods.model_file import Model
from stylecore.samples import Sample
from stylecore.stages.fuse import Outfit, Wardrobe, regions_of
from stylecore.stages.outputs import FINAL, MASK, Outcome, Request, generated_mark, render, translate_all
from stylecore.stages.photos import Input, Photo, from_dataset, from_files, load_parser
from stylecore.stages.runs import load_model
from stylecore.workspace import PathLike, Workspace, user_path


def translate(
    run: PathLike,
    source: PathLike,
    *,
    to: str,
    out: PathLike,
    split: str | None = None,
    mask: PathLike | None = None,
    parser: PathLike | None = None,
    patterns: Mapping[str, PathLike] | None = None,
    fabric: Mapping[str, Any] | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Outcome:
    """Writes each input's translation, at its own size, to `out/<its relative path>.png`.

    `source` is a file, a folder or a dataset's name. Of a dataset, it takes the pictures of `split`
    (default: test) that are in the run's other domain. A garment run needs `mask` or `parser` for files,
    also writes the new mask, and can lay `patterns` on the result as `fuse` does.
    """
    space, folder, path = Workspace.at(workspace), user_path(out), user_path(source)
    model = load_model(run, space, chosen_device := pick_device(device))
    model.check_domain(to)
    worn = next(domain for domain in model.card.spec.domains if domain != to)
    masks = model.needs == "garments"
    if not masks and (mask or parser or patterns):
        raise StylecoreError(f"{model.card.run} does not follow garments, so it takes no mask, parser or pattern.")
    if folder.exists() and not folder.is_dir():
        raise StylecoreError(f"{folder} is a file. The outputs need a folder.")
    wardrobe = Wardrobe(patterns, fabric) if patterns else None

    if split or (not path.exists() and str(source).partition("@")[0] in space.dataset_names()):
        if mask or parser:
            raise StylecoreError("A dataset brings its own masks. Give the parser to `ingest` instead.")
        dataset = Dataset.open(space, str(source))
        inputs = from_dataset(dataset, dataset.required_rows(worn, split or "test"), masks=masks)
    else:
        if folder.resolve() == (path if path.is_dir() else path.parent).resolve() and (
            path.is_dir() or path.suffix.lower() == FINAL
        ):
            raise StylecoreError(f"Outputs in {folder} would replace or mix with the inputs. Choose another folder.")
        sought = [worn, *(name for name in (wardrobe.regions if wardrobe else ()) if not _is_new(name, to))]
        labeller = None if parser is None else load_parser(parser, space, chosen_device, sought)
        inputs = from_files(path, folder, space, masks=masks, mask=mask, parser=labeller)

    if wardrobe:
        recut = partial(_recut, model, worn, to, wardrobe.regions)
        return wardrobe.dress(inputs, recut, folder, generated_mark(model.card.run))

    def load(item: Input) -> tuple[Sample, dict[str, str]]:
        photo = item.load()
        if not masks:
            return photo.sample, {}
        return replace(photo.sample, labels=photo.garment(worn)), {"stylecore:mask": photo.mask_origin}

    stems = distinct_stems(item.path for item in inputs)
    requests = [
        Request(item.name, partial(load, item), folder / stem) for item, stem in zip(inputs, stems, strict=True)
    ]
    outcome, replaced = Outcome(), 0
    for result in track(translate_all(model, requests, to), f"Translating to {to}", len(requests)):
        if isinstance(result, Failure):
            outcome.add(result)
        else:
            outcome.outputs.append(result.request.path(FINAL))
            replaced += result.replaces
    if replaced:
        say(f"Replaced {replaced} outputs of other inputs, models or directions.")
    outcome.report(len(requests), folder)
    return outcome


def _is_new(region: str, garment: str) -> bool:
    """Whether a pattern's region means the garment that the translation makes."""
    if not is_garment(garment, CCP_LABELS):
        return region == "lower"
    return set(label_values(garment, CCP_LABELS)) <= set(label_values(region, CCP_LABELS))


def _recut(model: Model, worn: str, target: str, names: Sequence[str], photo: Photo) -> Outfit:
    """The new garment takes its pattern by its mask after the change of cut."""
    old = photo.garment(worn)
    others = regions_of(photo, [name for name in names if not _is_new(name, target)], taken=1)
    pictures = render(model, replace(photo.sample, labels=old), target)
    new = pictures[MASK] > 0
    regions = {name: others[name] & ~new & (old == 0) if name in others else new for name in names}
    for name, region in regions.items():
        if not region.any():
            raise NothingToDoError(f"after the change of cut it shows no {name}")
    return Outfit(pictures[FINAL], regions, {MASK: pictures[MASK]})
