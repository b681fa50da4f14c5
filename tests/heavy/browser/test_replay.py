"""The replay page, used by clicks and keys in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from casino_agents.cli import main
from casino_env import Game
from tests.support.clicking import Controls, assert_sound, cards_at, press, top_of
from tests.support.games import played_out


def open_replay(page, game, folder, *flags):
    game.save(folder / "game.txt")
    assert main(["replay", str(folder / "game.txt"), *flags]) == 0
    page.goto((folder / "game.html").as_uri())


def test_a_replay_steps_through_a_match_with_no_other_file(page, tmp_path):
    game, fetched = played_out(Game("standard", 4, seed=2, episode="round")), []
    page.on("request", lambda request: fetched.append(request.url))
    open_replay(page, game, tmp_path, "--agent", "greedy")
    for past in game.replay():
        assert cards_at(page, "hand") == set(past.hands[0])
        assert cards_at(page, "table") == set(past.loose).union(*(b.cards for b in past.builds))
        assert page.is_visible("[data-round]") == page.is_disabled("#next") == past.over
        if not past.over:
            expect(page.locator("#message")).to_contain_text(f"greedy, in seat {past.turn}")
            page.click("#next")
    assert len(fetched) == 1


@pytest.mark.usefixtures("any_screen")
def test_every_control_does_its_job(page, tmp_path):
    def shows(number):
        assert f"move {number} of 48" in page.inner_text("#message")
        assert cards_at(page, "hand") == set(positions[number - 1].hands[0])
        assert top_of(page, ".moves") == place
        assert page.eval_on_selector("#message", "box => box.scrollHeight <= box.clientHeight")

    game, controls = played_out(Game(seed=2, episode="round")), Controls(page)
    open_replay(page, game, tmp_path, "--judge", "search:worlds=4", "--agent", "pretrained")
    positions, place = list(game.replay()), top_of(page, ".moves")
    assert_sound(page, "#board svg", "#back", "#step")
    for button, number in ("Next", 2), ("Next", 3), ("Back", 2), ("First", 1):
        press(page, button)
        shows(number)
    marked = page.locator(".moves li:has(.mark) .faint").all_inner_texts()
    for number in [int(one) for one in marked if one != "1"][:2]:
        press(page, "Next mistake")
        shows(number)
    page.click("#step")
    shows(25)
    page.locator(".moves li:nth-child(23)").scroll_into_view_if_needed()
    scrolled = top_of(page, ".moves li:nth-child(23)")
    page.click(".moves li:nth-child(23) a")
    expect(page.locator("[aria-current]")).to_contain_text("23")
    shows(23)
    assert top_of(page, ".moves li:nth-child(23)") == scrolled
    press(page, "Last")
    expect(page.locator("#last")).to_be_disabled()
    expect(page.locator("#last")).to_be_focused()
    page.click("summary")
    expect(page.locator("details table")).to_contain_text(f"{len(game.piles[0])} cards")
    for key, number in ("ArrowLeft", 48), ("Home", 1), ("ArrowRight", 2):
        page.keyboard.press(key)
        shows(number)
    press(page, "How to play")
    expect(page.locator("#lesson figure").first).to_be_visible()
    assert_sound(page)
    press(page, "Close")
    page.keyboard.press("End")
    expect(page.locator("#message")).to_contain_text("The game is over")
    assert controls.unused((tmp_path / "game.html").as_uri()) == set()


def test_a_reviews_page_opens_at_the_worst_move_and_marks_it(page, tmp_path):
    assert (
        main(["review", "random", "--rules", "tiny", "--rounds", "8", "--out", str(tmp_path)]) == 0
    )
    worst = json.loads((tmp_path / "review.json").read_text())["worst"][0]
    page.goto((tmp_path / "worst-1.html").as_uri())
    expect(page.locator("#message")).to_contain_text(f"move {worst['number']} of 8")
    expect(page.locator("#message")).to_contain_text(f"better by {worst['loss']:.2f}")
    expect(page.locator("[aria-current] .mark")).to_contain_text("??")
