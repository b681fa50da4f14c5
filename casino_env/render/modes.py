"""The render modes: text, pixels, and a notebook's cell or a window."""

import sys
import time
from importlib import import_module
from typing import Any

from casino_env.arrays import Array
from casino_env.encoding.draft import describe
from casino_env.encoding.turn import NO_OPENING
from casino_env.game.game import Game
from casino_env.render.drawing import draw_table
from casino_env.render.scene import HEIGHT, WIDTH, Shape, to_svg
from casino_env.rules.actions import card_of
from casino_env.rules.cards import card_names, spell

# Where a person watches a game: a notebook's cell, a window, or failing those the terminal.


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

        from casino_env.render.raster import to_pixels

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


# The environment's render modes.


class Renderer:
    def __init__(self, frames_per_second: float) -> None:
        self._screen = Screen(1 / frames_per_second)

    def render(self, mode: str, game: Game, turns: Array, forfeited: bool) -> str | Array | None:
        """Beside the game, an environment may have a move under way, or a forfeit, to show."""
        opening, picked = turns["opening"].item(), turns["picked"].item()
        caption, detail, marked = "", "", 0
        if forfeited:
            caption = f"game over: seat {game.turn} forfeits by an illegal action"
        elif opening != NO_OPENING:
            caption = f"under way: {describe(opening)}"
            detail, marked = (
                f", picked {spell(picked) or 'nothing'}",
                picked | 1 << card_of(opening),
            )
        text = f"{game}\n{caption}{detail}".rstrip()
        if mode == "ansi":
            return text
        scene = draw_table(game, card_names(marked), caption)
        if mode == "human":
            self._screen.show(scene, text)
            return None
        from casino_env.render.raster import to_pixels  # Matplotlib is slow to import

        return to_pixels(scene)

    def close(self) -> None:
        self._screen.close()
