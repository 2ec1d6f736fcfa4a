"""Translating a file, a folder or a dataset's split."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike as OsPath
from pathlib import Path
from typing import Any

from stylecore.console import track
from stylecore.datasets.reader import Dataset
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError
from stylecore.files import Failure, distinct_stems
from stylecore.memory import reusing_memory
from stylecore.methods.model import Model
from stylecore.samples import Sample
from stylecore.sheets import Grid, thumbnail
from stylecore.stages.marks import generated_mark, is_ours, write_pages
from stylecore.stages.models import load_model
from stylecore.stages.outputs import Outcome, Request, Result, translate_all
from stylecore.stages.photos import Input, from_dataset, from_files, load_parser, require_apart
from stylecore.stages.styles import Choice, Styles
from stylecore.workspace import PathLike, Workspace, user_path


@reusing_memory()
def translate(
    run: PathLike,
    source: PathLike,
    *,
    to: str,
    out: PathLike,
    split: str | None = None,
    reference: PathLike | Sequence[PathLike] = (),
    seed: int = 0,
    styles: int = 1,
    truncation: float = 1,
    interpolate: int | None = None,
    mask: PathLike | None = None,
    parser: PathLike | None = None,
    patterns: Mapping[str, PathLike] | None = None,
    fabric: Mapping[str, Any] | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Outcome:
    """Writes each input's translation, at its own size, to `out/<its relative path>.png`.

    `source` is a file, a folder or a dataset's name. Of a dataset, it takes the pictures of `split`
    (default: test) that are in the run's other domains.

    A run with styles makes an output for each `reference`, or for each of `styles` latents from `seed`, or for
    `interpolate` steps between two of them; with several, also a grid. A garment run needs `mask` or `parser` for
    files, also writes the new mask, and can lay `patterns` on the result as `fuse` does.
    """
    space, folder, path = Workspace.at(workspace), user_path(out), user_path(source)
    model = load_model(run, space, chosen_device := pick_device(device))
    model.check_domain(to)
    others = [domain for domain in model.card.spec.domains if domain != to]
    masks = model.needs == "garments"
    if not masks and (mask or parser or patterns):
        raise StylecoreError(f"{model.card.run} does not follow garments, so it takes no mask, parser or pattern.")
    if folder.exists() and not folder.is_dir():
        raise StylecoreError(f"{folder} is a file. The outputs need a folder.")
    choice = Choice.checked({"seed": seed, "styles": styles, "truncation": truncation, "interpolate": interpolate})
    chosen = _styles(model, [reference] if isinstance(reference, str | OsPath) else reference, choice)
    recutting = None
    if patterns:
        from stylecore.stages.recut import Recutting  # SciPy is slow to import.

        recutting = Recutting(model, others[0], to, patterns, fabric)

    if split or (not path.exists() and str(source).partition("@")[0] in space.dataset_names()):
        if mask or parser:
            raise StylecoreError("A dataset brings its own masks. Give the parser to `ingest` instead.")
        dataset = Dataset.open(space, str(source))
        rows = {row.key: row for domain in others for row in dataset.required_rows(domain, split or "test")}
        inputs = from_dataset(dataset, list(rows.values()), masks=masks)
    else:
        require_apart(path, folder)
        sought = recutting.sought if recutting else others
        labeller = None if parser is None else load_parser(parser, space, chosen_device, sought)
        inputs = from_files(path, folder, space, masks=masks, mask=mask, parser=labeller)
    if recutting:
        return recutting.dress(inputs, folder)

    def load(item: Input) -> tuple[Sample, dict[str, str]]:
        photo = item.load()
        if not masks:
            return photo.sample, {}
        return replace(photo.sample, labels=photo.garment(others[0])), {"stylecore:mask": photo.mask_origin}

    for path in folder.glob("grid*.png") if len(chosen.guides) > 1 else ():
        if re.fullmatch(r"grid(-\d+)?", path.stem) and not is_ours(path):
            raise StylecoreError(f"{path} was not made by stylecore, and is in the grid's way. Choose another folder.")

    def drawn(results: Iterator[Result]) -> Iterator[Result]:
        grid, mark = Grid(chosen.heads), generated_mark(model.card.run)
        for result in results:
            if not isinstance(result, Failure):
                cells = [thumbnail(result.pictures[suffix]) for suffix in chosen.guides]
                write_pages(grid.add(thumbnail(result.source.picture), cells), folder / "grid", sheets, mark)
            yield result
        write_pages(grid.finish(), folder / "grid", sheets, mark)

    stems, sheets = distinct_stems(item.path for item in inputs), list[Path]()
    requests = (
        Request(item.name, partial(load, item), folder / stem, chosen.guides)
        for item, stem in zip(inputs, stems, strict=True)
    )
    results = track(translate_all(model, requests, to), f"Translating to {to}", len(inputs))
    return Outcome.of(drawn(results) if len(chosen.guides) > 1 else results, folder, sheets)


def _styles(model: Model, references: Sequence[PathLike], choice: Choice) -> Styles:
    if not model.card.spec.kind.modes:
        if references or choice.model_copy(update={"seed": 0}) != Choice():
            raise StylecoreError(f"{model.card.run} has one style for each domain, so there is none to choose.")
        return Styles({}, [])
    styles = Styles.chosen(references, choice)
    model.check_guides(list(styles.guides.values()))
    return styles
