"""Labelled grids of pictures, for looking at results."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stylecore.images import Picture, resize

SHEET_COLUMNS = 8
_MIN_CELL, _MAX_CELL, _GAP, _LABEL_HEIGHT = 128, 320, 4, 22
_ROWS_PER_PAGE, _GRID_COLUMNS = 12, 12
_BLANK = np.full((1, 1, 3), 255, np.uint8)

Row = tuple[str, Sequence[Picture]]


def thumbnail(picture: Picture) -> Picture:
    return resize(picture, min(1, _MAX_CELL / max(picture.shape[:2])))


def contact_sheet(rows: Sequence[Row]) -> Picture:
    """One row of cells under each label. Cells have the pictures' usual shape."""
    shape = np.median(
        [picture.shape[:2] for _, pictures in rows for picture in pictures if picture is not _BLANK], axis=0
    )
    zoom = min(max(1, _MIN_CELL / shape.min()), _MAX_CELL / shape.max())
    height, width = (max(1, round(side * zoom)) for side in shape)
    columns = max(2, *(len(pictures) for _, pictures in rows))
    above = _LABEL_HEIGHT if any(label for label, _ in rows) else 0
    row_height = above + height + _GAP
    sheet = Image.new("RGB", (columns * (width + _GAP) + _GAP, len(rows) * row_height), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for row, (label, pictures) in enumerate(rows):
        draw.text((_GAP, row * row_height + 3), label, fill="black", font=font)
        for column, picture in enumerate(pictures):
            cell = resize(picture, min(height / picture.shape[0], width / picture.shape[1]))
            sheet.paste(Image.fromarray(cell), (_GAP + column * (width + _GAP), row * row_height + above))
    return np.asarray(sheet)


class Sheets:
    """Any number of cells, as pages of a bounded size."""

    def __init__(self) -> None:
        self.rows: list[Row] = []

    def add(self, label: str, cells: Sequence[Picture]) -> list[Picture]:
        """Returns the pages that are now full."""
        pages = []
        for start in range(0, len(cells), SHEET_COLUMNS):
            self.rows.append((label, cells[start : start + SHEET_COLUMNS]))
            if len(self.rows) == _ROWS_PER_PAGE:
                pages += self.finish()
        return pages

    def finish(self) -> list[Picture]:
        rows, self.rows = self.rows, []
        return [contact_sheet(rows)] if rows else []


class Grid:
    """Sources down the side and styles along the top, as pages of a bounded size."""

    def __init__(self, heads: Sequence[Picture | None]) -> None:
        self.heads = [_BLANK if head is None else head for head in heads]
        self.rows: list[tuple[Picture, Sequence[Picture]]] = []

    def add(self, source: Picture, cells: Sequence[Picture]) -> list[Picture]:
        """Returns the pages that are now full."""
        self.rows.append((source, cells))
        return self.finish() if len(self.rows) == _ROWS_PER_PAGE else []

    def finish(self) -> list[Picture]:
        rows, self.rows = self.rows, []
        top = [(_BLANK, self.heads)] if any(head is not _BLANK for head in self.heads) else []
        return [
            contact_sheet([("", [first, *cells[start : start + _GRID_COLUMNS]]) for first, cells in top + rows])
            for start in range(0, len(self.heads) if rows else 0, _GRID_COLUMNS)
        ]
