"""A game as SVG and as pixels, and the environment's modes that show them."""

import copy
import pickle
import re
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

from casino_env import Build, Game, Move, Rules, env
from casino_env.render.pictures import card_face, table_scene
from casino_env.render.raster import to_pixels
from casino_env.render.scene import Box, Group, Item, Outline
from tests.support.brute_force import DECK
from tests.support.games import arrange, env_at, turns_of


def cards_in(game):
    return set(re.findall(r'id="card-(..)"', game._repr_svg_()))


def words_in(game):
    texts = ElementTree.fromstring(game._repr_svg_()).iterfind(".//{*}text")
    return {text.text for text in texts}


def leaves(shape, x=0, y=0, scale=1):
    """Yield each plain shape, with its origin and scale in the picture."""
    if isinstance(shape, Item):
        yield from leaves(shape.shape, x, y, scale)
    elif isinstance(shape, Group):
        for inner in shape.shapes:
            yield from leaves(
                inner, x + scale * shape.x, y + scale * shape.y, scale * shape.y_scale
            )
    else:
        yield shape, x, y, scale


def bounds(item):
    corners = [
        (x + scale * (box.x + box.width * far), y + scale * (box.y + box.height * far))
        for box, x, y, scale in leaves(item)
        if isinstance(box, Box)
        for far in (0, 1)
    ]
    return np.min(corners, axis=0), np.max(corners, axis=0)


@pytest.mark.parametrize(
    ("rules", "players"), [("classic", 2), ("draw", 3), ("little", 4), ("tiny", 2)]
)
def test_a_game_shows_all_hands_and_a_view_only_its_own(rules, players):
    game = Game(rules, players, seed=1, episode="round")
    for _ in turns_of(game):
        view = game.view(len(game.history) % players)
        table = set(game.loose).union(*(build.cards for build in game.builds))
        assert cards_in(game) == table.union(*game.hands)
        assert cards_in(view) == table.union(view.hand)
        assert view.sample_game(0).view(view.seat)._repr_svg_() == view._repr_svg_()


def test_the_picture_tells_builds_piles_scores_and_the_last_move():
    builds = [Build(7, "7D 5H 2C", owner=1)]
    game = Game.setup(["4H 9C", "7C JD"], "5C", builds, rules="standard", scores=[12, 1])
    game.play("4H builds 9 on 5C")
    expected = {"9 · seat 0", "7s · seat 1", "12 pts", "1 pt", "builds 9 on", "Seat 1 to move"}
    assert expected <= words_in(game)
    assert "4" not in words_in(Game.setup(["9C", "JD"]))
    assert "4" in words_in(
        Game.setup(["9C", "JD"], piles=["", "2C 2D 3C 3D"], stock_size=0, last_capturer=0)
    )


def test_the_end_of_a_round_and_of_a_match_are_told():
    game = Game(Rules(partnerships=True), 4, seed=1)
    for _ in turns_of(game):
        if len(game.history) in (47, 48, 49):
            assert ("to end the round" in words_in(game)) == (len(game.history) == 48)
    assert "Seats {} and {} win".format(*game.winners) in words_in(game)


def test_a_numeral_has_as_many_pips_as_its_rank():
    for rank, card in enumerate(DECK[:40:4], 1):
        assert sum(isinstance(shape, Outline) for shape, *_ in leaves(card_face(card))) == rank + 2


CROWDS = {
    "loose cards": (DECK[:50], []),
    "small builds": ([], [Build(rank // 2 + 1, DECK[2 * rank :][:2], 0) for rank in range(20)]),
    "one huge build": (DECK[40:50], [Build(10, DECK[:40], 1)]),
}


@pytest.mark.parametrize("crowd", CROWDS)
def test_everything_on_a_crowded_table_has_room_of_its_own(crowd):
    loose, builds = CROWDS[crowd]
    scene = table_scene(arrange(["KH", "KS"], loose, builds, rules="little"))
    boxes = [bounds(one) for one in scene.shapes if isinstance(one, Item)]
    assert len(boxes) == len(loose) + len(builds)
    assert all((low >= (0, 165)).all() and (high <= (640, 428)).all() for low, high in boxes)
    for (low, high), (other_low, other_high) in combinations(boxes, 2):
        assert (high < other_low).any() or (other_high < low).any()


def test_pixels_have_the_cards_where_the_scene_has_them():
    scene = table_scene(Game.setup(["9C", "JD"], "AH AS"))
    pixels = to_pixels(scene)
    assert (pixels.shape, pixels.dtype) == ((608, 640, 3), np.uint8)
    items = [one for one in scene.shapes if isinstance(one, Item)]
    centres = [np.mean(bounds(item), axis=0).astype(int) for item in items]
    assert [pixels[y, x].tobytes().hex() for x, y in centres] == ["c8202f", "1c1f26"]


def test_rgb_array_is_the_games_picture_and_marks_a_move_under_way():
    table = env_at(arrange(["7H", "KS"], "3C 4D 7S"), render_mode="rgb_array")
    first = table.render()
    assert np.array_equal(first, to_pixels(table_scene(table.game)))
    table.step(table.actions_for("7H takes 7S")[0])
    under_way = table_scene(table.game, ["7H"], "under way: capture with 7H")
    assert np.array_equal(table.render(), to_pixels(under_way))
    assert not np.array_equal(table.render(), first)


def test_human_keeps_one_window_up_to_date_and_closes_it(monkeypatch, capsys):
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    pyplot.switch_backend("agg")
    monkeypatch.setattr(FigureCanvasAgg, "required_interactive_framework", "a stand-in")
    monkeypatch.setattr(FigureCanvasAgg, "start_event_loop", lambda *_: None)
    monkeypatch.setattr(Figure, "show", lambda _: None)
    others, table = pyplot.get_fignums(), env(render_mode="human")
    table.reset(seed=0)
    table.step(Move.parse("AH trails"))
    assert np.array_equal(pyplot.gca().images[0].get_array(), to_pixels(table_scene(table.game)))
    for twin in copy.deepcopy(table), pickle.loads(pickle.dumps(table)):
        twin.close()
    assert len(pyplot.get_fignums()) == len(others) + 1
    table.close()
    assert pyplot.get_fignums() == others
    assert capsys.readouterr().out == ""


def test_importing_the_package_and_rendering_text_or_svg_loads_no_matplotlib():
    code = (
        "import sys, casino_env; table = casino_env.env(render_mode='ansi'); table.reset(); "
        "table.render(); table.game._repr_svg_(); print('matplotlib' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
