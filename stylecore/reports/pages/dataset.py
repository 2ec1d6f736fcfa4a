"""What a dataset holds, and what was kept out of it."""

from collections.abc import Iterator

import numpy as np

from stylecore.images import LabelMap, Picture, resize
from stylecore.reports.blocks import Block, Heading, Pictures, Table, Text
from stylecore.reports.library import Library
from stylecore.reports.pages.stored import StoredPictures
from stylecore.samples import SPLITS
from stylecore.storage import read_json

_SAMPLES, _MOST_REJECTED, _DOMAINS_ACROSS = 6, 500, 12
_COLOURS = np.random.default_rng(3).integers(0, 256, (256, 3))


def current_version(library: Library, name: str) -> str | None:
    path = library.workspace.dataset(name) / "current.json"
    return library.attempt(path, lambda: str(read_json(path)["version"]))


def domains(library: Library, name: str) -> list[str]:
    index = StoredPictures(library, name, current_version(library, name) or "").table("index.parquet", ["domains"])
    return [] if index is None else sorted(index["domains"].explode().dropna().unique())


def dataset_page(library: Library, name: str, version: str | None = None, domain: str | None = None) -> Iterator[Block]:
    stored = StoredPictures(library, name, version or current_version(library, name) or "")
    index, rejected = stored.index(), stored.table("rejected.parquet", ["source_path", "reason"])
    yield Heading(f"Dataset {name}")
    yield Text(f"Version {stored.version}: {len(index)} pictures, {index['mask_offset'].notna().sum()} with a mask.")
    members = index[["split", "domains"]].explode("domains")
    counts = members.value_counts().unstack("split", fill_value=0).reindex(columns=SPLITS, fill_value=0).sort_index()
    for start in range(0, len(counts), _DOMAINS_ACROSS):
        part = counts.iloc[start : start + _DOMAINS_ACROSS]
        yield Table([Text(""), *map(Text, part.index)], [[Text(s), *(Text(str(n)) for n in part[s])] for s in SPLITS])

    pool = index.loc[members.index[members["domains"] == domain]] if domain else index
    chosen = pool.sort_values("mask_offset", key=lambda offsets: offsets.isna(), kind="stable").head(_SAMPLES)
    pictures, masks = [], []
    for row in chosen.to_dict("records"):
        picture, labels = stored.picture(row), stored.labels(row)
        pictures.append((picture, row["source_path"]))
        masks.append(
            (None, "")
            if picture is None or labels is None
            else (_overlaid(picture, labels), f"mask: {row['mask_origin']}")
        )
    if pictures:
        yield Heading(f"Samples of {domain}" if domain else "Samples", 3)
        yield Pictures([], [pictures, masks] if any(caption for _, caption in masks) else [pictures])
    if rejected is not None:
        yield Heading(f"Rejected files: {len(rejected)}", 3)
        if len(rejected):
            lines = [list(map(Text, row)) for row in rejected.head(_MOST_REJECTED).itertuples(index=False)]
            yield Table([Text("file"), Text("reason")], lines)
        if len(rejected) > _MOST_REJECTED:
            yield Text("The rest are in the dataset's rejected.parquet.", "quiet")


def _overlaid(picture: Picture, labels: LabelMap) -> Picture:
    picture, labels = (resize(pixels, min(1, 320 / pixels.shape[1])) for pixels in (picture, labels))
    return (0.35 * picture + 0.65 * _COLOURS[labels] * (labels > 0)[..., None]).astype(np.uint8)
