import pytest
import torch

from casino_agents.ppo.loss import Targets, log_softmax_by_game, ppo_terms


def targets(chosen, old_log_probs, advantages, weights):
    rows = old_log_probs, advantages, [1.0] * len(chosen), weights
    return Targets(torch.tensor(chosen), *map(torch.tensor, rows))


def test_the_flat_softmax_is_each_games_own():
    logits, games = torch.tensor([0.3, -1.0, 2.0, 5.0, 1.0, 1.5]), torch.tensor([0, 0, 0, 1, 3, 3])
    expected = torch.cat([part.log_softmax(0) for part in logits.split([3, 1, 2])])
    torch.testing.assert_close(log_softmax_by_game(logits, games, 4), expected)


def test_the_terms_of_a_worked_minibatch():
    logits = torch.tensor([3.0, 1.0, 1.0, 1.0]).log().requires_grad_()
    half = torch.tensor(0.5).log().item()
    wanted = targets([0, 2], [half, half], [2.0, -1.0], [0.5, 0.5])
    terms = ppo_terms(logits, torch.tensor([3.0, 1.0]), torch.tensor([0, 0, 1, 1]), wanted, 0.2)
    assert terms.policy_loss.item() == pytest.approx(-(1.2 * 2 - 1) / 2)
    assert terms.value_loss.item() == pytest.approx(1)
    assert terms.entropy.item() == pytest.approx((0.562335 + 0.693147) / 2, abs=1e-5)
    assert terms.clip_fraction.item() == 0.5
    terms.policy_loss.backward()
    assert logits.grad.tolist() == pytest.approx([0, 0, 0.25, -0.25])


@pytest.mark.parametrize("size", [1.0, 1e4, 1e30])
def test_everything_stays_finite_with_one_legal_action_none_or_huge_logits(size):
    logits = torch.tensor([size, size, -size, -size, size], requires_grad=True)
    values = torch.zeros(4, requires_grad=True)
    wanted = targets([0, -1, 2, 4], [0.0, 0.0, -1.0, -200.0], [1.0, 0, 1, -1], [0.3, 0, 0.3, 0.4])
    terms = ppo_terms(logits, values, torch.tensor([0, 2, 2, 3, 3]), wanted, 0.2)
    (terms.policy_loss + terms.value_loss - terms.entropy).backward()
    for tensor in (*terms, logits.grad, values.grad):
        assert tensor.isfinite().all()
