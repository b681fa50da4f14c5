"""The play page of `casino play`, through the requests that its script makes."""

import re
import socket

import pytest

from casino_agents.web.pages import with_suits
from casino_agents.web.server import open_server
from casino_env import Build, Game, Move, Rules, TooManyMovesError
from casino_env.rules.options import PRESETS, topics
from tests.support.checks import refused
from tests.support.pages import ORIGIN, Page, plain


@pytest.mark.parametrize(("rules", "players"), [("classic", 2), ("draw", 4)])
def test_nothing_sent_depends_on_the_hidden_cards_or_the_seed(rules, players):
    page = Page(Game(rules, players, seed=5))
    for step in range(52):
        if step % 5 < 2:
            twin = Page(page.game.view(0).sample_game(step))
            assert page.load() == twin.load()
            for card in page.game.view(0).unseen[:3]:
                assert page.move("trail", card) == twin.move("trail", card)
        if page.match.agent_to_move:
            reply = page.send("advance")
        else:
            move = page.match.hint()
            reply = page.move(move.kind, move.card, " ".join(move.table), value=move.value)
        assert len(page.game.history) == step + 1
        assert reply["position"] in page.load()
        assert ("<dialog" in reply["position"]) == (step == 47)


def test_the_page_tells_of_the_undealt_cards_and_never_names_them():
    """Twelve deals fit hands of one, and not the full hands of the lesson's examples."""
    page = Page(Game(Rules(hand_size=1, deals=12), seed=5))
    assert "undealt 24" in page.load()
    assert "stay face down" in page.load()
    assert page.load() == Page(page.game.view(0).sample_game(seed=1)).load()


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/wrong/move", ORIGIN),
        ("/tökén/move", ORIGIN),
        ("/move", ORIGIN),
        ("/token/move", {}),
        ("/token/move", {"Origin": "null"}),
        ("/token/move", {"Origin": "http://other.example"}),
        ("/token/move", {"Origin": "http://localhost:81"}),
        ("/token/move", {"Origin": "http://other.example", "Host": "other.example"}),
    ],
)
def test_only_the_page_itself_may_move(path, headers):
    page = Page(Game(seed=0), seat=1)
    fields = {"step": 0, "kind": "trail", "card": "AH", "table": ""}
    assert page.client.post(path, data=fields, headers=headers).status_code == 403
    assert page.game.history == ()
    assert "position" in page.client.post("/token/move", data=fields, headers=ORIGIN).json


def test_the_page_needs_the_token_and_its_own_host():
    get = Page(Game(seed=0)).client.get
    replies = get("/"), get("/wrong/"), get("/token/", headers={"Host": "other.example"})
    assert [reply.status_code for reply in replies] == [403] * 3
    assert not any("token" in reply.text for reply in replies)


def test_a_tab_that_is_behind_is_brought_up_to_date_and_makes_no_move():
    page = Page(Game(seed=0))
    page.send("advance")
    assert 'data-step="1"' in page.move("trail", "3C", step=0)["position"]
    assert len(page.game.history) == 1


def three_on_three():
    builds = [Build(7, "5H 2C", owner=1)]
    return Page(Game.setup(["3S 3H 6D KC", "2S 7C QH JD"], "3C 4D", builds, rules="standard"))


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        (("capture", "6D", "4D"), "4♦ makes 4, not 6"),
        (("capture", "6D", ""), "a capture uses at least one table card"),
        (("build", "3S", "4D"), "a build of 7 needs a card of that value"),
        (("build", "3S", "5H 2C"), "another's build to 10 needs a card of that value"),
        (("build", "3S", "4D 5H 2C"), "a multiple build of 7 needs a card of that value"),
        (("build", "KC", "3C"), "face cards take part in no build"),
        (("build", "6D", "3C 4D"), "they make 13, and a build's value is at most 10"),
        (("trail", "<i>", ""), "unknown card '<i>'"),
        (("fold", "6D", ""), "choose from trail, capture, build"),
    ],
)
def test_an_illegal_try_is_told_why(move, reason):
    page = three_on_three()
    assert reason in plain(page.move(*move)["refusal"])
    assert page.game.history == ()


def test_a_builds_value_is_asked_for_only_when_there_is_a_choice():
    page = three_on_three()
    assert page.move("build", "3S", "3C")["values"] == [3, 6]
    page.move("build", "3S", "3C", value=3)
    assert page.game.history == ((0, Move.parse("3S builds 3 on 3C")),)
    page = Page(Game.setup(["4H 9C", "2S 7C"], "5C"))
    page.move("build", "4H", "5C")
    assert page.game.history == ((0, Move.parse("4H builds 9 on 5C")),)


def test_a_table_too_crowded_to_list_has_hints_and_moves():
    game = Game("royal", seed=1)
    for _ in range(40):
        game.play(Move("trail", game.hands[game.turn][0]))
    with pytest.raises(TooManyMovesError):
        game.legal_moves()
    page = Page(game, game.turn)
    card, *table = page.send("hint")["cards"]
    page.move("capture", card, " ".join(table))
    assert len(game.history[-1][1].table) > 10


def test_an_agents_failure_is_told_in_the_terminal_only(tmp_path, capsys):
    bot = tmp_path / "<b>bot.py"
    bot.write_text("class Bot:\n    def choose(self, view):\n        return '3C trails'\n")
    page = Page(Game(seed=0), opponent=f"{bot}:Bot")
    reply = page.send("advance")
    assert list(reply) == ["refusal"]
    assert "agent failed" in reply["refusal"]
    assert not re.search(r"\b[2-9ATJQK][CDHS]\b|[♣♦♥♠]", reply["refusal"])
    assert "holds AH 7C TC KD" in capsys.readouterr().err
    assert "&lt;b&gt;bot.py" in page.load()


def test_each_agent_has_a_seed_of_its_own_that_is_not_the_decks(tmp_path, capsys):
    bot = tmp_path / "bot.py"
    bot.write_text("class Bot:\n    choose = id\n    def reset(self, seed):\n        print(seed)")
    Page(Game(seed=7, players=4), opponent=f"{bot}:Bot")
    seeds = set(map(int, capsys.readouterr().out.split()))
    assert len(seeds) == 4
    assert 7 not in seeds


def test_a_failing_partner_is_named_and_not_the_opponent(tmp_path, capsys):
    bot = tmp_path / "bot.py"
    bot.write_text("class Bot:\n    choose = id")
    game = Game(Rules(partnerships=True), 4, seed=0)
    page = Page(game, seat=game.turn ^ 2, partner=f"{bot}:Bot")
    assert "refusal" in page.send("advance")
    assert f"bot.py:Bot' failed in seat {game.turn}" in capsys.readouterr().err


def test_the_server_listens_on_loopback_and_refuses_a_port_in_use():
    series = Page(Game(seed=0)).series
    server, address = open_server(series, 0)
    with server:
        host, port = server.socket.getsockname()
        assert (host, server.socket.family) == ("127.0.0.1", socket.AF_INET)
        assert re.fullmatch(rf"http://127\.0\.0\.1:{port}/[\w-]{{22}}/", address)
        with refused(f"can't use port {port}"):
            open_server(series, port)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_page_teaches_every_rule_in_force_and_pictures_each_kind_of_move(preset):
    page = Page(Game(preset, seed=0)).load()
    lesson = plain(page[page.index('<dialog id="lesson"') :])
    for sentences in topics(Rules.preset(preset)).values():
        assert [one for one in sentences if plain(with_suits(one)) not in lesson] == []
    pictured = re.findall(r'role="img" aria-label="(.*?)"', page)
    kinds = {"trail", "capture"} | ({"build"} if preset != "micro" else set())
    assert {Move.parse(move).kind for move in pictured} == kinds
    assert ("7H builds 9 on 2C" in pictured) == (preset in ("classic", "bluff"))
    assert ("QH takes 5C 7D" in pictured) == (preset == "royal")
    assert ("4H builds 9 on 5C 9D" in pictured) == (preset not in ("little", "micro"))


def test_the_header_has_the_rules_in_words_and_the_seats_say_you_and_partner():
    page = Page(Game(Rules(partnerships=True, sweeps=True), 4, seed=0), seat=1).load()
    assert "Classic Casino with a point for each sweep and partners, to 21 points." in page
    board = page[page.index('id="board"') : page.index("<aside>")]
    seats = re.findall(r">(You|Partner|Seat \d)</text>", board)
    assert seats == ["Seat 2", "Partner", "Seat 0", "You"]


@pytest.mark.parametrize(("rules", "told"), [("classic", True), ("little", False)])
def test_the_owner_of_a_build_is_reminded_of_the_duty(rules, told):
    page = Page(Game.setup(["9H KC", "2S 7C"], "", [Build(9, "4H 5C", owner=0)], rules=rules))
    assert ("build of 9, you must capture it or build on it." in page.load()) == told


@pytest.mark.parametrize(
    ("role", "called"),
    [("opponent", "Your opponent"), ("partner", "Your partner"), ("coach", "The coach")],
)
@pytest.mark.parametrize(("agent", "is_told"), [("pretrained-v1", True), ("pretrained-v2", False)])
def test_the_page_says_whose_network_learned_another_game(role, called, agent, is_told):
    page = Page(Game(Rules(partnerships=True), 4, seed=0), **{"partner": "greedy", role: agent})
    told = re.findall(
        r'"warning">(.*) has a network that learned another game: (.*?)\.', page.load()
    )
    assert told == [(f"{called} {agent}", "Classic Casino, for 4 players")] * is_told


@pytest.mark.parametrize(
    ("rules", "sides"),
    [
        (Rules(partnerships=True), ["seats 0 and 2", "you and partner"]),
        (Rules(), ["seat 0", "seat 1", "seat 2", "you"]),
    ],
)
def test_a_rounds_score_names_its_sides(rules, sides):
    game = Game(rules, 4, seed=0)
    while not game.rounds_played:
        game.play(game.legal_moves()[-1])
    scores = ", ".join(f"{game.scores[seat]} for {side}" for seat, side in enumerate(sides))
    assert f"Score after round 1: {scores}" in plain(Page(game, seat=3).load())
