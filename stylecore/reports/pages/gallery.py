"""Inputs beside each run's output, worst first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from stylecore.images import Picture, fit
from stylecore.reports.blocks import Block, Pictures, Text, number
from stylecore.reports.boards import Board, headline
from stylecore.reports.library import Library
from stylecore.reports.pages.stored import StoredPictures
from stylecore.reports.schema import IDENTITY
from stylecore.workspace import FINAL, RAW, evaluated_stem, styled_suffix


def entrants_of(library: Library, board: Board) -> list[str]:
    """Newest first."""
    rows = board.rows(library.summary)
    return list(dict.fromkeys(rows.loc[rows["run"] != IDENTITY, "entrant"][::-1]))


def gallery(
    library: Library, board: Board, entrants: Sequence[str], metric: str | None = None, first: int = 0, count: int = 6
) -> Iterator[Block]:
    """Sorted by the first entrant's figures. A set metric sorts by how far each picture moves it the wrong way."""
    rows = board.rows(library.summary)
    rows = rows[rows["entrant"].isin(entrants)]
    metric = metric or headline(rows[rows["entrant"] == entrants[0]])
    known = {
        row["entrant"]: row
        for row in rows.sort_values("metric", key=lambda m: m == metric, kind="stable").to_dict("records")
    }
    shown = [known[entrant] for entrant in entrants]
    figures = [library.per_picture(row) if row["metric"] == metric else {} for row in shown]
    if not figures[0]:
        yield Text(f"{entrants[0]} has no {metric} for single pictures.", "quiet")
        return
    is_set = "value" not in figures[0]
    values = [own.get("input" if is_set else "value", pd.Series(dtype=float)) for own in figures]
    values = [own - own.mean() for own in values] if is_set else values
    keys = (
        values[0].sort_values(ascending=shown[0]["higher_is_better"], na_position="first").index[first : first + count]
    )
    stored = StoredPictures(library, board.dataset, board.dataset_version)
    sources, lines = stored.index().reindex(keys).to_dict("index"), []
    for key, source in sources.items():
        outputs = [_output(library, row, str(key)) for row in shown]
        picture = None if pd.isna(source["shard"]) else stored.picture(source)
        if picture is not None and (like := next((o for o in outputs if o is not None), None)) is not None:
            picture = fit(picture, like.shape[1], like.shape[0])
        label = f"{metric} influence" if is_set else metric
        captions = [f"{label} {number(own[str(key)], '+' * is_set)}" if key in own else "" for own in values]
        name = str(key if pd.isna(source["source_path"]) else source["source_path"])
        lines.append([(picture, name), *zip(outputs, captions, strict=True)])
    order = f"their influence on the {metric}" if is_set else f"the {metric}"
    yield Text(
        f"{first + 1} to {first + len(lines)} of {len(values[0])}, worst first by {order} of {entrants[0]}.", "quiet"
    )
    if len(entrants) == 1:  # One run's failures read better across than down.
        yield Pictures([], [[line[0] for line in lines], [line[1] for line in lines]])
    else:
        yield Pictures(["input", *entrants], lines)


def _output(library: Library, row: Mapping[Any, Any], key: str) -> Picture | None:
    folder = library.workspace.run(row["run"]).evaluation(row["split"], row["evaluation"])
    stem = evaluated_stem(folder, row["source_domain"], row["target_domain"], key)
    suffix = styled_suffix(row["mode"], 0) if row["mode"] else RAW if row["variant"] == "raw" else FINAL
    return library.picture(stem.with_name(stem.name + suffix))
