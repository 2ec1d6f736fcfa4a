"""Translating a file, a folder or a dataset's split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from stylecore.console import say, track
from stylecore.datasets.reader import Dataset, Row
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError
from stylecore.files import Failure, distinct_stems, find_pictures, report_failures, walk
from stylecore.images import Picture, read_picture
from stylecore.stages.outputs import Request, made_from, translate_all
from stylecore.stages.runs import load_model
from stylecore.workspace import PathLike, Workspace, user_path


@dataclass(frozen=True)
class Translated:
    """Every input is in exactly one of the two."""

    outputs: list[Path]
    failures: list[Failure]


def translate(
    run: PathLike,
    source: PathLike,
    *,
    to: str,
    out: PathLike,
    split: str | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Translated:
    """Writes each input's translation, at its own size, to `out/<its relative path>.png`.

    `source` is a file, a folder or a dataset's name. Of a dataset, it takes the pictures of `split`
    (default: test) that are in the run's other domain.
    """
    space, folder, path = Workspace.at(workspace), user_path(out), user_path(source)
    model = load_model(run, space, pick_device(device))
    model.check_domain(to)
    if folder.exists() and not folder.is_dir():
        raise StylecoreError(f"{folder} is a file. The outputs need a folder.")

    inputs: list[tuple[PurePosixPath, str, Callable[[], Picture]]]
    protected: set[Path] = set()
    if split or (not path.exists() and str(source).partition("@")[0] in space.dataset_names()):
        dataset = Dataset.open(space, str(source))
        others = (domain for domain in model.card.spec.domains if domain != to)
        rows = {row.key: row for domain in others for row in dataset.required_rows(domain, split or "test")}
        inputs = [
            (PurePosixPath(row.source_path), row.source_path, partial(_picture, dataset, row))
            for row in sorted(rows.values(), key=lambda row: row.source_path)
        ]
    else:
        if folder.exists() and folder.resolve().is_relative_to(path.resolve()):
            _require_only_outputs(folder)
        files = find_pictures(path, skip=[folder, *space.folders])
        inputs = [(file.path, file.name, partial(read_picture, file.location)) for file in files]
        protected = {file.location.resolve() for file in files}

    stems = distinct_stems(relative for relative, _, _ in inputs)
    requests = [
        Request(name, load, folder / f"{stem}.png") for (_, name, load), stem in zip(inputs, stems, strict=True)
    ]
    if folder.resolve() == path.resolve() or any(r.destination.resolve() in protected for r in requests):
        raise StylecoreError(f"Outputs in {folder} would replace or mix with the inputs. Choose another folder.")

    result, replaced = Translated([], []), 0
    for item in track(translate_all(model, requests, to), f"Translating to {to}", len(requests)):
        if isinstance(item, Failure):
            result.failures.append(item)
        else:
            result.outputs.append(item.request.destination)
            replaced += item.replaces
    if replaced:
        say(f"Replaced {replaced} outputs of other inputs, models or directions.")
    report_failures("Could not translate", result.failures)
    say(f"{len(requests)} inputs = {len(result.outputs)} outputs in {folder} + {len(result.failures)} failures.")
    return result


def _require_only_outputs(folder: Path) -> None:
    """An output folder inside the input is not searched for inputs, so it must hold none."""
    for file in walk(folder):
        if file.is_picture() and not made_from(file.location):
            raise StylecoreError(f"{folder} holds inputs, such as {file.name}. Choose another folder for the outputs.")


def _picture(dataset: Dataset, row: Row) -> Picture:
    return dataset.sample(row).picture
