"""The environment's render modes."""

from casino_env.encoding.draft import describe
from casino_env.encoding.turn import NO_OPENING
from casino_env.game.game import Game
from casino_env.game.picture.screen import Screen
from casino_env.game.picture.table import draw_table
from casino_env.rules.actions import card_of
from casino_env.rules.notation import card_names, spell
from casino_env.rules.state import Array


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
        from casino_env.game.picture.raster import to_pixels  # Matplotlib is slow to import

        return to_pixels(scene)

    def close(self) -> None:
        self._screen.close()
