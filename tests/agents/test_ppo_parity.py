"""PPO's loss and advantages equal their plain versions, and it learns from what it saw."""

import pytest
import torch
from agent_cases import (
    ACTION_DIM,
    DEVICES,
    FEATURES,
    HIDDEN,
    Twins,
    observations,
    play,
    prepared,
    repeatable,  # noqa: F401
)
from tensordict import TensorDict

from drqv2_torchrl.augmentations import AUGMENTATIONS
from drqv2_torchrl.keys import OBSERVATION_KEYS
from tests.reference.ppo import PlainPPO, gae

NEVER_LEARNS = "train.seed_frames=100000"


def make_agent(*overrides, **options):
    return prepared("agent=rad_ppo", *overrides, **options)


def make_plain(agent):
    config = agent.config.agent
    names = ("lr", "clip", "value_weight", "entropy_weight", "max_grad_norm")
    plain = PlainPPO(
        agent.seen_shape,
        ACTION_DIM,
        agent.compute.device,
        feature_dim=FEATURES if agent.config.obs == "pixels" else None,
        hidden_dim=HIDDEN,
        **{name: getattr(config, name) for name in names},
    )
    parts = {
        "encoder": plain.encoder.parameters(),
        "actor": [plain.log_std, *plain.actor.parameters()],
        "critic": plain.critic.parameters(),
    }
    return plain, Twins(agent, parts, {"optimiser": [plain.optimiser]})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("obs", ["pixels", "state"])
def test_updates_equal_the_plain_version(obs, device):
    agent = make_agent(f"obs={obs}", "aug=none", "agent.entropy_weight=0.1", device=device)
    plain, twins = make_plain(agent)
    for _ in range(4):
        seen, action = observations(agent, 32).to(device), torch.randn(32, ACTION_DIM).to(device)
        spread, advantage, value_target = torch.randn(3, 32).to(device)
        with torch.no_grad():  # ratios inside the clip and on both sides of it
            log_prob = plain.evaluate(seen)[0].log_prob(action).sum(-1) + 0.3 * spread
        columns = {"log_prob": log_prob, "advantage": advantage, "value_target": value_target}
        batch = {name: column[:, None] for name, column in columns.items()}
        batch |= {OBSERVATION_KEYS[obs]: seen, "action": action}

        agent.learning(agent.update)(TensorDict(batch, [32]))
        expected = plain.update(seen, action, *columns.values())
        metrics = agent.metrics.take()
        losses = [metrics["loss_actor"], metrics["loss_value"], -0.1 * metrics["entropy"]]
        assert losses == pytest.approx([loss.item() for loss in expected.values()], abs=1e-4)
        twins.assert_same_step()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("obs", ["pixels", "state"])
@pytest.mark.parametrize("envs", [1, 3])
def test_advantages_equal_the_plain_version(envs, obs, device):
    sizes = f"train.num_envs={envs}", f"agent.rollout_steps={10 * envs}"
    agent = make_agent(f"obs={obs}", "aug=none", NEVER_LEARNS, *sizes, device=device)
    plain, _ = make_plain(agent)
    # The second rollout is checked, so the first must leave nothing behind.
    ends = {(0, 4): "terminated", (0, 12): "terminated", (0, 16): "truncated"}
    ends |= {(1, 10): "truncated", (1, 19): "terminated", (2, 16): "terminated"}
    played = play(agent, 20 * envs, ends | {(2, 19): "truncated"})[:, 10:]

    key, advantages, values = OBSERVATION_KEYS[obs], [], []
    for steps in played.to(device):
        with torch.no_grad():
            value, next_value = (plain.evaluate(steps[name])[1] for name in (key, ("next", key)))
        reward, terminated, done = (
            steps["next", name][:, 0] for name in ("reward", "terminated", "done")
        )
        reward = reward * agent.config.agent.reward_scale
        advantages.append(gae(reward, value, next_value, terminated, done, 0.99, 0.95))
        values.append(value)
    advantage, result = torch.stack(advantages), agent.with_advantages()
    normalised = (advantage - advantage.mean()) / advantage.std(correction=0)
    for name, expected in [
        ("value_target", advantage + torch.stack(values)),
        ("advantage", normalised),
    ]:
        torch.testing.assert_close(result[name][..., 0], expected, atol=1e-3, rtol=0)


def test_an_abandoned_episode_takes_no_credit_from_the_next():
    agent = make_agent("obs=state", NEVER_LEARNS, "agent.rollout_steps=6")
    reward = play(agent, 3)["next", "reward"][0, 2] * agent.config.agent.reward_scale
    agent.abandon_episode(0)
    play(agent, 3)
    last = agent.with_advantages()[0, 2]
    torch.testing.assert_close(last["value_target"], reward + 0.99 * last["value"])


def test_a_diverged_step_is_as_good_as_a_time_limit_before_it():
    agent = make_agent("obs=state", NEVER_LEARNS, "agent.rollout_steps=6")
    played = play(agent, 6, {(0, 3): "diverged"})
    reward = played["next", "reward"][0, 2] * agent.config.agent.reward_scale
    before, diverged = agent.with_advantages()[0, 2:4]
    torch.testing.assert_close(diverged["value_target"], diverged["value"])
    torch.testing.assert_close(before["value_target"], reward + 0.99 * diverged["value"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("aug", AUGMENTATIONS)
def test_the_ratio_is_one_before_the_first_gradient_step(aug, dtype):
    overrides = f"aug={aug}", f"obs={AUGMENTATIONS[aug].observes}", "agent.epochs=1"
    agent = make_agent(*overrides, "agent.rollout_steps=8", dtype=dtype)
    with torch.no_grad():  # a new actor is so near zero that it would ignore what it sees
        agent.policy.actor.head.output.weight *= 100
    played, key = play(agent, 8), OBSERVATION_KEYS[agent.config.obs]
    assert agent.metrics.take()["ratio_error"] < (1e-5 if dtype == torch.float32 else 2e-3)
    unaugmented = agent.policy.augmentation.for_acting(played[key][0])
    assert not torch.equal(agent.with_advantages()[key][0], unaugmented)


def test_each_epoch_uses_every_step_once():
    agent = make_agent("obs=state", "agent.rollout_steps=20", "agent.epochs=3")
    batches = []
    agent.update = lambda batch: batches.append(batch["observation"][:, 0])
    played = play(agent, 20)["observation"][0, :, 0]
    assert [len(batch) for batch in batches] == [8, 8, 4] * 3
    epochs = torch.cat(batches).view(3, 20)
    assert torch.equal(epochs.sort().values, played.sort().values.expand(3, 20))
    assert not torch.equal(epochs[0], epochs[1])
