"""The play page, used by clicks and keys in a real browser."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from casino_env import Game, Move, Rules
from tests.support.clicking import (
    Controls,
    assert_sound,
    cards_at,
    open_past_the_lesson,
    pick,
    press,
    top_of,
)

YOUR_TURN = "[data-state=yours]:not([aria-busy=true])"


@contextmanager
def casino_play(record, *flags):
    """Run the real command, yield its page's address, and then end it as Ctrl-C does."""
    words = ["play", "greedy", "--coach", "greedy", "--no-browser", "--out", record, *flags]
    command = [sys.executable, "-m", "casino_agents", *map(str, words)]

    def heed_interrupts():  # a shell's background jobs inherit an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=heed_interrupts
    ) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.send_signal(signal.SIGINT)
        assert "The match is saved" in process.communicate()[0]
    assert process.returncode == 0


def click_move(page, view, move):
    builds = [min(build.cards) for build in view.builds if build.cards <= move.table]
    pick(page, move.card, *move.table.intersection(view.loose), *builds)
    press(page, move.kind.capitalize())
    rivals = [one for one in view.legal_moves() if one.kind == "build" and one.card == move.card]
    if move.kind == "build" and sum(one.table == move.table for one in rivals) > 1:
        press(page, f"Build {move.value}")


def groups_taken(move):
    pips = ["A23456789TJQK".index(card[0]) + 1 for card in (move.card, *move.table)]
    return sum(pips[1:]) // pips[0] if move.kind == "capture" else 0


def test_a_whole_match_is_played_by_clicking(page, tmp_path):
    record, made, scorings = tmp_path / "match.txt", [], 0
    with casino_play(record, "--seed", 1) as address:
        open_past_the_lesson(page, address)
        while True:
            page.wait_for_selector("dialog[open], [data-state=yours]")
            game = Game.load(record)
            if page.is_visible("#scoring"):
                scorings += 1
                totals = page.locator("#scoring tr:last-child td").all_inner_texts()
                assert tuple(map(int, totals)) == game.scores
                press(page, "Close" if game.over else "Next round")
                if game.over:
                    break
                continue
            view = game.view(0)
            assert cards_at(page, "hand") == set(view.hand)
            assert not [card for card in view.unseen if f"card-{card}" in page.inner_html("main")]
            moves = view.legal_moves()
            made.append(max(moves, key=lambda move: (len(move.table), move.kind == "build")))
            click_move(page, view, made[-1])
            page.wait_for_selector(f"main:not([data-step='{len(game.history)}'])")
        expect(page.locator("#notice")).to_contain_text(
            "You win!" if game.winners == (0,) else "Seat 1 wins."
        )
        assert page.locator("#log li:not(.round)").count() == len(game.history)
    assert [move for seat, move in game.history if seat == 0] == made
    assert game.winners
    assert scorings == game.rounds_played
    assert any(move.kind == "build" for move in made)
    assert max(map(groups_taken, made)) > 1


def last_two_turns(target=1):
    """Seat 0 can build 3 or 6 with a three on the three, and the round is soon over."""
    rules = Rules.preset("standard", target=target)
    return Game.setup(["3S 3H 6D KC", "9S 9C QH JD"], "3C KD", rules=rules, stock_size=0, turn=0)


def script(tmp_path, body):
    (tmp_path / "bot.py").write_text(f"class Bot:\n    def choose(self, view):\n        {body}")
    return f"{tmp_path / 'bot.py'}:Bot"


@pytest.mark.usefixtures("any_screen")
def test_every_control_does_its_job(page, serve):
    controls, notice = Controls(page), page.locator("#notice")
    address, series = serve(last_two_turns(target=12), judge="search:worlds=2")
    page.goto(address)
    expect(page.locator("#lesson figure").first).to_be_visible()
    assert_sound(page)
    press(page, "Close")
    assert_sound(page, "#board svg", "#moves", "#message")
    press(page, "How to play")
    expect(page.locator("#lesson")).to_be_visible()
    press(page, "Close")

    page.click("[data-kind=trail]", force=True)
    expect(notice).to_have_text("First pick a card in your hand.")
    pick(page, "6D", "3C")
    press(page, "Capture")
    expect(notice).to_contain_text("makes 3, not 6")
    pick(page, "3S")
    assert cards_at(page, "hand", "[aria-pressed=true]") == {"3S"}
    press(page, "Build")
    expect(page.locator("#choices button")).to_have_text(["Build 3", "Build 6"])
    press(page, "Build 6")
    page.wait_for_selector(f"[data-step='2']{YOUR_TURN}")
    expect(notice).to_contain_text("you must keep a card that takes it")
    pick(page, "6D", "3C")
    press(page, "Capture")
    page.wait_for_selector(f"[data-step='4']{YOUR_TURN}")
    pick(page, "3H")
    press(page, "Trail")
    page.wait_for_selector(f"[data-step='6']{YOUR_TURN}")
    press(page, "Hint")
    expect(notice).to_contain_text("Hint: K♣")
    press(page, "Capture")
    expect(page.locator("#scoring")).to_contain_text("You captured last, and so took the leftovers")
    made = [str(move) for seat, move in series.match.view.history if seat == 0]
    assert made == ["3S builds 6 on 3C", "6D takes 3C 3S", "3H trails", "KC takes KD"]
    assert_sound(page)
    press(page, "Next round")
    page.wait_for_selector(YOUR_TURN)
    page.click("summary")
    expect(page.locator("details table")).to_contain_text(
        re.compile(r"\d+ cards.*\d+ spades", re.S)
    )
    expect(page.locator("#log")).to_contain_text(re.compile("Round 2.*Round 1.*builds 6", re.S))

    for place in "#scoring", "#onward":
        for button in "Review the match", "Play again":
            finish(page, series)
            if page.is_visible("#scoring") != (place == "#scoring"):
                if place == "#onward":
                    press(page, "Close")
                else:  # the review dismissed the sheet, which a cookie remembers
                    page.context.clear_cookies(name="casino-sheet-seen")
                    page.reload()
            if button == "Play again":
                opponent = "random" if place == "#scoring" else "greedy"
                option = page.locator(f"{place} option", has_text=opponent).get_attribute("value")
                page.select_option(f"{place} select", option)
                press(page, button)
                expect(page.locator("header")).to_contain_text(f"against {opponent}")
                page.wait_for_load_state()
                page.wait_for_selector(YOUR_TURN)
                assert not series.match.view.rounds_played
            else:
                press(page, button)
                expect(page.locator("header")).to_contain_text("Review of match")
                press(page, "Your next mistake")
                expect(page.locator("#message")).to_contain_text(
                    re.compile("You: .*better by", re.S)
                )
                page.click("#leave")
                page.wait_for_url(address)
                assert page.is_visible("#onward")
                assert not page.is_visible("#scoring")
    page.get_by_text("Match 1, against greedy").click()
    assert_sound(page)
    press(page, "Review match 1")
    expect(page.locator("header")).to_contain_text("Review of match 1")
    assert len({match.record.path for match in series.matches}) == 3
    assert controls.unused(address) == {"Build 3", "Review match 2"}


def finish(page, series):
    """Play the rest of the match behind the back of a page that has no request under way."""
    address = page.url
    page.goto("about:blank")
    while not (match := series.match).view.over:
        match.advance() if match.agent_to_move else match.play(match.view.legal_moves()[0])
    page.goto(address)
    assert_sound(page)


def test_the_lesson_opens_once_for_a_set_of_rules_and_the_agent_waits_for_it(page, serve):
    address, series = serve(Game(seed=0))
    page.goto(address)
    page.wait_for_timeout(300)
    assert page.is_visible("#lesson")
    assert series.match.view.history == ()
    page.keyboard.press("Escape")
    page.wait_for_selector(YOUR_TURN)
    before = page.inner_text("main")
    page.reload()
    assert page.inner_text("main") == before
    for rules, is_new in ("classic", False), (Rules(sweeps=True), True):
        page.goto(serve(Game(rules, seed=0))[0])
        assert page.is_visible("#lesson") == is_new


def test_the_buttons_wait_visibly_for_a_slow_coach(page, serve):
    open_past_the_lesson(page, serve(last_two_turns())[0])
    held = []
    page.route("**/hint", lambda route: held.append(route))
    pick(page, "3H")
    expect(page.locator("[data-kind=trail]")).to_be_enabled()
    press(page, "Hint")
    expect(page.locator("#notice")).to_have_text("The coach is thinking…")
    expect(page.locator("#moves button[aria-disabled=true]")).to_have_count(4)
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    press(page, "Capture")
    page.wait_for_selector("[data-step='2']")


def test_a_hinted_build_keeps_its_value(page, serve, tmp_path):
    coach = script(tmp_path, "return '3S builds 6 on 3C'")
    address, series = serve(last_two_turns(), coach=coach)
    open_past_the_lesson(page, address)
    press(page, "Hint")
    press(page, "Build")
    page.wait_for_selector("[data-step='2']")
    assert series.match.view.history[0] == (0, Move.parse("3S builds 6 on 3C"))


@pytest.mark.parametrize("endpoint", ["advance", "move"])
@pytest.mark.parametrize("fault", ["request lost", "reply lost", "server error"])
def test_a_request_that_fails_is_sent_again(page, serve, endpoint, fault):
    def fail(route):
        failed.append(fault)
        if fault == "reply lost":
            route.fetch()
        route.fulfill(status=500, body="<p>") if fault == "server error" else route.abort()

    (address, series), failed = serve(last_two_turns()), []
    page.route(f"**/{endpoint}", fail, times=2)
    open_past_the_lesson(page, address)
    pick(page, "3H")
    press(page, "Trail")
    page.wait_for_selector(f"[data-step='2']{YOUR_TURN}")
    expect(page.locator("#notice")).to_contain_text("Your turn")
    assert (len(failed), len(series.match.view.history)) == (2, 2)


def test_a_lasting_error_is_told_and_frees_the_buttons(page, serve):
    open_past_the_lesson(page, serve(last_two_turns())[0])
    page.route("**/hint", lambda route: route.fulfill(status=500))
    press(page, "Hint")
    expect(page.locator(".refusal")).to_contain_text("answers with an error")
    expect(page.locator("#hint")).to_be_enabled()


def test_an_agent_that_keeps_failing_can_be_asked_again(page, serve, tmp_path):
    body = "self.n = getattr(self, 'n', 0) + 1; return view.legal_moves()[0 if self.n > 3 else 99]"
    open_past_the_lesson(page, serve(Game(seed=0), opponent=script(tmp_path, body))[0])
    press(page, "Ask it again")
    page.wait_for_selector(f"[data-step='1']{YOUR_TURN}")


def test_a_match_is_played_and_left_by_the_keyboard_alone(page, serve):
    def focused():
        return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText")

    def tab_to(name):
        for _ in range(12):
            if focused() == name:
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail(f"{name} is not within reach")

    address, series = serve(last_two_turns())
    page.goto(address)
    tab_to("Close")
    building = "3 of spades", "3 of clubs", "Build"
    capturing = "6 of diamonds", "build 6 [3C 3S], owned by you", "Capture"
    for step, names in enumerate([building, capturing]):
        expect(page.locator("[data-hand]").first).to_be_focused()
        for name in names:
            tab_to(name)
        if not step:
            expect(page.locator("#choices button").first).to_be_focused()
            tab_to("Build 6")
        page.wait_for_selector(f"[data-step='{2 * step + 2}']{YOUR_TURN}")
    for step in 6, 8:
        expect(page.locator("[data-hand]").first).to_be_focused()
        tab_to("Hint")
        expect(page.locator("[data-kind]:focus")).to_be_enabled()
        page.keyboard.press("Space")
        page.wait_for_selector(f"[data-step='{step}']", state="attached")
    tab_to("Close")
    expect(page.locator("#onward button").first).to_be_focused()
    page.keyboard.press("Enter")
    page.wait_for_selector("[data-match='2']")
    assert len(series.matches) == 2
    expect(page.locator("[data-hand]").first).to_be_focused()


@pytest.mark.usefixtures("any_screen")
def test_the_list_of_moves_stays_where_it_is_being_read(page, serve):
    game = Game(seed=0)
    for _ in range(61):
        game.play(game.legal_moves()[-1])
    open_past_the_lesson(page, serve(game, seat=game.turn)[0])
    page.click("summary")
    page.eval_on_selector("#log", "log => log.scrollTop = 400")
    oldest = top_of(page, "#log li:last-child")
    press(page, "Hint")
    expect(page.locator("#notice")).to_contain_text("Hint")
    press(page, re.search(r"Press (\w+)", page.inner_text("#notice"))[1])
    page.wait_for_selector(f"[data-step='63']{YOUR_TURN}")
    assert top_of(page, "#log li:last-child") == pytest.approx(oldest, abs=2)
    assert page.is_visible("details table")


def last_move(target):
    """Seat 0 ends the round by trailing its king."""
    rules = Rules.preset("standard", target=target)
    return Game.setup(["KC", ""], "3C", rules=rules, stock_size=0, turn=0, last_capturer=0)


def test_a_second_tap_on_the_last_move_presses_nothing_on_the_score_sheet(page, serve):
    page.set_viewport_size({"width": 375, "height": 553})
    address, series = serve(last_move(target=1))
    open_past_the_lesson(page, address)
    page.evaluate("() => { window.held = []; setTimeout = (task) => void held.push(task); }")
    pick(page, "KC")
    press(page, "Trail")
    expect(page.locator("#scoring")).to_be_visible()
    again = page.locator("#scoring [value=again]")
    again.click(force=True)
    assert page.is_visible("#scoring")
    assert len(series.matches) == 1
    page.evaluate("held.at(-1)()")
    again.click()
    expect(page.locator("#earlier")).to_contain_text("Match 1, against greedy: You win")


def test_a_dismissed_score_sheet_stays_shut_and_the_next_one_opens(page, serve):
    address, series = serve(last_move(target=21))
    open_past_the_lesson(page, address)
    page.route("**/advance", lambda route: route.fulfill(json={}))  # nobody begins the next round
    pick(page, "KC")
    press(page, "Trail")
    expect(page.locator("#scoring")).to_be_visible()
    page.reload()
    press(page, "Next round")
    page.wait_for_function("() => document.cookie.includes('sheet-seen')")
    page.reload()
    assert page.locator("#scoring").count() == 1
    assert not page.is_visible("#scoring")
    finish(page, series)
    assert page.is_visible("#scoring")


@pytest.mark.parametrize("size", [(1280, 720), (375, 553), (700, 360)])
def test_all_of_a_long_refusal_is_in_view(page, serve, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    open_past_the_lesson(page, serve(Game(seed=73))[0])
    pick(page, "4H", "4D")
    press(page, "Build")
    expect(page.locator(".refusal")).to_contain_text("a value that is held")
    text, box = (page.locator(part).bounding_box() for part in ("#notice", "#message"))
    assert text["y"] + text["height"] <= min(box["y"] + box["height"], size[1])


def test_a_long_wait_for_a_review_is_explained(page, serve):
    open_past_the_lesson(page, serve(last_move(target=1))[0])
    pick(page, "KC")
    press(page, "Trail")
    expect(page.locator("#scoring")).to_be_visible()
    held = []
    page.route("**/review", lambda route: held.append(route))
    press(page, "Review the match")
    expect(page.locator("#slow")).to_contain_text("may take a minute or two to compile")
    while not held:
        page.wait_for_timeout(10)
    held[0].fulfill(json={"refusal": "No judge."})
    expect(page.locator("#message")).to_have_text("No judge.")
