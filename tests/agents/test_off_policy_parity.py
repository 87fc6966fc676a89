"""From equal weights, batch and noise, an update equals its plain version in benchmarks/."""

import contextlib
from unittest import mock

import pytest
import torch
from agent_cases import (
    ACTION_DIM,
    DEVICES,
    FEATURES,
    HIDDEN,
    OFF_POLICY,
    Twins,
    make_context,
    make_learner,
    repeatable,  # noqa: F401
    replay_batch,
)

from benchmarks import plain_sac
from benchmarks.plain_agents import PlainDrQv2, shift
from drqv2_torchrl.keys import OBSERVATION_KEYS

# The plain agents bring the papers' settings themselves, so conf/ is checked as well.
SAC_SETTINGS = {
    "agent.base=sac": plain_sac.DRQV2_SAC,
    "agent=drq": plain_sac.DRQ,
    "agent=rad_sac": plain_sac.RAD,
}


@contextlib.contextmanager
def noise_from(numbers):
    """Hand out the same normal draws, however a version splits them into calls."""
    used = 0

    def take(like):
        nonlocal used
        used += like.numel()
        return numbers[used - like.numel() : used].view(like.shape).to(like)

    with mock.patch("torch.randn_like", take):
        yield


def record_draws(policy):
    draws = []
    for augmentation in policy.augmentation.transforms:

        def draw(observations, original=augmentation.draw):
            draws.append(original(observations))
            return draws[-1]

        augmentation.draw = draw
    return draws


def augment_plainly(aug, observations, draws):
    """The current and the next observation under the package's draws, applied independently."""
    if aug == []:
        return observations
    if aug == ["amplitude_scale"]:
        [(factor,)] = draws
        return [states * factor for states in observations]
    augmented = []
    for images, (top, left) in zip(observations, draws, strict=True):
        if aug == ["shift"]:
            augmented.append(shift(images, torch.stack([left, top], dim=1)).round())
        else:
            side = images.shape[-1] - 16
            corners = zip(images, top.tolist(), left.tolist(), strict=True)
            augmented.append(torch.stack([x[:, i : i + side, j : j + side] for x, i, j in corners]))
    return augmented


def make_plain(agent, policy, learner, device, **sizes):
    arguments = (policy.seen_shape, ACTION_DIM, device)
    if agent in SAC_SETTINGS:
        plain = plain_sac.PlainSAC(*arguments, **SAC_SETTINGS[agent], **sizes)
    else:
        plain = PlainDrQv2(*arguments, noise_steps=100_000, augment=lambda x: x, **sizes)
        plain.actor.mlp[-1].bias.data[0] = 1.5  # so that noise carries an action past its bound
    parts = {name: getattr(plain, name).parameters() for name in ("encoder", "actor", "critic")}
    parts["target_critic"] = plain.critic_target.parameters()
    optimisers = [plain.critic_optimiser, plain.actor_optimiser]
    if agent in SAC_SETTINGS:
        parts["log_temperature"] = [plain.log_alpha]
        optimisers.append(plain.alpha_optimiser)
        if plain.encoder_target is not plain.encoder:
            parts["target_encoder"] = plain.encoder_target.parameters()
    return plain, Twins(learner, parts, optimisers)


def check_updates(agent, context, updates, **sizes):
    config, key = context.config, OBSERVATION_KEYS[context.config.obs]
    policy, learner = make_learner(context)
    plain, twins = make_plain(agent, policy, learner, context.compute.device, **sizes)
    draws, views = record_draws(policy), 2 if agent == "agent=drq" else 1
    for update in range(updates):
        batch, noise, step = replay_batch(context), torch.randn(1000), 25_000 * update
        if agent not in SAC_SETTINGS:
            policy.actor.std.fill_(config.agent.noise.std(step))
        draws.clear()
        with noise_from(noise):
            learner.update(batch.clone(), update % config.agent.actor_every_updates == 0)

        repeated = [torch.cat([batch[name]] * views) for name in (key, ("next", key))]
        now, later = augment_plainly(config.aug, repeated, draws)
        between = batch["action"], batch["next", "reward"], batch["next", "discount"]
        with noise_from(noise):
            if agent in SAC_SETTINGS:
                expected = plain.update(now.chunk(views), *between, later.chunk(views))
            else:
                expected = plain.update(now, *between, later, step)

        metrics = learner.take_metrics()
        assert metrics["loss_qvalue"] == pytest.approx(expected["critic"].item(), rel=1e-4)
        assert ("loss_actor" in metrics) == ("actor" in expected)
        if "actor" in expected:
            assert metrics["loss_actor"] == pytest.approx(expected["actor"].item(), abs=1e-3)
        twins.assert_same_step()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("obs", ["pixels", "state"])
@pytest.mark.parametrize("agent", OFF_POLICY)
def test_updates_equal_the_plain_version(agent, obs, device):
    context = make_context(agent, f"obs={obs}", device=device)
    features = FEATURES if obs == "pixels" else None
    check_updates(agent, context, 6, feature_dim=features, hidden_dim=HIDDEN)


@pytest.mark.parametrize("device", DEVICES)
def test_drqv2_equals_the_plain_version_at_the_papers_size(device):
    check_updates("agent=drqv2", make_context(device=device, size=["agent.batch_size=4"]), 3)
