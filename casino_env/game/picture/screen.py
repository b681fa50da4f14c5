"""Where a person watches a game: a notebook's cell, a window, or failing those the terminal."""

import sys
import time
from importlib import import_module
from typing import Any

from casino_env.game.picture.scene import HEIGHT, WIDTH, Shape
from casino_env.game.picture.svg import to_svg


class Screen:
    """Shows each picture in place of the one before. A copy of it starts afresh."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._cell: Any = None
        self._figure: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Screen, (self._seconds,)

    def show(self, scene: Shape, text: str) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if hasattr(shell, "kernel"):
            self._show_in_cell(scene, text, getattr(shell, "execution_count", 0))
        elif not self._show_in_window(scene):
            print(text, end="\n\n")

    def _show_in_cell(self, scene: Shape, text: str, cell_number: int) -> None:
        bundle = {"image/svg+xml": to_svg(scene), "text/plain": text}
        if self._cell and self._cell[0] == cell_number:
            self._cell[1].update(bundle, raw=True)
        else:
            display = import_module("IPython.display").display
            self._cell = cell_number, display(bundle, raw=True, display_id=True)
        time.sleep(self._seconds)

    def _show_in_window(self, scene: Shape) -> bool:
        """False where Matplotlib can open no window."""
        from matplotlib import pyplot

        from casino_env.game.picture.raster import to_pixels

        if self._figure is None:
            self._figure = pyplot.figure(figsize=(WIDTH / 100, HEIGHT / 100), dpi=100)
            self._figure.add_axes((0, 0, 1, 1)).set_axis_off()
            if self._figure.canvas.required_interactive_framework:
                self._figure.axes[0].imshow(to_pixels(scene))
                self._figure.canvas.manager.set_window_title("Casino")
                self._figure.show()
            else:
                pyplot.close(self._figure)
        if not pyplot.fignum_exists(self._figure.number) or not self._figure.axes[0].images:
            return False
        self._figure.axes[0].images[0].set_data(to_pixels(scene))
        self._figure.canvas.draw_idle()
        self._figure.canvas.start_event_loop(self._seconds)
        return True

    def close(self) -> None:
        if self._figure is not None:
            import_module("matplotlib.pyplot").close(self._figure)
        self._cell = self._figure = None
