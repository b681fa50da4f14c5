import numpy as np
import pytest

from casino_agents import AgentPolicy, PolicyAgent, evaluate, make_agent
from casino_env import OBSERVATION, BatchEnv, CasinoError, Game, IllegalMoveError, Rules, encode
from casino_env.rules.actions import FINISH
from tests.support.agents import play_batch, positions
from tests.support.checks import refused
from tests.support.games import OTHER_DEALS, env_at


def first_action(observations, masks):
    return masks.argmax(axis=1)


class Fussy:
    """Likes small captures, which take picks to make. Its choice ignores the order of the list."""

    def choose(self, view):
        return min(view.legal_moves(), key=lambda m: (m.kind != "capture", len(m.table), str(m)))


def move_by_steps(policy, game, **settings):
    env = env_at(game, **settings)
    while len(env.unwrapped.game.history) == len(game.history):
        seen = env.observe(env.agent_selection)
        env.step(int(policy(seen["observation"][None], seen["action_mask"][None])[0]))
    return env.unwrapped.game.history[-1][1]


@pytest.mark.parametrize("picks", [True, False])
def test_a_policy_plays_from_a_view_as_it_does_in_the_environment(picks):
    def policy(observations, masks):
        scores = np.sin(observations.sum(axis=1, keepdims=True) * np.arange(masks.shape[1]))
        return np.where(masks, scores, -2).argmax(axis=1)

    for game in positions("standard", 3):
        chosen = PolicyAgent(policy, picks=picks).choose(game.view(game.turn))
        assert chosen == move_by_steps(policy, game, picks=picks)


@pytest.mark.parametrize(("rules", "players"), [("classic", 2), ("little", 3), ("draw", 4)])
@pytest.mark.parametrize("agent", [Fussy(), make_agent("heuristic")], ids=["fussy", "heuristic"])
def test_an_agent_plays_from_observations_as_it_does_from_a_view(agent, rules, players):
    policy = AgentPolicy(agent)
    for game in positions(rules, players):
        assert move_by_steps(policy, game) == agent.choose(game.view(game.turn))


def test_an_agent_comes_back_unchanged_through_both_adapters():
    direct, adapted = (
        play_batch([agent] * 2, range(3), episode="round")
        for agent in (Fussy(), PolicyAgent(AgentPolicy(Fussy())))
    )
    assert [game.history for game in direct] == [game.history for game in adapted]


@pytest.mark.parametrize(
    ("rules", "players"), [("classic", 2), ("draw", 3), ("royal", 4), ("mini", 2), ("micro", 3)]
)
def test_an_agent_can_record_the_games_that_it_samples_from_an_observation(rules, players):
    class Recorder:
        def choose(self, view):
            sample = view.sample_game(1)
            assert Game.from_record(sample.record()).position() == sample.position()
            return max(view.legal_moves(), key=lambda move: move.kind == "build")

    agent, game = (
        PolicyAgent(AgentPolicy(Recorder())),
        Game(rules, players, seed=0, episode="round"),
    )
    while not game.over:
        game.play(agent.choose(game.view(game.turn)))


def test_an_agent_finishes_a_move_that_somebody_else_began():
    env = env_at(Game.setup(["5C 2D KH KS", "3C 4C 6D 6C"], "5H 5S 2H 3H", turn=0))
    env.step(env.unwrapped.actions_for("5C takes 5H")[0])
    seen, other = env.observe("player_0"), env.observe("player_1")
    observations, masks = ([seen[key], other[key]] for key in ("observation", "action_mask"))
    assert AgentPolicy(Fussy())(observations, masks).tolist() == [FINISH, 0]


@pytest.mark.parametrize("actions", [[FINISH], [-1], [10_000], [0.5]])
def test_a_policys_bad_action_is_refused(actions):
    game = Game(seed=0)
    with pytest.raises(IllegalMoveError):
        PolicyAgent(lambda observations, masks: actions).choose(game.view(game.turn))


def test_refuses_what_is_no_policy_or_no_batch():
    with pytest.raises(CasinoError, match="a policy is a function"):
        PolicyAgent("greedy")
    with pytest.raises(CasinoError, match="expected an agent, such as"):
        AgentPolicy("greedy")
    with pytest.raises(CasinoError, match="picks must be true or false"):
        PolicyAgent(first_action, picks="no")
    game = Game(seed=0)
    with pytest.raises(CasinoError, match="one for each game"):
        PolicyAgent(lambda observations, masks: [1, 2]).choose(game.view(game.turn))
    step = BatchEnv(1, seed=0).reset()
    with pytest.raises(CasinoError, match="observations of shape"):
        AgentPolicy(Fussy())(step.observation[0], step.action_mask[0])


class Witness:
    """Keeps the view that it was last shown."""

    def choose(self, view):
        self.view = view
        return view.legal_moves()[0]


def act(policy, game):
    return policy(*(array[np.newaxis] for array in encode(game.view(game.turn)).values()))


@pytest.mark.parametrize(
    ("rules", "players", "is_given"),
    [
        *(
            (preset, players, False)
            for preset, players in [("little", 3), ("little", 4), ("mini", 2), ("bluff", 2)]
        ),
        *((*table, True) for table in [*OTHER_DEALS[3:], (Rules(hand_size=3), 2)]),
    ],
    ids=str,
)
def test_an_agent_is_shown_the_true_game(rules, players, is_given):
    policy = AgentPolicy(witness := Witness(), rules if is_given else None)
    for game in positions(rules, players):
        act(policy, game)
        seen, seat = witness.view, game.turn
        assert seen.rules == game.rules
        assert (seen.dealer + seat) % players == game.dealer
        assert seen.piles == game.piles[seat:] + game.piles[:seat]
        np.testing.assert_equal(encode(seen), encode(game.view(seat)))


@pytest.mark.parametrize(
    ("rules", "given", "cause"),
    [
        (Rules(hand_size=3), None, "don't show a game with hand_size 4"),
        (Rules(hand_size=2), None, "AgentPolicy(agent, rules=...)"),
        (Rules.preset("tiny", deck="AH AS 2H 2S"), None, "no preset has its deck"),
        ("royal", "standard", "another royal than the rules given"),
    ],
    ids=str,
)
def test_rules_that_an_observation_does_not_bear_out_are_refused(rules, given, cause):
    policy = AgentPolicy(Fussy(), given)
    for game in positions(rules):
        with refused(cause):
            act(policy, game)


class Recording:
    """A policy that takes picks where it can, and keeps the observations that it is given."""

    def __init__(self):
        self.seen = []

    def __call__(self, observations, masks):
        self.seen += [row.tobytes() for row in observations]
        return (masks * (np.arange(574) >= 52) + masks).argmax(axis=1)


@pytest.mark.parametrize(("rules", "players"), [("classic", 2), ("little", 3), ("draw", 4)])
def test_a_face_down_policy_sees_from_a_view_what_it_sees_in_the_environment(rules, players):
    from_views, in_environment, moves = Recording(), Recording(), 0
    agent, game = PolicyAgent(from_views, face_down=True), Game(rules, players, seed=0)
    while game.rounds_played < 2:
        move = agent.choose(game.view(game.turn))
        assert move == move_by_steps(in_environment, game, face_down=True)
        game.play(move)
        moves += 1
    assert from_views.seen == in_environment.seen
    assert len(from_views.seen) > moves, "some moves have picks"


def test_a_face_down_policy_sees_no_more_in_the_arena():
    seen = []

    def policy(observations, masks):
        seen.extend(observations.view(OBSERVATION)[:, 0])
        return masks.argmax(axis=1)

    agent = PolicyAgent(policy, face_down=True)
    evaluate(agent, "greedy", matches=2, episode="round", progress=False)
    assert not any(one["unseen"].any() for one in seen)
    assert max(np.count_nonzero(one["played_by"]) for one in seen) == 2
    assert not agent.observation_only


def test_a_face_down_policy_gets_no_history():
    with refused("can't be had with face_down=True"):
        PolicyAgent(lambda observations, masks, histories: masks.argmax(axis=1), face_down=True)
    with refused("face_down must be true or false"):
        PolicyAgent(first_action, face_down=1)
