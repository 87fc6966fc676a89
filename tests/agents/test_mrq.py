"""MR.Q and DR.Q beside their plain version, through the agent's own replay and schedule."""

from unittest import mock

import pytest
import torch
from agent_cases import (
    ACTION_DIM,
    DEVICES,
    FEATURES,
    HIDDEN,
    Twins,
    play,
    prepared,
    repeatable,  # noqa: F401
)
from hypothesis import given, settings
from hypothesis import strategies as st

from drqv2_torchrl.agents.mrq import MRQ, reward_bins, two_hot_cross_entropy
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.replay import UniformWindowSampler
from tests.reference.mrq import DR_Q, MR_Q, PlainMRQ

BLOCK = 3
ONLY_COLLECTING = ("agent.random_steps=1000", "train.cuda_graphs=false", "image_size=48")
PLAIN_SETTINGS = {"mrq": DR_Q, "mrq_original": MR_Q}


def make_twins(agent, device):
    sizes = {"latent": FEATURES, "hidden": HIDDEN}
    plain = PlainMRQ(
        agent.seen_shape, ACTION_DIM, device, PLAIN_SETTINGS[agent.settings.name], **sizes
    )
    parts = {name: network.parameters() for name, network in plain.online.items()}
    parts |= {f"loss.target_{name}": each.parameters() for name, each in plain.target.items()}
    names = ("model_optimiser", "critic_optimiser", "actor_optimiser")
    return plain, Twins(agent, parts, {name: [getattr(plain, name)] for name in names})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("end", ["terminated", "truncated"])
@pytest.mark.parametrize(
    ("name", "obs"), [("mrq", "pixels"), ("mrq", "state"), ("mrq_original", "state")]
)
def test_blocks_of_updates_equal_the_plain_version(name, obs, end, device):
    period = f"agent.target_every_updates={BLOCK}"
    agent = prepared(f"agent={name}", f"obs={obs}", period, *ONLY_COLLECTING, device=device)
    plain, twins = make_twins(agent, device)
    noise, kinds, rewards, rows = 2 * torch.randn(8, ACTION_DIM), [], [], 0
    were_cut_short, largest_priorities = [], []

    def launch(update, buffer=None):
        kinds.append("model" if buffer else "rl")
        batch = (buffer or agent.replay).sample()
        priorities = agent.learning(update)(batch)
        metrics = agent.metrics.take()
        if buffer:
            columns = (batch[key] for key in ("action", "reward", "terminated", "played"))
            expected = plain.update_model(batch[agent.key], *columns, end == "terminated")
            assert sum(metrics.values()) == pytest.approx(expected.item(), abs=1e-4)
            were_cut_short.append(not batch["played"].all())
        else:
            after = (batch["next", key] for key in ("reward", "discount", agent.key))
            *losses, expected = plain.update(batch[agent.key], batch["action"], *after)
            found = [metrics["loss_qvalue"], metrics["loss_actor"]]
            assert found == pytest.approx([loss.item() for loss in losses], abs=1e-4)
            torch.testing.assert_close(priorities, expected, atol=1e-4, rtol=0)
            largest_priorities.append(priorities.max())
        twins.assert_same_step()

    agent.launch = launch
    for update in range(2 * BLOCK + 1):
        rewards.append(play(agent, 8, ends={(0, 7): end})["next", "reward"].sum().item())
        rows += 9
        if update % BLOCK == 0:
            plain.start_block(sum(rewards) / rows)
        with mock.patch("torch.randn_like", lambda like: noise.to(like)):
            agent.learn()
        agent.updates += 1
    assert kinds == ((["model"] * BLOCK + ["rl"] * BLOCK) * 3)[: 1 - BLOCK]
    assert any(were_cut_short) == (end == "terminated")
    assert max(largest_priorities) > 1


@pytest.mark.parametrize(("name", "millions"), [("mrq", 4.75), ("mrq_original", 4.15)])
def test_the_networks_have_the_papers_size_and_start(name, millions):
    agent = prepared(f"agent={name}", size=["replay.capacity=10"])
    weights = [weight for weight in agent.parameters() if weight.requires_grad]
    assert sum(map(torch.numel, weights)) / 1e6 == pytest.approx(millions, abs=0.015)
    for weight in weights:
        fans = weight[0].numel() + weight[:, 0].numel() if weight.ndim > 1 else torch.inf
        assert weight.abs().max().item() == pytest.approx((12 / fans) ** 0.5, rel=0.02)


@settings(derandomize=True, deadline=None)
@given(reward=st.floats(-30_000, 30_000, width=32))
def test_a_rewards_code_has_two_neighbours_whose_mean_it_is(reward):
    logits, bins = torch.zeros(1, 65, requires_grad=True), reward_bins()
    two_hot_cross_entropy(logits, torch.tensor([[reward]]), bins).sum().backward()
    code = (1 / 65 - logits.grad[0]).double()
    code, within = code * (code > 1e-6), min(max(reward, bins[0].item()), bins[-1].item())
    assert code.nonzero().flatten().diff().tolist() in ([], [1])
    assert (code @ bins.double()).item() == pytest.approx(within, rel=1e-4, abs=1e-5)


def test_values_keep_their_unit_while_no_reward_has_been_seen():
    agent = prepared("agent=mrq_original", "obs=state", "agent.target_every_updates=1")
    steps = play(agent, 12)
    agent.replay.empty()
    agent.replay.extend(steps.set(("next", "reward"), torch.zeros(1, 12, 1)))
    agent.learn()
    assert agent.loss.reward_unit == 1
    assert agent.replay.sampler.largest < 10


def test_the_agent_writes_priorities_and_prefers_new_windows():
    fading = ("agent.priority.fading=0.5", "agent.priority.fading_floor=0.001")
    agent = prepared("agent=mrq", "obs=state", "agent.target_every_updates=1", *fading)
    play(agent, 100)
    agent.learn()
    priorities = agent.replay.sampler.state_dict()["priorities"]
    assert priorities[-10:].max() > 1
    newest = agent.replay.storage[-10:]["action"]
    drawn = torch.cat([agent.sequences.sample()["action"][:, 0] for _ in range(25)])
    assert (drawn[:, None] == newest).all(-1).any(-1).float().mean() > 0.85


def test_a_sampler_without_priorities_is_refused():
    with (
        mock.patch.object(MRQ, "make_sampler", lambda *_: UniformWindowSampler()),
        pytest.raises(UserError, match="does not fit its UniformWindowSampler"),
    ):
        prepared("agent=mrq", "obs=state")
