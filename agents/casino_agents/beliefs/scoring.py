"""`score_beliefs`: an agent plays itself, and each mover's beliefs are scored in bits.

A score is the cross-entropy that is expected under the exact posterior. Its mean is that of the
cross-entropy against the true hand, and it has far less variance.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from casino_agents.arena.entrants import MAX_MATCHES, Conditions
from casino_agents.beliefs.report import BeliefScores, Decision
from casino_agents.common import package_version
from casino_agents.common.cross_entropy import cross_entropy
from casino_agents.common.fingerprints import changed_parts
from casino_agents.common.names import check_options, newest_pins
from casino_agents.common.process import progress_bar
from casino_agents.common.user_code import load_object, users_code
from casino_agents.players.base import declares
from casino_agents.players.learned import GivenRules, Lineup, game_for
from casino_agents.players.learned_belief import LearnedBelief, is_belief, load_belief
from casino_agents.players.posterior import HandDistribution, OpponentModel, posterior
from casino_agents.players.seating import UserPlayer
from casino_agents.players.spec import AgentSpec, BuiltInSpec, CodeSpec, WeightsSpec
from casino_env import CasinoError, Game, View
from casino_env.arrays import Float64Array
from casino_env.errors import int_if_whole, require_integer, shown


class _Subject(NamedTuple):
    """An agent or a belief that the user named."""

    label: str
    thing: Any
    spec: AgentSpec | None = None
    """What built it, if it is an agent."""


def score_beliefs(
    *subjects: Any,
    rounds: int = 20,
    rules: GivenRules = None,
    seed: int = 0,
    progress: bool = False,
) -> BeliefScores:
    """Score beliefs about an agent's hand in bits, between counting and the exact posterior.

    The agent plays single rounds against itself, by its `probabilities`. See docs/beliefs.md.

    Args:
        *subjects: At most one agent to play, and any beliefs to score. A belief is a run that
            learned one, an agent with `beliefs(view)` such as `champion`, or any object whose
            `marginals(view)` maps the unseen cards to probabilities. With no other agent, the
            first belief that has `probabilities` plays too. With none of those, the agent is the
            one that the runs learned from, or else `pretrained`.
        rounds: The rounds to play, from 2 up.
        rules: By default those that the runs learned, or with no run `classic`.
        seed: Chooses the shuffles and the agent's moves.
        progress: Show a progress bar on standard error.

    Returns:
        A `BeliefScores`, with a row for each deal and move, and their `total`.

    Raises:
        CasinoError: If the agent has no `probabilities`, or the game has no exact posterior.

    Example:
        >>> from casino_agents import score_beliefs
        >>> scores = score_beliefs("random", rules="tiny", rounds=20)
        >>> scores.total.exact.mean < scores.total.counting.mean
        True
    """
    rounds = require_integer("rounds", int_if_whole(rounds), 2, MAX_MATCHES)
    named = [_subject(one) for one in _flattened(subjects)]
    beliefs = _labelled([one for one in named if _has_beliefs(one.thing)])
    learned = {name: one for name in beliefs if (one := _learned_in(beliefs[name]))}
    label, agent, spec = _player(named, learned)
    model = OpponentModel(agent, label)
    # A search with a learned belief is scored by that alone, so its other networks don't count.
    involved = {**beliefs, **learned, label: agent}
    rules, players = game_for(involved, rules, 2)
    model.check_game(rules, players)
    conditions = Conditions(rules, players, "round", seed, rounds)

    of_other_agents = [name for name in learned if _is_of_another(learned[name], spec, agent)]
    readers = {name: _reader(name, belief) for name, belief in beliefs.items()}
    policy, decisions = UserPlayer(agent, label), list[Decision]()
    with progress_bar(progress) as bar:
        shuffles = conditions.shuffle_seeds(range(rounds)).tolist()
        for number, shuffle in enumerate(bar.track(shuffles, description="rounds")):
            for view in _hidden_decisions(Game(rules, players, shuffle, "round"), policy):
                decisions.append(_scored(number, view, model, readers))
    if not decisions:
        raise CasinoError(f"in {rules} no hand is ever hidden, so there is no belief to score")

    settings = {
        "agent": label,
        "beliefs": list(beliefs),
        "learned_from": {name: one.agent for name, one in learned.items()},
        "of_other_agents": of_other_agents,
        "rules": str(rules),
        "players": players,
        "rounds": rounds,
        "seed": conditions.seed,
        "package_version": package_version(),
        "pinned_agents": newest_pins(),
    }
    lineup = Lineup.of(involved, rules, players)
    return BeliefScores(decisions, settings, lineup)


def _flattened(subjects: Iterable[Any]) -> list[Any]:
    """Return the subjects out of any lists, with each of a run's snapshots for `@all`."""
    flat = []
    for one in subjects:
        if isinstance(one, list | tuple):
            flat += _flattened(one)
        else:
            flat += AgentSpec.parse(one).expanded() if isinstance(one, str) else [one]
    return flat


def _subject(given: Any) -> _Subject:
    """Make the agent or the belief that a name, a path or an object stands for."""
    if isinstance(given, LearnedBelief):
        return _Subject(given.name, given)
    if not isinstance(given, str | os.PathLike | type) and _has_beliefs(given):
        return _Subject(type(given).__name__, given)
    spec = AgentSpec.parse(given)
    if isinstance(spec, WeightsSpec) and is_belief(spec.weights_path()):
        return _Subject(spec.label, load_belief(given))
    if isinstance(spec, CodeSpec):
        found = load_object(spec.source)
        if _has_beliefs(found) and not hasattr(found, "choose"):
            make: Callable[..., Any] = found if isinstance(found, type) else lambda: found
            check_options(spec.source, make, spec.options)
            with users_code(f"can't make the belief {spec.source!r}"):
                return _Subject(spec.label, make(**spec.options))
    return _Subject(spec.label, spec.build(seed=0), spec)


def _has_beliefs(thing: object) -> bool:
    return any(callable(getattr(thing, name, None)) for name in ("marginals", "beliefs"))


def _labelled(beliefs: Iterable[_Subject]) -> dict[str, Any]:
    """Return the beliefs by their labels, of which a repeated one gets a number."""
    labelled: dict[str, Any] = {}
    for label, belief, _ in beliefs:
        labelled[f"{label} ({len(labelled) + 1})" if label in labelled else label] = belief
    return labelled


def _player(named: list[_Subject], learned: Mapping[str, LearnedBelief]) -> _Subject:
    """Return the agent that plays: one that is named, or else the one that the beliefs learned."""
    agents = [one for one in named if not _has_beliefs(one.thing)]
    if len(agents) > 1:
        raise CasinoError(
            f"one agent plays itself, and neither {agents[0].label!r} nor {agents[1].label!r} is "
            "a belief to score; leave out one of them"
        )
    agents = agents or [
        one
        for one in named
        if hasattr(one.thing, "choose") and declares(one.thing, "probabilities")
    ]
    if agents:
        return agents[0]
    first, *others = {one.agent for one in learned.values()} or {"pretrained"}
    if others:
        raise CasinoError(
            f"the beliefs learned from different agents, {', '.join(sorted([first, *others]))}; "
            "name the agent to play too"
        )
    # A file from a stranger must not be able to choose code to run, and any text may name some.
    spec = AgentSpec.parse(first)
    is_plain = isinstance(spec, BuiltInSpec | WeightsSpec) and all(
        isinstance(option, int | float) for option in spec.options.values()
    )
    if not is_plain:
        raise CasinoError(f"the belief learned from {first!r}; if you trust that, name it too")
    try:
        return _subject(first)
    except CasinoError as error:
        raise CasinoError(f"can't make {first!r} to play: {error}; name an agent too") from None


def _learned_in(belief: Any) -> LearnedBelief | None:
    """Return a learned belief itself, or the one that an agent searches with, or else None."""
    inner = getattr(belief, "belief", belief)
    return inner if isinstance(inner, LearnedBelief) else None


def _is_of_another(belief: LearnedBelief, spec: AgentSpec | None, agent: Any) -> bool:
    """Return whether a belief is known to have learned from another agent than this one."""
    stored = belief.network.agent_fingerprint
    # The fingerprint of an object can't be compared with that of a name.
    if not (stored and spec and spec.name):
        return False
    return bool(changed_parts(stored, spec.fingerprint(agent)))


def _reader(label: str, belief: Any) -> Callable[[View], Float64Array]:
    """Return a function from a view to a belief's checked marginals, as [unseen cards]."""

    def read(view: View) -> Float64Array:
        with users_code(f"the belief {label!r} failed"):
            own = getattr(belief, "marginals", None)
            given = own(view) if callable(own) else belief.beliefs(view).marginals
            if not (isinstance(given, Mapping) and given.keys() >= set(view.unseen)):
                raise CasinoError(
                    f"expected a mapping from each unseen card to a probability, not {shown(given)}"
                )
            held = np.array([float(given[card]) for card in view.unseen])
            if not (is_valid := (held >= 0) & (held <= 1)).all():
                card = view.unseen[is_valid.argmin()]
                raise CasinoError(f"it gives {card} the probability {given[card]}")
        return held

    return read


def _hidden_decisions(game: Game, policy: UserPlayer) -> Iterator[View]:
    """Play a game to its end, and yield the mover's view wherever the other hand is hidden."""
    generator = np.random.default_rng(game.seed)
    while not game.over:
        view = game.view(game.turn)
        if 0 < view.hand_sizes[1 - view.seat] < len(view.unseen):
            yield view
        # Sampled from what it reports, so that the posterior is exact whatever `choose` does.
        policy.reset(0)
        moves = policy.distribution(view)
        game.play(list(moves)[generator.choice(len(moves), p=list(moves.values()))])


def _scored(
    number: int,
    view: View,
    model: OpponentModel,
    readers: Mapping[str, Callable[[View], Float64Array]],
) -> Decision:
    """Score every belief at one decision of the round with this number."""
    counting, exact = posterior(view), model.posterior(view)
    truth = _marginals(exact)
    deal, move = divmod(view.moves_this_round, 2 * view.rules.hand_size)
    return Decision(
        round=number,
        deal=deal + 1,
        move=move + 1,
        counting=cross_entropy(truth, _marginals(counting)),
        beliefs=[cross_entropy(truth, read(view)) for read in readers.values()],
        exact=cross_entropy(truth, truth),
        hand_counting=_entropy(counting),
        hand_exact=_entropy(exact),
    )


def _marginals(hands: HandDistribution) -> Float64Array:
    return np.array(list(hands.marginals.values()))


def _entropy(hands: HandDistribution) -> float:
    return abs(float((hands.probabilities * np.log2(hands.probabilities)).sum()))
