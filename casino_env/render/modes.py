"""The environments' render modes: "ansi" for text, "rgb_array" for pixels, and "human"."""

import sys
import time
from importlib import import_module
from typing import Any

from casino_env.arrays import ByteArray, RecordArray
from casino_env.render import GameLike
from casino_env.render.pictures import table_scene
from casino_env.render.scene import HEIGHT, WIDTH, Shape, to_svg
from casino_env.render.text import render_text
from casino_env.rules.actions import NO_OPENING, card_of, describe_opening
from casino_env.rules.cards import card_names, spell


class Renderer:
    """The renderer of one environment. A copy or a pickle of it has no window open.

    In the mode "human" each picture replaces the one before: in a notebook's cell, or else in a
    window. Where there is neither, the game is printed.
    """

    def __init__(self, frames_per_second: float) -> None:
        self._frames_per_second = frames_per_second
        self._cell: Any = None  # the handle of the picture in a notebook
        self._cell_number: int | None = None
        self._figure: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Renderer, (self._frames_per_second,)

    def render(
        self, mode: str, game: GameLike, turns: RecordArray, forfeited: bool
    ) -> str | ByteArray | None:
        """Render a game, with the move under way or a forfeit, which only its environment knows.

        Args:
            mode: "ansi", "rgb_array" or "human".
            game: The game.
            turns: [1] The move under way: its `opening`, if any, and the cards `picked` so far.
            forfeited: Whether the seat to move has ended the game by an illegal action.

        Returns:
            Text, RGB bytes [HEIGHT, WIDTH, 3], or None, in the order of the modes above.
        """
        opening, picked = turns["opening"].item(), turns["picked"].item()
        text, caption, marked = render_text(game), "", 0
        if forfeited:
            caption = f"game over: seat {game.turn} forfeits by an illegal action"
            text += f"\n{caption}"
        elif opening != NO_OPENING:
            caption = f"under way: {describe_opening(opening)}"
            text += f"\n{caption}, picked {spell(picked) or 'nothing'}"
            marked = picked | 1 << card_of(opening)
        if mode == "ansi":
            return text
        scene = table_scene(game, card_names(marked), caption)
        if mode == "rgb_array":
            return _to_pixels(scene)
        if not (self._show_in_cell(scene, text) or self._show_in_window(scene)):
            print(text, end="\n\n")
        return None

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._figure is not None:
            import_module("matplotlib.pyplot").close(self._figure)
        self._cell = self._cell_number = self._figure = None

    def _show_in_cell(self, scene: Shape, text: str) -> bool:
        """Show a scene in the notebook's running cell, or return False outside a notebook."""
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if not hasattr(shell, "kernel"):
            return False
        bundle = {"image/svg+xml": to_svg(scene), "text/plain": text}
        cell_number = getattr(shell, "execution_count", 0)
        if self._cell is not None and cell_number == self._cell_number:
            self._cell.update(bundle, raw=True)
        else:
            display = import_module("IPython.display").display
            self._cell = display(bundle, raw=True, display_id=True)
            self._cell_number = cell_number
        time.sleep(1 / self._frames_per_second)
        return True

    def _show_in_window(self, scene: Shape) -> bool:
        """Show a scene in the window, or return False if none can open or the user closed it."""
        from matplotlib import pyplot  # slow to load

        if self._figure is None:
            self._figure = pyplot.figure(figsize=(WIDTH / 100, HEIGHT / 100), dpi=100)
            self._figure.add_axes((0, 0, 1, 1)).set_axis_off()
            if self._figure.canvas.required_interactive_framework:
                self._figure.axes[0].imshow(_to_pixels(scene))
                self._figure.canvas.manager.set_window_title("Casino")
                self._figure.show()
            else:
                pyplot.close(self._figure)
        if not pyplot.fignum_exists(self._figure.number) or not self._figure.axes[0].images:
            return False
        self._figure.axes[0].images[0].set_data(_to_pixels(scene))
        self._figure.canvas.draw_idle()
        self._figure.canvas.start_event_loop(1 / self._frames_per_second)
        return True


def _to_pixels(scene: Shape) -> ByteArray:
    from casino_env.render.raster import to_pixels  # loads Matplotlib

    return to_pixels(scene)
