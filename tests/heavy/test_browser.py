"""The play page and the replay page, in the Chromium that is on PATH. Needs the extra `browser`."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from casino_agents.cli import main
from casino_env import Game
from tests.support.games import played_out

PATIENCE = 300_000  # milliseconds, since an agent's first move may have to compile
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    page, complaints = browser.new_page(reduced_motion="reduce"), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    page.add_init_script("{ const later = setTimeout; setTimeout = (task) => later(task); }")
    yield page
    page.close()
    assert complaints == []


@contextmanager
def casino_play(record, *flags):
    """The real command, which Ctrl-C ends. Yields its page's address."""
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


def cards_at(page, place):
    script = f"items => items.flatMap(item => item.dataset.{place}.split(' '))"
    return set(page.eval_on_selector_all(f"[data-{place}]", script))


def click_move(page, view, move):
    page.click(f"[data-hand='{move.card}']")
    builds = [min(build.cards) for build in view.builds if build.cards <= move.table]
    for card in [*move.table.intersection(view.loose), *builds]:
        page.click(f"[data-table~='{card}']")
    page.click(f"[data-kind={move.kind}]")
    rivals = [one for one in view.legal_moves() if one.kind == "build" and one.card == move.card]
    if move.kind == "build" and sum(one.table == move.table for one in rivals) > 1:
        page.get_by_role("button", name=f"Build {move.value}", exact=True).click()


def groups_taken(move):
    pips = ["A23456789TJQK".index(card[0]) + 1 for card in (move.card, *move.table)]
    return sum(pips[1:]) // pips[0] if move.kind == "capture" else 0


def test_a_whole_match_is_played_by_clicking(page, tmp_path):
    record, made, scorings = tmp_path / "match.txt", [], 0
    with casino_play(record, "--seed", 1) as address:
        page.goto(address)
        while True:
            page.wait_for_selector("dialog[open], [data-state=yours]")
            game = Game.load(record)
            if page.is_visible("dialog"):
                scorings += 1
                totals = page.locator("dialog tr:last-child td").all_inner_texts()
                assert tuple(map(int, totals)) == game.scores
                page.click("dialog button")
                if game.over:
                    break
                continue
            view = game.view(0)
            assert cards_at(page, "hand") == set(view.hand)
            assert not [card for card in view.unseen if f"card-{card}" in page.content()]
            moves = view.legal_moves()
            made.append(max(moves, key=lambda move: (len(move.table), move.kind == "build")))
            click_move(page, view, made[-1])
            page.wait_for_selector(f"main:not([data-step='{len(game.history)}'])")
        expect(page.locator("#notice")).to_contain_text("win")
    assert [move for seat, move in game.history if seat == 0] == made
    assert game.winners
    assert scorings == game.rounds_played
    assert any(move.kind == "build" for move in made)
    assert max(map(groups_taken, made)) > 1


def test_a_refusal_a_hint_and_a_reload_on_a_phone(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    with casino_play(tmp_path / "match.txt", "--seed", 0, "--seat", 1) as address:
        page.goto(address)
        page.click("[data-hand='7C']")
        page.press("[data-table='4C']", "Enter")
        page.click("[data-kind=capture]")
        expect(page.locator(".refusal")).to_contain_text("can't be split into groups of 7")
        page.click("#hint")
        expect(page.locator("#notice")).to_contain_text("Hint: K♦")
        page.click("[data-kind=capture]")
        page.wait_for_selector("main[data-step='2']")
        before = page.inner_text("main")
        page.reload()
        assert page.inner_text("main") == before
        assert cards_at(page, "hand") == {"AH", "7C", "TC"}
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert str(Game.load(tmp_path / "match.txt").history[0][1]) == "KD takes KH"


def test_a_replay_steps_through_a_match_with_no_other_file(page, tmp_path):
    game, record = played_out(Game("standard", 4, seed=2, episode="round")), tmp_path / "game.txt"
    game.save(record)
    assert main(["replay", str(record), "--agent", "greedy"]) == 0
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "game.html").as_uri())
    for past in game.replay():
        assert cards_at(page, "hand") == set(past.hands[0])
        assert cards_at(page, "table") == set(past.loose).union(*(b.cards for b in past.builds))
        assert page.is_visible("[data-round]") == page.is_disabled("#next") == past.over
        if not past.over:
            expect(page.locator("#message")).to_contain_text(f"greedy, in seat {past.turn}")
            page.click("#next")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#message")).to_contain_text("move 48 of 48")
    page.click(".moves li:nth-child(5) a")
    expect(page.locator("#message")).to_contain_text("move 5 of 48")
    assert len(fetched) == 1


def test_a_reviews_page_opens_at_the_worst_move_and_marks_it(page, tmp_path):
    assert (
        main(["review", "random", "--rules", "tiny", "--rounds", "8", "--out", str(tmp_path)]) == 0
    )
    worst = json.loads((tmp_path / "review.json").read_text())["worst"][0]
    page.goto((tmp_path / "worst-1.html").as_uri())
    expect(page.locator("#message")).to_contain_text(f"move {worst['number']} of 8")
    expect(page.locator("#message")).to_contain_text(f"better by {worst['loss']:.2f}")
    expect(page.locator("[aria-current] .mark")).to_contain_text("??")
