"""Scoring any two folders, so that other tools' outputs can be judged too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd
import torch

from stylecore.console import printable, say, track
from stylecore.devices import pick_device
from stylecore.errors import BadFileError, StylecoreError
from stylecore.files import Failure, SourceFile, distinct_stems, find_pictures, report_failures
from stylecore.images import Picture, read_picture
from stylecore.memory import reusing_memory
from stylecore.metrics import fetch_weights, find_metrics
from stylecore.metrics.base import Features, Pair
from stylecore.metrics.features import extract
from stylecore.metrics.runner import RealSet, described, score_pairs
from stylecore.nets.backbones import Inception
from stylecore.parallel import ordered_map
from stylecore.reports.schema import IDENTITY
from stylecore.stages.marks import is_ours
from stylecore.stages.scoring import to_report
from stylecore.storage import read_table, write_table
from stylecore.workspace import MASK, PathLike, user_path

_Match = tuple[str, SourceFile, SourceFile]


@dataclass(frozen=True)
class Scored:
    summary: pd.DataFrame
    failures: list[Failure]
    """Files that have no partner or cannot be read."""


@reusing_memory()
def score(
    inputs: PathLike,
    outputs: PathLike,
    *,
    out: PathLike,
    real: PathLike | None = None,
    metrics: str | Sequence[str] | None = None,
    protocol: str = "default",
    device: str | None = None,
) -> Scored:
    """Pairs files by relative path without suffix, and scores them as they are.

    Rows per picture go to `out`, and the summary, with the identity baseline, to `<out's stem>.summary.parquet`.
    """
    chosen, chosen_device = find_metrics(metrics, protocol), pick_device(device)
    sources, results, path = (user_path(place) for place in (inputs, outputs, out))
    if path.suffix.lower() != ".parquet" or path.is_dir():
        raise StylecoreError(f"The report needs a file name that ends in .parquet, not {path}.")
    if path.exists():
        read_table(path)  # Refuses a file that is not one of our reports, before it is replaced.
    failures: list[Failure] = []
    matches = _match(sources, results, failures)
    real_set = None if real is None else _real_set(user_path(real), failures, chosen_device)
    fetch_weights(chosen)

    readable: list[_Match] = []

    def pairs(matches: Sequence[_Match], label: str, kept: list[_Match]) -> Iterator[Pair]:
        for match, pair in zip(matches, track(ordered_map(_load, matches), label, len(matches)), strict=True):
            if isinstance(pair, Failure):
                failures.append(pair)
            else:
                kept.append(match)
                yield pair

    scores = score_pairs(pairs(matches, "Scoring", readable), chosen, real_set, chosen_device)
    untouched = [(key, source, source) for key, source, _ in readable]
    baseline = score_pairs(pairs(untouched, "Scoring the baseline", []), chosen, real_set, chosen_device)
    report_failures("Left out", failures)
    if not readable:
        raise StylecoreError(f"No picture in {sources} has a readable partner of the same name in {results}.")
    if failures:
        note = f"{len(failures)} files left out"
        scores = {name: replace(score, estimate=score.estimate.noting(note)) for name, score in scores.items()}
    reasons = {(row.source_path, row.note) for s in scores.values() for row in s.pictures if row.value is None}
    report_failures("Not fully scored:", (Failure(*reason) for reason in sorted(reasons)))

    protocols = {name: described(metric, None, real_set) for name, metric in chosen.items()}
    dataset = {"dataset": printable(sources.resolve().name)}
    report = to_report(scores, protocols, dataset | {"run": printable(results.resolve().name), "method": "outputs"})
    summary = (report + to_report(baseline, protocols, dataset | {"run": IDENTITY, "method": IDENTITY})).summary
    write_table(path, report.images)
    write_table(summary_path := path.with_suffix(".summary.parquet"), summary)
    say(f"Scored {len(readable)} pairs. Rows per picture: {path}. Summary: {summary_path}.")
    return Scored(summary.to_pandas(), failures)


def _by_stem(place: Path, other: Path) -> dict[str, SourceFile]:
    files = [f for f in find_pictures(place, skip=[other]) if not (f.name.endswith(MASK) and is_ours(f.location))]
    return dict(zip(distinct_stems(file.path for file in files), files, strict=True))


def _match(inputs: Path, outputs: Path, failures: list[Failure]) -> list[_Match]:
    sources, results = _by_stem(inputs, outputs), _by_stem(outputs, inputs)
    if inputs.is_file() and outputs.is_file():
        results = dict(zip(sources, results.values(), strict=True))
    for own, other, place in ((sources, results, outputs), (results, sources, inputs)):
        failures += [
            Failure(own[stem].name, f"it has no partner in {place}, or shares its name with another file")
            for stem in own
            if stem not in other
        ]
    return [(printable(stem), file, results[stem]) for stem, file in sources.items() if stem in results]


def _read(file: SourceFile) -> Picture | Failure:
    try:
        return read_picture(file.location)
    except BadFileError as error:
        return Failure(printable(str(file.location)), str(error))


def _load(match: _Match) -> Pair | Failure:
    key, source_file, output_file = match
    source = _read(source_file)
    if isinstance(source, Failure):
        return source
    output = source if output_file == source_file else _read(output_file)
    return output if isinstance(output, Failure) else Pair(key, source_file.name, source, output)


def _real_set(folder: Path, failures: list[Failure], device: torch.device) -> RealSet:
    files = find_pictures(folder)

    def pictures() -> Iterator[tuple[str, Picture]]:
        for file, picture in zip(files, track(ordered_map(_read, files), "Real pictures", len(files)), strict=True):
            if isinstance(picture, Failure):
                failures.append(picture)
            else:
                yield str(file.location), picture

    def features(network: type[Inception]) -> Features:
        return Features.of(extract(pictures(), device, network))

    return RealSet(f"{printable(folder.resolve().name)} ({len(files)} files)", cache(features))  # type: ignore[arg-type]
