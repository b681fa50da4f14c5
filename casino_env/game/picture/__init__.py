"""The table as a picture: one scene, which becomes SVG or pixels."""

from casino_env.game.picture.svg import to_svg
from casino_env.game.picture.table import draw_table
from casino_env.game.situation import Situation


def svg_of(game: Situation) -> str:
    """A `Game` or a `View`, as Jupyter shows it."""
    return to_svg(draw_table(game))
