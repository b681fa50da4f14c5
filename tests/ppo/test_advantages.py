import numpy as np
import pytest

from casino_agents.ppo.advantages import Trajectory, estimate_advantages

GAMMA, LAMBDA = 0.9, 0.5
# seat, picking, value, what the step pays to seat 0 (seat 1 gets the opposite), ending
STEPS = [
    (0, False, 1.0, 0, ""),
    (0, True, 2.0, 1, ""),
    (1, False, -1.0, -2, ""),
    (0, False, 3.0, 0, ""),
    (1, False, 0.5, 4, "terminated"),  # leftovers for seat 0, off its turn
    (1, False, 1.0, -1, ""),
    (0, False, 2.0, 0, ""),
    (1, False, 4.0, 7, "truncated"),
    (0, False, 1.0, 3, ""),
    (1, False, 5.0, 0, ""),
    (0, False, 2.0, 9, ""),
]


def test_a_worked_example_with_picks_a_restart_and_both_kinds_of_cut_off():
    seats, picking, values, paid, endings = (
        np.array(one)[:, None] for one in zip(*STEPS, strict=True)
    )
    rewards = np.stack([paid, -paid], axis=2).astype(np.float32)
    ends = endings == "terminated", endings == "truncated"
    trajectory = Trajectory(seats, picking, values.astype(np.float32), rewards, *ends)
    advantages, known = estimate_advantages(trajectory, GAMMA, LAMBDA)

    expected = {3: 4 - 3, 4: -4 - 0.5}
    expected[1] = (1 - 2) + GAMMA * 3 - 2 + GAMMA * LAMBDA * expected[3]
    expected[0] = 2 - 1 + expected[1]  # within a turn, gamma and lambda are 1
    expected[2] = 2 + GAMMA * 0.5 + 1 + GAMMA * LAMBDA * expected[4]
    expected[5] = 1 + GAMMA * 4 - 1  # the stopped match is not an ending: its value counts
    expected[8] = 3 + GAMMA * 2 - 1
    assert np.flatnonzero(known).tolist() == sorted(expected)
    assert dict(zip(sorted(expected), advantages[known], strict=True)) == pytest.approx(expected)
