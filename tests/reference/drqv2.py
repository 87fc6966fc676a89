"""DrQ-v2, and SVEA on it."""

import copy

import torch
from torch.nn import functional as F

from tests.reference.networks import Critic, Encoder, Head, descend, soft_update


def shift(images, offsets, pad=4):
    """Crop the edge-padded images at whole-pixel ``offsets`` (x, y), each in 0..2 * pad."""
    height, width = images.shape[-2:]
    padded = F.pad(images.float(), (pad,) * 4, mode="replicate")
    rows = torch.arange(height, device=images.device)[None, :, None] + offsets[:, 1, None, None]
    columns = torch.arange(width, device=images.device)[None, None, :] + offsets[:, 0, None, None]
    y = (2 * rows + 1) / (height + 2 * pad) - 1
    x = (2 * columns + 1) / (width + 2 * pad) - 1
    grid = torch.stack(torch.broadcast_tensors(x, y), dim=-1)
    return F.grid_sample(padded, grid, align_corners=False)


def random_shift(images, pad=4):
    return shift(images, torch.randint(2 * pad + 1, (len(images), 2), device=images.device), pad)


class PlainDrQv2:
    def __init__(
        self,
        obs_shape,
        action_dim,
        device="cpu",
        *,
        lr=1e-4,
        feature_dim=50,
        hidden_dim=1024,
        channels=32,
        tau=0.01,
        noise_steps=500_000,
        random_steps=2000,
        augment=random_shift,
    ):
        self.device, self.action_dim, self.augment = device, action_dim, augment
        self.tau, self.noise_steps, self.random_steps = tau, noise_steps, random_steps
        self.encoder = Encoder(obs_shape, centre=0.5, channels=channels).to(device)
        sizes = self.encoder.size, feature_dim, hidden_dim, action_dim
        self.actor = Head(*sizes).to(device)
        self.critic = Critic(*sizes).to(device)
        self.critic_target = copy.deepcopy(self.critic)
        self.critic_optimiser = torch.optim.Adam(
            [*self.encoder.parameters(), *self.critic.parameters()], lr
        )
        self.actor_optimiser = torch.optim.Adam(self.actor.parameters(), lr)

    def sigma(self, step):
        return 1.0 - 0.9 * min(step / self.noise_steps, 1.0)

    def noisy_action(self, h, step, clip=None):
        mean = self.actor(h).tanh()
        noise = self.sigma(step) * torch.randn_like(mean)
        action = mean + (noise if clip is None else noise.clamp(-clip, clip))
        return action + (action.clamp(-1, 1) - action).detach()

    @torch.no_grad()
    def act(self, obs, step, explore):
        """Take one observation (array or tensor, no batch axis); return a NumPy action."""
        if explore and step < self.random_steps:
            return torch.empty(self.action_dim).uniform_(-1, 1).numpy()
        h = self.encoder(torch.as_tensor(obs, device=self.device)[None])
        action = self.noisy_action(h, step) if explore else self.actor(h).tanh()
        return action[0].cpu().numpy()

    def critic_loss(self, obs, h, action, y):
        q1, q2 = self.critic(h, action)
        return F.mse_loss(q1, y) + F.mse_loss(q2, y)

    def update(self, obs, action, reward, discount, next_obs, step):
        """``reward`` is the n-step sum and ``discount`` is γ^n or 0, both of shape (B, 1)."""
        obs, action, reward, discount, next_obs = (
            torch.as_tensor(x, device=self.device)
            for x in (obs, action, reward, discount, next_obs)
        )
        obs = self.augment(obs)
        h = self.encoder(obs)
        with torch.no_grad():
            next_h = self.encoder(self.augment(next_obs))
            next_action = self.noisy_action(next_h, step, clip=0.3)
            y = reward + discount * torch.min(*self.critic_target(next_h, next_action))

        critic_loss = self.critic_loss(obs, h, action, y)
        descend(critic_loss, self.critic_optimiser)

        h = h.detach()
        actor_loss = -torch.min(*self.critic(h, self.noisy_action(h, step, clip=0.3))).mean()
        descend(actor_loss, self.actor_optimiser)

        soft_update(self.critic, self.critic_target, self.tau)
        return {"critic": critic_loss.detach(), "actor": actor_loss.detach()}


class PlainSVEA(PlainDrQv2):
    def critic_loss(self, obs, h, action, y):
        filtered = []
        for stack in obs:
            kernel = torch.randn(3, 3, 3, 3, device=obs.device)
            frames = F.pad(stack.view(-1, 3, *stack.shape[1:]) / 255, (1,) * 4, mode="replicate")
            filtered.append(255 * torch.sigmoid(F.conv2d(frames, kernel)).view(stack.shape))
        both = torch.cat([h, self.encoder(torch.stack(filtered))])
        return super().critic_loss(obs, both, action.repeat(2, 1), y.repeat(2, 1))
