"""Each result's `heatmap.png`. It shows what `pl.heatmap` does, which takes twenty times as long to draw.

The colours span the whole range, which is the one scale that results share however and whenever they were made.
"""

from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib import colormaps, get_data_path
from PIL import Image, ImageDraw, ImageFont

from .._atomic import atomic_write
from .._results.scores import Scores
from ..pl._canvas import MARK, shortened
from ..pl._scores import MOST_DIMS, heatmap_view

# Sizes in pixels
_CELL = 24
_WIDEST = 3000
_MARGIN = 8
_FONT_SIZE = 14
_LINE = 17
_BAR_WIDTH = 14
_BAR_HEIGHT = 160


@lru_cache(maxsize=1)
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), _FONT_SIZE)


@lru_cache(maxsize=1024)
def _lettering(text: str) -> Image.Image:
    """A mask. The results of one folder have most of their names in common."""
    mask = Image.new("L", (int(_font().getlength(text)) + 2, _LINE))
    ImageDraw.Draw(mask).text((0, 0), text, 255, _font())
    return mask


def write_heatmap(scores: Scores, path: Path) -> None:
    view = heatmap_view(scores, scores.metrics[0], MOST_DIMS)
    cell = int(np.clip(_WIDEST // max(view.table.shape), 1, _CELL))
    step = -(-_LINE // cell)
    width, height = (cell * count for count in view.table.shape)
    dims, classes = (list(map(_lettering, shortened(names[::step]))) for names in view.table.axes)
    left, below = (max(mask.width for mask in masks) + 2 * _MARGIN for masks in (classes, dims))
    note = _lettering(view.note)
    right = left + width + 2 * _MARGIN
    size = (
        max(right + 90, left + note.width),
        _MARGIN + max(height + below + _LINE * bool(view.note), _BAR_HEIGHT + _LINE),
    )
    image = Image.new("RGB", size, "white")

    def paint(values: np.ndarray, x: int, width: int, height: int) -> None:
        colours = Image.fromarray(colormaps[view.colours](values, bytes=True)).resize(
            (width, height), Image.Resampling.NEAREST
        )
        image.paste(colours, (x, _MARGIN), colours)
        ImageDraw.Draw(image).rectangle((x - 1, _MARGIN - 1, x + width, _MARGIN + height), outline="black")

    paint(view.table.to_numpy().T, left, width, height)
    paint(np.linspace([1], [0], _BAR_HEIGHT), right, _BAR_WIDTH, _BAR_HEIGHT)
    for text, share in (("1", 0), (scores.metrics[0], 0.5), ("0", 1)):
        image.paste("black", (right + _BAR_WIDTH + 5, int(share * _BAR_HEIGHT)), _lettering(text))
    for row, mask in enumerate(classes):
        image.paste("black", (left - mask.width - 4, _MARGIN + row * step * cell + (cell - _LINE) // 2), mask)
    for column, mask in enumerate(dims):
        corner = left + column * step * cell + (cell - _LINE) // 2, _MARGIN + height + 4
        image.paste("black", corner, mask.transpose(Image.Transpose.ROTATE_90))
    image.paste("black", (left, _MARGIN + height + below - 4), note)
    for x, y in (view.matched * cell + (left, _MARGIN)).tolist():
        ImageDraw.Draw(image).rectangle((x, y, x + cell - 1, y + cell - 1), outline=MARK, width=1 + cell // _CELL)
    with atomic_write(path) as file:
        image.save(file, "png", compress_level=1)
