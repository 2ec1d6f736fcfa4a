"""Translating pictures to files, none of which is made twice."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeGuard

import numpy as np
import torch

from stylecore.console import say
from stylecore.devices import require_memory, within_memory
from stylecore.errors import BadFileError, NothingToDoError
from stylecore.files import Failure, report_failures
from stylecore.guides import Guide
from stylecore.images import Picture, pixel_sha256, read_picture, read_png_text
from stylecore.methods.model import Model
from stylecore.parallel import ordered_map
from stylecore.samples import Sample
from stylecore.stages.marks import generated_mark, require_free, write_output
from stylecore.storage import fingerprint
from stylecore.workspace import FINAL, MASK, RAW

REVISION = 1
_LARGE_BYTES, _MAX_NAME_BYTES = 1 << 24, 255
_MADE_FROM = "stylecore:made_from"
_BATCH_PIXELS = {"cuda": 1 << 21, "cpu": 0}
"""On a CPU a batch gains nothing, and one picture at a time makes the bytes independent of the neighbours."""


class Skipped(Failure):
    """An input that is fine, but lacks the garment."""


def failure(name: str, error: BadFileError) -> Failure:
    return (Skipped if isinstance(error, NothingToDoError) else Failure)(name, str(error))


@dataclass(frozen=True)
class Outcome:
    """Every input has outputs, failed or was skipped."""

    outputs: list[Path] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    skipped: list[Failure] = field(default_factory=list)
    sheets: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, results: Iterable["Result"], place: Path, sheets: Sequence[Path] = ()) -> Self:
        """Collects and reports them."""
        outcome, inputs, replaced = cls(), 0, 0
        for result in results:
            inputs += 1
            if isinstance(result, Failure):
                outcome.add(result)
            else:
                outcome.outputs.extend(map(result.request.path, result.request.guides or [FINAL]))
                replaced += result.replaces
        if replaced:
            say(f"Replaced {replaced} outputs of other inputs, models, directions or styles.")
        outcome.sheets.extend(sheets)
        outcome.report(inputs, place)
        return outcome

    def add(self, problem: Failure) -> None:
        (self.skipped if isinstance(problem, Skipped) else self.failures).append(problem)

    def report(self, inputs: int, place: Path) -> None:
        report_failures("Skipped", self.skipped)
        report_failures("Failed on", self.failures)
        problems = f"{len(self.failures)} failed, {len(self.skipped)} skipped"
        say(f"{inputs} inputs: {len(self.outputs)} outputs in {place}, {problems}.")
        for sheet in self.sheets:
            say(f"Contact sheet: {sheet}")


@dataclass(frozen=True)
class Request:
    source_path: str
    load: Callable[[], tuple[Sample, Mapping[str, str]]]
    """Gives the input, and what its outputs should say about it."""
    stem: Path
    guides: Mapping[str, Guide] = field(default_factory=dict)
    """For a method with styles: by suffix, one for each output."""

    def path(self, suffix: str) -> Path:
        name = self.stem.name
        if len(os.fsencode(name + suffix)) > _MAX_NAME_BYTES:
            name = f"{name[:16]}~{fingerprint(name)}"
        return self.stem.with_name(name + suffix)


@dataclass(frozen=True)
class Translation:
    request: Request
    source: Sample
    texts: Mapping[str, Mapping[str, str]]
    """By suffix, for each output that is not saved yet."""
    pictures: Mapping[str, Picture]
    replaces: bool


Result = Translation | Failure


def translate_all(
    model: Model, requests: Iterable[Request], target: str, *, keep_raw: bool = False
) -> Iterator[Result]:
    """One result for each request, in order. Reading and writing overlap with the model's work."""
    suffixes = [*([MASK, RAW] if keep_raw else [MASK]), FINAL] if model.needs == "garments" else [FINAL]
    mark = generated_mark(model.card.run) | {
        "stylecore:method": model.card.spec.method,
        "stylecore:step": str(model.card.step),
        "stylecore:target_domain": target,
    }

    def read(request: Request) -> Result:
        try:
            source, remarks = request.load()
            masked = source.labels is not None and (model.needs == "garments" or bool(request.guides))
            content = [pixel_sha256(source.picture), masked and pixel_sha256(source.mask)]
            require_memory(source.picture.size * len(request.guides), torch.device("cpu"))
            texts, pictures, replaces = {}, {}, False
            for suffix in request.guides or suffixes:
                guide = [repr(request.guides[suffix])] if request.guides else []
                origin, path = fingerprint(REVISION, model.fingerprint, target, content, *guide), request.path(suffix)
                if (earlier := read_png_text(path).get(_MADE_FROM)) == origin:
                    with suppress(BadFileError):
                        pictures[suffix] = read_picture(path)[..., 0 if suffix == MASK else np.s_[:]]
                if suffix not in pictures:
                    require_free(path)
                    texts[suffix] = {**mark, **remarks, _MADE_FROM: origin}
                    replaces |= earlier not in (None, origin)
        except BadFileError as error:
            return failure(request.source_path, error)
        return Translation(request, source, texts, pictures, replaces)

    def convert(items: Sequence[Translation]) -> Sequence[Result]:
        guides = {suffix: guide for suffix, guide in items[0].request.guides.items() if suffix in items[0].texts}
        try:
            with within_memory(0, model.device):
                made = model.render([item.source for item in items], target, guides)
        except BadFileError as error:
            if len(items) == 1:
                return [failure(items[0].request.source_path, error)]
            return [result for item in items for result in convert([item])]
        return [replace(item, pictures={**new, **item.pictures}) for item, new in zip(items, made, strict=True)]

    def converted(results: Iterable[Result]) -> Iterator[Result]:
        batch: list[Translation] = []
        for item in results:
            if batch and not (_is_due(item) and item.source.picture.shape == batch[0].source.picture.shape):
                yield from convert(batch)
                batch = []
            if not _is_due(item):
                yield item
                continue
            batch.append(item)
            if item.request.guides or len(batch) * item.source.picture.size // 3 >= _BATCH_PIXELS[model.device.type]:
                yield from convert(batch)
                batch = []
        yield from convert(batch) if batch else ()

    def write(item: Result) -> Result:
        try:
            if _is_due(item):
                for suffix, text in item.texts.items():
                    write_output(item.request.path(suffix), item.pictures[suffix], text)
        except BadFileError as error:
            assert isinstance(item, Translation)
            return failure(item.request.source_path, error)
        return item

    loaded = ordered_map(read, requests, ahead=1, is_large=_is_large)
    return ordered_map(write, converted(loaded), ahead=1, is_large=_is_large)


def _is_large(item: Result) -> bool:
    return isinstance(item, Failure) or item.source.picture.size * max(1, len(item.request.guides)) > _LARGE_BYTES


def _is_due(item: Result) -> TypeGuard[Translation]:
    return isinstance(item, Translation) and bool(item.texts)
