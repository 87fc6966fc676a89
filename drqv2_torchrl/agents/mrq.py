"""MR.Q (Fujimoto et al.; arXiv 2501.16142), and DR.Q's changes to it (Lyu et al.; ICML 2026).

A model learns to predict rewards and latent states several steps ahead. Nothing plans with it:
its embeddings of states and actions are the inputs of a TD3 agent, whose losses never change them.
"""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from tensordict import TensorDict, TensorDictBase
from torch import Tensor, nn
from torchrl.objectives import LossModule

from drqv2_torchrl.agents.base import Entries, adam
from drqv2_torchrl.agents.drqv2 import (
    Centering,
    Noise,
    frozen_copy,
    held_fixed,
    pixel_encoder,
    saturated_share,
    with_noise,
)
from drqv2_torchrl.agents.kernels import Float32Linear, full_precision
from drqv2_torchrl.agents.off_policy import OffPolicyAgent
from drqv2_torchrl.config.schema import Fraction, Section
from drqv2_torchrl.keys import ACTION, DISCOUNT, PIXELS, REWARD, TERMINATED
from drqv2_torchrl.replay import FadingWindowSampler, WindowStorage

REWARD_BINS, REWARD_LOG_RANGE = 65, 10
CONTRASTIVE_TEMPERATURE = 0.1


# Settings. DR.Q's values are in conf/agent/mrq.yaml, and MR.Q's in mrq_original.yaml.


class ModelWeights(Section):
    dynamics: NonNegativeFloat
    reward: NonNegativeFloat
    contrastive: NonNegativeFloat
    termination: NonNegativeFloat


class Priority(Section):
    exponent: Fraction
    fading: Annotated[float, Field(gt=0, le=1)]
    fading_floor: Annotated[float, Field(gt=0, le=1)]


class MRQSettings(OffPolicyAgent.Settings):
    lr: PositiveFloat
    model_lr: PositiveFloat
    weight_decay: NonNegativeFloat
    critic_max_grad_norm: PositiveFloat | None
    saturation_penalty: NonNegativeFloat
    normalise_rewards: bool
    horizon: PositiveInt
    target_every_updates: PositiveInt
    conv_strides: Annotated[list[PositiveInt], Field(min_length=1)]
    conv_channels: PositiveInt
    center_pixels: Centering
    feature_dim: PositiveInt
    action_feature_dim: PositiveInt
    model_hidden_dim: PositiveInt
    hidden_dim: PositiveInt
    noise: Noise
    weights: ModelWeights
    priority: Priority


# Networks.


def xavier(network: Any) -> Any:
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.xavier_uniform_(layer.weight, gain=2**0.5)
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return network


def normalised_layers(sizes: Sequence[int], activation: type[nn.Module] = nn.ELU) -> nn.Sequential:
    """Linear layers, each followed by a layer norm without weights and by the activation."""
    layers = nn.Sequential()
    for inputs, outputs in itertools.pairwise(sizes):
        norm = nn.LayerNorm(outputs, elementwise_affine=False)
        layers.extend([nn.Linear(inputs, outputs), norm, activation(inplace=True)])
    return xavier(layers)


class LatentModel(nn.Module):
    """The papers' g, from a latent state and an action to their embedding, and m, which is linear.

    Only the model's loss calls `predict`.
    """

    def __init__(self, features: int, action_dim: int, action_features: int, hidden: int) -> None:
        super().__init__()
        self.action = nn.Sequential(nn.Linear(action_dim, action_features), nn.ELU(inplace=True))
        self.joint = normalised_layers([features + action_features, hidden, hidden])
        self.joint.append(nn.Linear(hidden, features))
        self._outputs = [1, features, REWARD_BINS]
        self.predictor = nn.Linear(features, sum(self._outputs))
        xavier(self)

    def forward(self, latent: Tensor, action: Tensor) -> Tensor:
        return self.joint(torch.cat([latent, self.action(action)], dim=-1))

    def predict(self, latent: Tensor, actions: Tensor) -> Sequence[Tensor]:
        """Terminations, latent states and reward logits after each of `[time, B, ...]` actions."""
        predictions = []
        for action in self.action(actions):
            predictions.append(self.predictor(self.joint(torch.cat([latent, action], dim=-1))))
            latent = predictions[-1].split(self._outputs, dim=-1)[1]
        return torch.stack(predictions).float().split(self._outputs, dim=-1)


class LatentCritic(nn.Module):
    """Two Q networks on the model's embedding. Returns `[B, 2]`."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            normalised_layers([features, *[hidden] * 3]).append(xavier(Float32Linear(hidden, 1)))
            for _ in range(2)
        )

    def forward(self, embedding: Tensor) -> Tensor:
        return torch.cat([head(embedding) for head in self.heads], dim=-1)


class LatentActor(nn.Module):
    """A deterministic policy, plus Gaussian noise whose `std` the caller may schedule."""

    std: Tensor

    def __init__(self, features: int, hidden: int, action_dim: int) -> None:
        super().__init__()
        self.pre_tanh = normalised_layers([features, hidden, hidden], nn.ReLU)
        self.pre_tanh.append(xavier(Float32Linear(hidden, action_dim)))
        self.register_buffer("std", torch.tensor(0.2))

    def forward(self, latent: Tensor) -> Tensor:
        return self.pre_tanh(latent).tanh()

    def explore(self, latent: Tensor) -> Tensor:
        return with_noise(self(latent), self.std)


# The loss.


def reward_bins() -> Tensor:
    """Evenly spaced in symmetric logarithms, so that they suit rewards of any size."""
    logs = torch.linspace(-REWARD_LOG_RANGE, REWARD_LOG_RANGE, REWARD_BINS)
    return logs.sign() * logs.abs().expm1()


def two_hot_cross_entropy(logits: Tensor, rewards: Tensor, bins: Tensor) -> Tensor:
    """Against the two neighbouring bins whose weighted mean is the reward, or the nearer end."""
    lower = (torch.bucketize(rewards.contiguous(), bins, right=True) - 1).clamp(0, len(bins) - 2)
    upper_share = ((rewards - bins[lower]) / (bins[lower + 1] - bins[lower])).clamp(0, 1)
    log_probs = logits.log_softmax(-1)
    return -log_probs.gather(-1, lower).lerp(log_probs.gather(-1, lower + 1), upper_share)


def info_nce(predicted: Tensor, targets: Tensor, played: Tensor) -> Tensor:
    """Each of `[time, B, features]` predictions must pick its own target from those of its time."""
    with full_precision(predicted):
        cosines = F.normalize(predicted, dim=-1) @ F.normalize(targets, dim=-1).mT
    logits = (cosines / CONTRASTIVE_TEMPERATURE).where(played.mT, -1e4)
    return -logits.log_softmax(-1).diagonal(0, -2, -1)[..., None]


class MRQLoss(LossModule):
    """The model's loss on sequences, and the critic's and the actor's on n-step transitions."""

    bins: Tensor
    reward_unit: Tensor
    """The critic counts values in this unit, and its target in the one before."""
    target_reward_unit: Tensor
    has_terminated: Tensor
    """Until it is 1, terminations are not predicted."""

    def __init__(
        self,
        encoder: nn.Module,
        model: LatentModel,
        actor: LatentActor,
        critic: nn.Module,
        *,
        weights: ModelWeights,
        horizon: int = 5,
        noise_clip: float = 0.3,
        saturation_penalty: float = 0.0,
        observation_key: str = PIXELS,
    ) -> None:
        super().__init__()
        self.encoder, self.model, self.actor, self.critic = encoder, model, actor, critic
        self.target_encoder, self.target_model = frozen_copy(encoder), frozen_copy(model)
        self.target_actor, self.target_critic = frozen_copy(actor), frozen_copy(critic)
        self.weights, self.horizon, self.noise_clip = weights, horizon, noise_clip
        self.saturation_penalty, self.observation_key = saturation_penalty, observation_key
        self.in_keys = [observation_key, ACTION, ("next", observation_key), REWARD, DISCOUNT]
        self.register_buffer("bins", reward_bins())
        self.register_buffer("reward_unit", torch.ones(()))
        self.register_buffer("target_reward_unit", torch.ones(()))
        self.register_buffer("has_terminated", torch.zeros(()))

    def forward(self, batch: TensorDictBase) -> TensorDict:
        """The critic's and the actor's losses at once. `model_loss` takes another kind of batch."""
        entries, latent, _ = self.qvalue_loss(batch)
        return TensorDict(entries | self.actor_loss(latent), batch_size=())

    def model_loss(self, sequences: TensorDictBase) -> Entries:
        """Means over the batch, summed over the steps that were played."""
        first, *later = sequences[self.observation_key].unbind(1)[: self.horizon + 1]
        actions, rewards, terminated, played = (
            sequences[key].transpose(0, 1)[: self.horizon]
            for key in (ACTION, "reward", "terminated", "played")
        )
        with torch.no_grad():
            targets = torch.stack([self.target_encoder(each) for each in later]).float()
        ends, latents, logits = self.model.predict(self.encoder(first), actions)

        weights = self.weights
        errors = {
            "dynamics": (latents - targets).square().mean(-1, keepdim=True),
            "reward": two_hot_cross_entropy(logits, rewards, self.bins),
        }
        if weights.contrastive:
            errors["contrastive"] = info_nce(latents, targets, played)
        if weights.termination:
            errors["termination"] = self.has_terminated * (ends - terminated.float()).square()
        return {
            f"loss_{name}": (error * played).sum() * (getattr(weights, name) / len(sequences))
            for name, error in errors.items()
        }

    def qvalue_loss(self, batch: TensorDictBase) -> tuple[Entries, Tensor, Tensor]:
        """Huber's loss and diagnostics, the latent states, and each sample's larger TD error."""
        with torch.no_grad():
            target = self.td_target(batch)
            latent = self.encoder(batch[self.observation_key])
            embedding = self.model(latent, batch[ACTION])
        q = self.critic(embedding)
        entries = {
            "loss_qvalue": F.huber_loss(q, target.expand_as(q)),
            "q": q.detach().mean() * self.reward_unit,
            "target_q": target.mean() * self.reward_unit,
        }
        return entries, latent, (q.detach() - target).abs().amax(-1)

    def td_target(self, batch: TensorDictBase) -> Tensor:
        """Σ γⁱ r + γⁿ min Q(g(z', π(z') + ε)), where every network is a target."""
        latent = self.target_encoder(batch["next", self.observation_key])
        action = self.target_actor(latent)
        noise = (self.actor.std * torch.randn_like(action)).clamp(-self.noise_clip, self.noise_clip)
        q = self.target_critic(self.target_model(latent, (action + noise).clamp(-1, 1)))
        value = q.amin(-1, keepdim=True) * self.target_reward_unit
        return (batch[REWARD] + batch[DISCOUNT] * value) / self.reward_unit

    def actor_loss(self, latent: Tensor) -> Entries:
        """Minus the mean of both Q(g(z, π(z))), which reaches the actor alone."""
        pre_tanh = self.actor.pre_tanh(latent)
        action = pre_tanh.tanh()
        q = held_fixed(self.critic, held_fixed(self.model, latent, action))
        entries = {"loss_actor": -q.mean(), "saturated_share": saturated_share(action)}
        if self.saturation_penalty:
            entries["loss_saturation"] = self.saturation_penalty * pre_tanh.square().mean()
        return entries

    @torch.no_grad()
    def update_targets(self, reward_unit: Tensor | None = None) -> None:
        """Overwrite every target. The critic goes on in `reward_unit`, unless that vanishes."""
        for name in ("encoder", "model", "actor", "critic"):
            getattr(self, f"target_{name}").load_state_dict(getattr(self, name).state_dict())
        self.target_reward_unit.copy_(self.reward_unit)
        if reward_unit is not None:
            self.reward_unit.copy_(reward_unit.where(reward_unit > 1e-8, self.reward_unit))


# The agent.


class MRQ(OffPolicyAgent):
    """Updates come in blocks: copy the targets, train the model, then the critic and the actor."""

    Settings: Any = MRQSettings
    settings: MRQSettings
    Loss: Any = MRQLoss
    prioritised = True
    actor_needs = ("explore", "pre_tanh", "std")
    metric_names = (
        *("loss_qvalue", "q", "target_q", "loss_actor", "saturated_share"),
        *("loss_dynamics", "loss_reward"),
    )
    unlogged = ("loss_saturation",)

    @property
    def horizon(self) -> int:
        """Of the replay's windows, which must hold the model's steps and the critic's."""
        return max(self.settings.horizon, self.settings.nstep)

    def make_encoder(self) -> nn.Module:
        settings = self.settings
        if self.config.obs == "state":
            return self.make_state_encoder(*self.seen_shape)
        options = {"center": settings.center_pixels, "channels": settings.conv_channels}
        convs = pixel_encoder(self, settings.conv_strides, elu=True, **options)
        head = normalised_layers([convs.out_features, settings.feature_dim])
        return nn.Sequential(xavier(convs), head)

    def make_state_encoder(self, size: int) -> nn.Module:
        hidden = [self.settings.model_hidden_dim] * 2
        return normalised_layers([size, *hidden, self.settings.feature_dim])

    def make_actor(self) -> nn.Module:
        return LatentActor(self.feature_count, self.settings.hidden_dim, self.action_dim)

    def make_critic(self) -> nn.Module:
        return LatentCritic(self.feature_count, self.settings.hidden_dim)

    def make_sampler(self, storage: WindowStorage) -> FadingWindowSampler:
        priority = self.settings.priority
        return FadingWindowSampler(storage, priority.fading, priority.fading_floor)

    def make_loss(self, **options: Any) -> Any:
        return self.Loss(
            *(self.encoder, self.model, self.actor, self.critic),
            weights=self.settings.weights,
            horizon=self.settings.horizon,
            noise_clip=self.settings.noise.clip,
            saturation_penalty=self.settings.saturation_penalty,
            observation_key=self.key,
            **options,
        )

    def setup(self) -> None:
        settings = self.settings
        sizes = self.action_dim, settings.action_feature_dim, settings.model_hidden_dim
        self.model, self.critic = LatentModel(self.feature_count, *sizes), self.make_critic()
        self.probe("critic", self.critic, self.blank_features())
        self.loss = self.make_loss()
        decay = {"weight_decay": settings.weight_decay, "decoupled_weight_decay": True}
        model_weights = [*self.encoder.parameters(), *self.model.parameters()]
        self.model_optimiser = adam(model_weights, settings.model_lr, **decay)
        self.critic_optimiser = adam(self.critic.parameters(), settings.lr, **decay)
        self.actor_optimiser = adam(self.actor.parameters(), settings.lr, **decay)

    def schedule(self, step: int) -> None:
        self.actor.std.fill_(self.settings.noise.std(step))

    def store(self, transitions: TensorDictBase) -> None:
        super().store(transitions)
        self._notice_terminations(transitions)

    def add_demos(self, episodes: Sequence[TensorDictBase]) -> None:
        super().add_demos(episodes)
        for episode in episodes:
            self._notice_terminations(episode)

    def _notice_terminations(self, transitions: TensorDictBase) -> None:
        if self.settings.weights.termination and transitions.get(TERMINATED).any():
            self.loss.has_terminated.fill_(1)

    def learn(self) -> None:
        settings = self.settings
        if self.updates % settings.target_every_updates == 0:
            unit = self.stored_rewards().abs().mean() if settings.normalise_rewards else None
            self.loss.update_targets(unit)
            for _ in range(settings.target_every_updates):
                self.launch(self.update_model, self.sequences)
        self.launch(self.update)

    def update_model(self, sequences: TensorDictBase) -> None:
        self.descend(self.model_optimiser, self.loss.model_loss(sequences))

    def update(self, batch: TensorDictBase) -> Tensor:
        entries, latent, errors = self.loss.qvalue_loss(batch)
        self.descend(self.critic_optimiser, entries, self.settings.critic_max_grad_norm)
        self.descend(self.actor_optimiser, self.loss.actor_loss(latent))
        return errors.clamp(min=1) ** self.settings.priority.exponent
