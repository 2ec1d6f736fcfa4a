"""Labelled grids of pictures, for looking at results."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stylecore.images import Picture, fit

SHEET_COLUMNS = 8
_MIN_CELL, _MAX_CELL, _GAP, _LABEL_HEIGHT = 128, 256, 4, 22


def contact_sheet(rows: Sequence[tuple[str, Sequence[Picture]]]) -> Picture:
    """One row of square cells under each label."""
    cell = int(np.clip(max(len(picture) for _, pictures in rows for picture in pictures), _MIN_CELL, _MAX_CELL))
    columns = max(2, *(len(pictures) for _, pictures in rows))
    row_height = _LABEL_HEIGHT + cell + _GAP
    sheet = Image.new("RGB", (columns * (cell + _GAP) + _GAP, len(rows) * row_height), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for row, (label, pictures) in enumerate(rows):
        draw.text((_GAP, row * row_height + 3), label, fill="black", font=font)
        for column, picture in enumerate(pictures):
            corner = (_GAP + column * (cell + _GAP), row * row_height + _LABEL_HEIGHT)
            sheet.paste(Image.fromarray(fit(picture, cell)), corner)
    return np.asarray(sheet)
