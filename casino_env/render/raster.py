"""A scene as pixels, by Matplotlib's renderer and with the font that Matplotlib ships.

Matplotlib is slow to load, so this module is imported only when pixels are asked for.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path as FilePath
from typing import Any

import numpy as np
from matplotlib import get_data_path
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from casino_env.arrays import ByteArray, Float64Array
from casino_env.render.scene import HEIGHT, WIDTH, Box, Group, Item, Outline, Shape, Text

_SHARE_LEFT_OF_ANCHOR = {"start": 0, "middle": 0.5, "end": 1}


def to_pixels(scene: Shape) -> ByteArray:
    """Return a scene as RGB bytes, [HEIGHT, WIDTH, 3]."""
    renderer: Any = RendererAgg(WIDTH, HEIGHT, dpi=72)  # type: ignore[no-untyped-call]
    pen = renderer.new_gc()
    pen.set_snap(False)
    flip = np.array([[1, 0, 0], [0, -1, HEIGHT], [0, 0, 1.0]])  # Matplotlib's y grows upwards
    for shape, matrix in _flattened(scene, flip):
        pen.set_linewidth(0)
        if isinstance(shape, Box) and shape.edge != "none":
            pen.set_foreground(shape.edge)
            pen.set_linewidth(shape.edge_width * abs(matrix[0, 0]))
        fill = None if shape.fill == "none" else to_rgba(shape.fill)
        renderer.draw_path(pen, _path(shape), Affine2D(matrix), fill)
    return np.asarray(renderer.buffer_rgba())[..., :3].copy()


def _flattened(
    shape: Shape, matrix: Float64Array
) -> Iterator[tuple[Box | Outline | Text, Float64Array]]:
    """Yield each plain shape, bottom first, with the [3, 3] matrix that places it."""
    if isinstance(shape, Item):
        yield from _flattened(shape.shape, matrix)
    elif isinstance(shape, Group):
        inner = matrix @ [[shape.x_scale, 0, shape.x], [0, shape.y_scale, shape.y], [0, 0, 1]]
        for member in shape.shapes:
            yield from _flattened(member, inner)
    elif not isinstance(shape, Text) or shape.words:
        yield shape, matrix


@lru_cache(maxsize=1024)
def _path(shape: Box | Outline | Text) -> Path:
    if isinstance(shape, Box):
        rounded = BoxStyle.Round(pad=0, rounding_size=shape.radius)
        return rounded(shape.x, shape.y, shape.width, shape.height, 1)
    if isinstance(shape, Outline):
        steps = [Path.CURVE4 if shape.curved else Path.LINETO] * (len(shape.points) - 1)
        return Path([*shape.points, (0, 0)], [Path.MOVETO, *steps, Path.CLOSEPOLY])
    font = "DejaVuSans-Bold.ttf" if shape.bold else "DejaVuSans.ttf"
    file = FilePath(get_data_path(), "fonts", "ttf", font)
    letters = TextPath((0, 0), shape.words, shape.size, FontProperties(fname=file))
    ends = np.asarray(letters.vertices)[np.asarray(letters.codes) != Path.CLOSEPOLY, 0]
    left = shape.x - _SHARE_LEFT_OF_ANCHOR[shape.anchor] * (ends.min() + ends.max())
    return letters.transformed(Affine2D().scale(1, -1).translate(left, shape.y))
