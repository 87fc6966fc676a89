"""Clipped PPO with generalised advantage estimation in plain float32 PyTorch."""

import torch
from torch.nn import functional as F

from tests.reference.networks import Encoder, Head


def gae(reward, value, next_value, terminated, done, gamma, lam):
    """Advantages of one environment's rollout, as the explicit sum of discounted TD errors."""
    delta = reward + gamma * next_value * ~terminated - value
    advantage = torch.zeros_like(delta)
    for start in range(len(delta)):
        for t in range(start, len(delta)):
            advantage[start] += (gamma * lam) ** (t - start) * delta[t]
            if done[t]:
                break
    return advantage


class PlainPPO:
    def __init__(
        self,
        obs_shape,
        action_dim,
        device="cpu",
        *,
        lr,
        clip,
        value_weight,
        entropy_weight,
        max_grad_norm,
        feature_dim=50,
        hidden_dim=1024,
        channels=32,
        centre=0.5,
    ):
        self.clip, self.max_grad_norm = clip, max_grad_norm
        self.value_weight, self.entropy_weight = value_weight, entropy_weight
        self.encoder = Encoder(obs_shape, centre, channels).to(device)
        sizes = self.encoder.size, feature_dim, hidden_dim
        self.actor = Head(*sizes, action_dim).to(device)
        self.critic = Head(*sizes, 1).to(device)
        self.log_std = torch.zeros(action_dim, device=device, requires_grad=True)
        networks = torch.nn.ModuleList([self.encoder, self.actor, self.critic])
        self.parameters = [*networks.parameters(), self.log_std]
        self.optimiser = torch.optim.Adam(self.parameters, lr)

    def evaluate(self, obs):
        h = self.encoder(obs)
        policy = torch.distributions.Normal(self.actor(h).tanh(), self.log_std.exp())
        return policy, self.critic(h)[:, 0]

    def update(self, obs, action, old_log_prob, advantage, value_target):
        """One gradient step on a minibatch of the observations that the policy acted on."""
        policy, value = self.evaluate(obs)
        ratio = (policy.log_prob(action).sum(-1) - old_log_prob).exp()
        clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
        losses = {
            "actor": -torch.min(ratio * advantage, clipped * advantage).mean(),
            "critic": self.value_weight * F.mse_loss(value, value_target),
            "entropy": -self.entropy_weight * policy.entropy().sum(-1).mean(),
        }
        self.optimiser.zero_grad()
        sum(losses.values()).backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, self.max_grad_norm)
        self.optimiser.step()
        return {name: loss.detach() for name, loss in losses.items()}
