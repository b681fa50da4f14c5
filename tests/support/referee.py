"""Following a round beside the engine, with the cards as sets of strings."""

from tests.support import brute_force
from tests.support.checks import check_cards, plain, plain_builds
from tests.support.games import round_length, stock_of


def referee_round(game, choose):
    """Play one round of `choose()`'s moves, and check every card and point on the way."""
    rules, players, dealer = game.rules, game.players, game.dealer
    scores, number = game.scores, game.rounds_played
    order = [(dealer + 1 + (-n if rules.counterclockwise else n)) % players for n in range(players)]
    hands, stock = [set(hand) for hand in game.hands], stock_of(game)
    loose, builds, last_capturer = set(game.loose), [], None
    piles, sweeps = [set() for _ in order], [0] * players
    size = rules.hand_size
    assert (len(loose), game.hand_sizes) == (rules.table_size, (size,) * players)
    assert len(stock) == round_length(game) - size * players
    assert game.rounds[-1] == (dealer, game.loose, ())

    for seat in order * (round_length(game) // players):
        check_cards(game)
        assert (game.turn, game.last_capturer, game.scores) == (seat, last_capturer, scores)
        assert (set(game.loose), plain_builds(game.builds)) == (loose, builds)
        assert list(map(set, game.hands)) == hands
        assert (list(map(set, game.piles)), list(game.sweeps)) == (piles, sweeps)
        move = choose()
        game.play(move)
        hands[seat].remove(move.card)
        loose, builds = brute_force.table_after(plain(move), loose, builds, seat)
        if move.kind == "capture":
            piles[seat] |= move.table | {move.card}
            sweeps[seat] += rules.sweeps and not loose and not builds
            last_capturer = seat
        if rules.draw and stock:
            hands[seat].add(stock.pop(0))
        elif not any(hands):
            assert rules.duty == "none" or not builds
            for receiver in order:
                hands[receiver], stock = set(stock[:size]), stock[size:]

    if last_capturer is not None:
        piles[last_capturer] |= brute_force.cards_of(loose, builds)
    assert not stock
    assert not any(hands)
    points = brute_force.score_round(piles, sweeps, rules)
    assert tuple(sources.total for sources in game.rounds[number].points) == points
    assert game.scores == tuple(map(sum, zip(scores, points, strict=True)))
    assert game.history[-1] == (seat, move)
    check_cards(game)
