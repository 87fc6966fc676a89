"""Pixel SAC: RAD, DrQ, DrQ-v2 with SAC as its base, CURL and SAC-AE."""

import copy
import math

import torch
from torch import nn
from torch.nn import functional as F

from tests.reference.networks import Critic, Encoder, Head, descend, soft_update

RAD = {"trunk_tanh": False, "encoder_tau": 0.05, "alpha_lr": 1e-4, "alpha_beta": 0.5}
DRQ = {"alpha_lr": 1e-3}
DRQV2_SAC = {
    "lr": 1e-4,
    "alpha_lr": 1e-4,
    "centre": 0.5,
    "actor_every": 1,
    "target_encoder": False,
    "encode_again": False,
}


class PlainSAC:
    def __init__(
        self,
        obs_shape,
        action_dim,
        device="cpu",
        *,
        alpha_lr,
        alpha_beta=0.9,
        lr=1e-3,
        feature_dim=50,
        hidden_dim=1024,
        channels=32,
        centre=0.0,
        trunk_tanh=True,
        tau=0.01,
        encoder_tau=0.01,
        actor_every=2,
        target_encoder=True,
        encode_again=True,
    ):
        self.tau, self.encoder_tau = tau, encoder_tau
        self.actor_every, self.encode_again = actor_every, encode_again
        self.encoder = Encoder(obs_shape, centre, channels).to(device)
        sizes = self.encoder.size, feature_dim, hidden_dim
        self.actor = Head(*sizes, 2 * action_dim, trunk_tanh).to(device)
        self.critic = Critic(*sizes, action_dim, trunk_tanh).to(device)
        self.critic_target = copy.deepcopy(self.critic)
        self.encoder_target = copy.deepcopy(self.encoder) if target_encoder else self.encoder
        self.log_alpha = torch.tensor(math.log(0.1), device=device, requires_grad=True)
        self.target_entropy = -action_dim
        self.critic_optimiser = torch.optim.Adam(
            [*self.encoder.parameters(), *self.critic.parameters()], lr
        )
        self.actor_optimiser = torch.optim.Adam(self.actor.parameters(), lr)
        self.alpha_optimiser = torch.optim.Adam([self.log_alpha], alpha_lr, (alpha_beta, 0.999))
        self.updates = 0

    def sample(self, h):
        mean, raw = self.actor(h).chunk(2, dim=-1)
        log_std = -10 + 12 * (raw.tanh() + 1) / 2
        noise = torch.randn_like(mean)
        u = mean + log_std.exp() * noise
        gaussian = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
        # log(1 - tanh(u)^2) = -2 log cosh(u), which stays finite where tanh rounds to 1.
        squash = -2 * (torch.logaddexp(u, -u) - math.log(2))
        return u.tanh(), (gaussian - squash).sum(-1, keepdim=True)

    def update(self, views, action, reward, discount, next_views):
        """``views`` and ``next_views`` are lists of augmented batches: two for DrQ, else one."""
        alpha = self.log_alpha.detach().exp()
        with torch.no_grad():
            y = 0
            for view in next_views:
                next_action, log_prob = self.sample(self.encoder(view))
                q = torch.min(*self.critic_target(self.encoder_target(view), next_action))
                y = y + (reward + discount * (q - alpha * log_prob)) / len(next_views)

        encoded = [self.encoder(view) for view in views]
        critic_loss = sum(F.mse_loss(q, y) for h in encoded for q in self.critic(h, action))
        descend(critic_loss, self.critic_optimiser)
        losses = {"critic": critic_loss.detach()}

        if self.updates % self.actor_every == 0:
            h = (self.encoder(views[0]) if self.encode_again else encoded[0]).detach()
            new_action, log_prob = self.sample(h)
            actor_loss = (alpha * log_prob - torch.min(*self.critic(h, new_action))).mean()
            descend(actor_loss, self.actor_optimiser)
            alpha_loss = (self.log_alpha.exp() * (-log_prob.detach() - self.target_entropy)).mean()
            descend(alpha_loss, self.alpha_optimiser)
            losses |= {"actor": actor_loss.detach(), "alpha": alpha_loss.detach()}

            soft_update(self.critic.q1, self.critic_target.q1, self.tau)
            soft_update(self.critic.q2, self.critic_target.q2, self.tau)
            soft_update(self.critic.trunk, self.critic_target.trunk, self.encoder_tau)
            if self.encoder_target is not self.encoder:
                soft_update(self.encoder, self.encoder_target, self.encoder_tau)
        self.updates += 1
        return losses


class PlainCURL(PlainSAC):
    def __init__(self, obs_shape, action_dim, device="cpu", *, feature_dim=50, **sizes):
        super().__init__(obs_shape, action_dim, device, feature_dim=feature_dim, **RAD, **sizes)
        self.w = torch.rand(feature_dim, feature_dim, device=device, requires_grad=True)
        encoder = [*self.encoder.parameters(), *self.critic.trunk.parameters()]
        # As in the authors' code, both hold the encoder.
        self.encoder_optimiser = torch.optim.Adam(encoder, 1e-3)
        self.contrastive_optimiser = torch.optim.Adam([self.w, *encoder], 1e-3)

    def update(self, views, action, reward, discount, next_views):
        """The second of `views` holds the positives."""
        losses = super().update(views[:1], action, reward, discount, next_views[:1])
        queries = self.critic.trunk(self.encoder(views[0]))
        keys = self.critic_target.trunk(self.encoder_target(views[1])).detach()
        logits = torch.einsum("ia,ab,jb->ij", queries, self.w, keys)
        loss = (logits.logsumexp(1) - logits.diagonal()).mean()
        descend(loss, self.encoder_optimiser, self.contrastive_optimiser)
        return losses | {"contrastive": loss.detach()}


class PlainSACAE(PlainSAC):
    def __init__(self, obs_shape, action_dim, device="cpu", *, feature_dim=50, **sizes):
        settings = RAD | {"trunk_tanh": True, "feature_dim": feature_dim}
        super().__init__(obs_shape, action_dim, device, **settings, **sizes)
        side = math.isqrt(self.encoder.size // 32)
        layers = [nn.Linear(feature_dim, self.encoder.size), nn.ReLU()]
        layers.append(nn.Unflatten(1, (32, side, side)))
        for _ in range(3):
            layers += [nn.ConvTranspose2d(32, 32, 3), nn.ReLU()]
        layers.append(nn.ConvTranspose2d(32, obs_shape[0], 3, stride=2, output_padding=1))
        self.decoder = nn.Sequential(*layers).to(device)
        encoder = [*self.encoder.parameters(), *self.critic.trunk.parameters()]
        self.encoder_optimiser = torch.optim.Adam(encoder, 1e-3)
        self.decoder_optimiser = torch.optim.Adam(
            self.decoder.parameters(), 1e-3, weight_decay=1e-7
        )

    def update(self, views, action, reward, discount, next_views):
        losses = super().update(views, action, reward, discount, next_views)
        pixels = views[0].float()
        target = (pixels / 8).floor() / 32 + torch.rand_like(pixels) / 32 - 0.5
        code = self.critic.trunk(self.encoder(pixels))
        loss = ((self.decoder(code) - target) ** 2).mean() + 1e-6 * 0.5 * (code**2).sum(1).mean()
        descend(loss, self.encoder_optimiser, self.decoder_optimiser)
        return losses | {"autoencoder": loss.detach()}
