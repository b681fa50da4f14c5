from penalties import squared_distance

from casino_agents.algorithms import PPO


class Mine(PPO):
    class Settings(PPO.Settings):
        ratio_weight: float = 1.0

    def policy_loss(self, ratio, policy, batch):
        penalty = self.settings.ratio_weight * squared_distance(ratio, 1)
        return batch.mean(penalty - ratio * batch.advantages)
