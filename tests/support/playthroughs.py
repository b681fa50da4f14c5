"""Transcripts that pin the rules, deals, action ids, masks, observations and rewards.

`python -m tests.support.playthroughs` writes those of a new ENVIRONMENT_VERSION.
"""

import sys
from hashlib import sha256
from pathlib import Path

from casino_env import Rules, describe, env
from casino_env.envs.stepping import ENVIRONMENT_VERSION, REWARDS
from tests.support.games import PRESETS, actions_of, on_offer, stock_of

FOLDER = Path(__file__).parents[1] / "samples" / "playthroughs"


def path_of(preset, folder=FOLDER):
    return folder / f"{preset}-v{ENVIRONMENT_VERSION}.txt"


def _digest(table):
    arrays = [table.observe(agent)["observation"] for agent in table.agents] + [table.state()]
    return sha256(b"".join(array.astype("<f4").tobytes() for array in arrays)).hexdigest()[:8]


def _episode(preset, players, episode, picks=True, switches=()):
    rules = Rules.preset(preset, **dict.fromkeys(switches, True))
    tables = [env(rules, players, episode, reward, picks) for reward in REWARDS]
    for table in tables:
        table.reset(seed=players)
    table, game = tables[0], tables[0].game
    # A later preset may be nearer to these rules, and so change how `str(rules)` spells them.
    spelled = " ".join([preset, *(f"{switch}=true" for switch in switches)])
    yield f"# {spelled}, {players} players, {episode}, seed {players}, picks={picks}"
    rounds = None
    for action in actions_of(table):
        if rounds != game.rounds_played:
            rounds = game.rounds_played
            places = [*game.hands, game.loose, stock_of(game)]
            yield f"dealer {game.dealer}: {' / '.join(map(' '.join, places))}"
        mask = " ".join(map(str, on_offer(table)))
        yield f"{_digest(table)} seat {game.turn} [{mask}] {action} {describe(action)}"
        # The first table steps when the loop goes on, so the others show what the action pays.
        for other in tables[1:]:
            other.step(action)
            yield from _payment(other)
    yield from _payment(table)
    yield f"{_digest(table)} scores {game.scores} winners {game.winners}"
    yield f"last move {game.history[-1][1]}"
    table.reset()
    yield f"next seed {table.game.seed}"


def _payment(table):
    if any(table.rewards.values()):
        yield f"  {table.settings.reward} {' '.join(f'{r:+.3f}' for r in table.rewards.values())}"


def lines_of(preset):
    return [
        "# observations' hash, mover, [mask], action; and below it what each reward pays",
        *_episode(preset, 2, "match"),
        *_episode(preset, 3, "round", picks=False),
        *_episode(preset, 4, "round", switches=("multi_face_capture", "sweeps", "partnerships")),
    ]


def write(preset, folder=FOLDER):
    path = path_of(preset, folder)
    if path.exists():
        sys.exit(f"{path.name} is already written; raise ENVIRONMENT_VERSION to store a change")
    path.write_text("\n".join([*lines_of(preset), ""]), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    for name in PRESETS:
        write(name)
