"""Methods as researchers would write them, sound and faulty, on the public names alone."""

import torch
from torch import nn

from drqv2_torchrl.agents import PPO, SAC, Agent, DrQv2, OffPolicyAgent, PixelNetworks, adam
from drqv2_torchrl.networks import NoisyActor


class OwnNetworks(DrQv2):
    """Stock layers, some with a state of their own or another behaviour in evaluation."""

    def make_encoder(self):
        layers = nn.Conv2d(self.seen_shape[0], 4, 3, 2), nn.BatchNorm2d(4), nn.Dropout(0.5)
        return nn.Sequential(Scale(), *layers, nn.Flatten(), nn.Linear(196, 12), nn.BatchNorm1d(12))

    def make_actor(self):
        return NoisyActor(self.make_trunk(), 8, self.action_dim)

    def make_critic(self):
        return ThreeHeads(self.feature_count + self.action_dim)


class Scale(nn.Module):
    def forward(self, pixels):
        return pixels / 255


class ThreeHeads(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 16), nn.ReLU(), nn.Linear(16, 3))

    def forward(self, features, action):
        return self.layers(torch.cat([features, action], dim=1))


class Predicting(DrQv2):
    """A further loss with its own optimiser and metrics, and state of every plain kind."""

    def setup(self):
        super().setup()
        self.predictor = nn.Linear(self.feature_count, 1)
        weights = [*self.predictor.parameters(), *self.encoder.parameters()]
        self.predictor_optimiser = torch.optim.SGD(weights, 1e-3, momentum=0.9)
        self.mean_reward = torch.zeros(())
        self.calls = 0

    def learn(self):
        super().learn()
        self.calls += 1
        if self.calls % 3 == 0:
            self.launch(self.predict)

    def predict(self, batch):
        reward = batch["next", "reward"]
        self.mean_reward.lerp_(reward.mean(), 0.1)
        error = self.predictor(self.encoder(batch[self.key])) - (reward - self.mean_reward)
        entries = {"loss_reward": error.square().mean(), "mean_reward": self.mean_reward}
        self.descend(self.predictor_optimiser, entries)


class Replaying(DrQv2):
    """Priorities, sequences and a stored field."""

    prioritised = True
    horizon = 5

    def replay_fields(self):
        return {"effort": torch.zeros(1)}

    def store(self, transitions):
        super().store(
            transitions.copy().set("effort", transitions["action"].norm(dim=-1)[..., None])
        )

    def setup(self):
        super().setup()
        self.predictor = nn.Linear(self.feature_count, self.horizon)
        self.predictor_optimiser = adam(self.predictor.parameters(), 1e-3)

    def learn(self):
        self.launch(self.predict, self.sequences)
        super().learn()

    def predict(self, sequences):
        guess = self.predictor(self.encoder(sequences[self.key][:, 0]).detach())[..., None]
        error = (guess - sequences["effort"]) * sequences["played"]
        self.descend(self.predictor_optimiser, {"loss_effort": error.square().mean()})

    def update(self, batch):
        super().update(batch)
        return 1 + batch["next", "reward"].abs()


class Drifting(nn.Module):
    """An encoder with state that is neither a weight nor a registered buffer."""

    def __init__(self, inputs):
        super().__init__()
        self.mix, self._mean = torch.randn(inputs, 6), torch.zeros(6)
        self.mask = torch.tensor([0, -torch.inf])
        self.gain, self.spread = 1.0, 1.0

    def forward(self, pixels):
        mixed = pixels.flatten(1) / 2550 @ self.mix
        if self.training:
            self._mean.lerp_(mixed.detach().mean(0).float(), 0.1)
            self.spread = 0.9 * self.spread + 0.1 * mixed.detach().std().float()
        return self.gain * (mixed - self._mean) / self.spread


class Annealing(SAC):
    """Values that follow the step, one of them held in two places."""

    def make_encoder(self):
        return Drifting(self.seen_shape.numel())

    def setup(self):
        super().setup()
        self.weight = self.loss.weight = self.actor.weight = torch.zeros(())
        self.critic_optimiser = adam(self.critic.parameters(), torch.tensor(1e-3))

    def schedule(self, step):
        self.weight += 1
        self.encoder.gain *= 1.001
        self.critic_optimiser.param_groups[0]["lr"].mul_(0.99)
        self.actor_optimiser.param_groups[0]["lr"] *= 0.99

    def update(self, batch):
        super().update(batch)
        self.metrics.add({"loss_entropy": self.loss.weight})


class ScheduledPPO(PPO):
    def make_loss(self):
        loss = super().make_loss()
        loss.step = torch.zeros(())
        return loss

    def schedule(self, step):
        self.loss.step.fill_(step)


class Imitating(OffPolicyAgent):
    """An agent of its own, which copies its best-paid actions."""

    class Settings(OffPolicyAgent.Settings):
        sharpness: float

    def make_encoder(self):
        return nn.Identity()

    def make_actor(self):
        return nn.Sequential(nn.Linear(self.feature_count, self.action_dim), nn.Tanh())

    def setup(self):
        self.optimiser = adam(self.actor.parameters(), 0.03)

    def explore(self, observations):
        action = self.actor(observations)
        return (action + 0.3 * torch.randn_like(action)).clamp(-1, 1)

    def update(self, batch):
        weights = (self.settings.sharpness * batch["next", "reward"]).softmax(0)
        error = (self.actor(batch[self.key]) - batch["action"]).square()
        self.descend(self.optimiser, {"loss_imitation": (weights * error).sum()})


class Unfinished(PixelNetworks):
    Settings = DrQv2.Settings


class NoAgent:
    Settings = DrQv2.Settings


class OtherSettings(Agent):
    Settings = dict


class Unflattened(DrQv2):
    def make_encoder(self):
        return nn.Identity()


class Unscaled(DrQv2):
    def make_encoder(self):
        return nn.Conv2d(3, 4, 3)


class TooManyActions(DrQv2):
    def make_actor(self):
        return NoisyActor(self.make_trunk(), 8, self.action_dim + 1)


class BareActor(DrQv2):
    def make_actor(self):
        return nn.Linear(self.feature_count, self.action_dim)


class FlatCritic(DrQv2):
    def make_critic(self):
        critic = super().make_critic()
        critic.register_forward_hook(lambda module, inputs, q: q[:, 0])
        return critic


class Untrained(DrQv2):
    def setup(self):
        super().setup()
        self.decoder = nn.Linear(2, 2)


class Unsaved(DrQv2):
    def setup(self):
        super().setup()
        self.decoders = [nn.Linear(2, 2)]
        self.decoder_optimiser = adam(self.decoders[0].parameters(), 1e-3)


class Unreduced(DrQv2):
    def update(self, batch):
        self.descend(self.actor_optimiser, {"loss_each": batch["action"]})


class Returning(DrQv2):
    def update(self, batch):
        return {"q": 1.0}


class Shadowing(DrQv2):
    metric_names = ("episode_return",)


class Counting(DrQv2):
    count = 0

    def update(self, batch):
        self.count += 1


class Averaging(DrQv2):
    mean = 0.0

    def update(self, batch):
        self.mean = 0.9 * self.mean + 0.1 * batch["action"].mean()


class Decaying(DrQv2):
    def learn(self):
        super().learn()
        self.actor_optimiser.param_groups[0]["lr"] *= 0.9


class Scheduling(DrQv2):
    def setup(self):
        super().setup()
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.actor_optimiser, 10)


class Reassigning(DrQv2):
    def setup(self):
        self.actor = self.make_actor()
        super().setup()


class Unranked(DrQv2):
    prioritised = True


class Signed(Unranked):
    def update(self, batch):
        return (-1 - batch["next", "reward"]) ** 0.4


class Rounding(Replaying):
    def replay_fields(self):
        return {"effort": torch.tensor([0])}


class Anonymous(DrQv2):
    def learn(self):
        self.launch(lambda batch: self.update(batch))


class Ungraded(DrQv2):
    def learn(self):
        self.update(self.replay.sample())
