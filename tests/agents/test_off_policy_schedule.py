"""When the off-policy agent acts at random, how much it explores and when it updates."""

import pytest
import torch
from agent_cases import observations, play, prepared, repeatable  # noqa: F401

from drqv2_torchrl.agents import SAC, DrQv2


def make_agent(*overrides):
    return prepared("obs=state", *overrides)


def record_updates(monkeypatch):
    """Replaces learning with a list of whether each update would move the actor."""
    updates = []
    for kind in (DrQv2, SAC):
        monkeypatch.setattr(
            kind, "update", lambda agent, _: updates.append(agent.branch is not False)
        )
    return updates


@pytest.mark.parametrize(
    ("name", "random_steps"), [("drqv2", 2000), ("drq", 1000), ("rad_sac", 1000)]
)
def test_the_first_steps_are_uniform_and_ignore_the_actor(name, random_steps):
    agent = make_agent(f"agent={name}")
    torch.nn.init.constant_(agent.policy.actor.head.output.bias[:3], 5.0)
    states = observations(agent, 2000)
    random = agent.act(states, random_steps - 1).flatten().sort().values
    assert (random - torch.linspace(-1, 1, len(random))).abs().max() < 0.06
    assert agent.act(states, random_steps).mean() > 0.5


@pytest.mark.parametrize(("task", "end"), [("cup_catch", 100_000), ("humanoid_run", 2_000_000)])
def test_sigma_falls_from_one_to_a_tenth_over_steps(task, end):
    agent = make_agent(f"env={task}")
    for step, sigma in [(0, 1.0), (end // 2, 0.55), (end, 0.1), (3 * end, 0.1)]:
        actions = agent.act(torch.zeros(4, 7), step)
        assert agent.loss.actor.std.item() == pytest.approx(sigma)
    assert 0 < actions.abs().max() < 0.45


@pytest.mark.parametrize(
    ("name", "first", "with_actor"),
    [
        ("drqv2", 2000, [True, None] * 3),
        ("drq", 1000, [True, False] * 3),
        ("rad_sac", 1000, [True, False] * 3),
    ],
)
def test_updates_start_and_repeat_as_in_the_papers(name, first, with_actor, monkeypatch):
    updates = record_updates(monkeypatch)
    agent = make_agent(f"agent={name}")
    play(agent, 5)
    for step, expected in enumerate([None] * 4 + with_actor, start=first - 4):
        updates.clear()
        agent.launch_updates(step)
        assert updates == ([] if expected is None else [expected]), step


@pytest.mark.parametrize("envs", [1, 3, 4])
@pytest.mark.parametrize(("name", "count"), [("drqv2", 17), ("drq", 35)])
def test_the_number_of_environments_leaves_the_updates_alone(name, count, envs, monkeypatch):
    updates = record_updates(monkeypatch)
    overrides = f"agent={name}", "action_repeat=2", "train.seed_frames=50"
    play(make_agent(*overrides, f"train.num_envs={envs}"), 60)
    assert len(updates) == count


def test_updates_wait_for_the_first_window(monkeypatch):
    updates = record_updates(monkeypatch)
    play(make_agent("train.seed_frames=0", "agent.update_every_steps=1"), 5)
    assert len(updates) == 2


def test_the_replay_holds_the_played_actions_and_scaled_n_step_rewards():
    agent = make_agent("agent.reward_scale=0.5")
    played, window = play(agent, 4)[0], agent.replay.storage[1]
    discounted = played["next", "reward"][1:, 0] @ torch.tensor([1, 0.99, 0.99**2])
    assert window["next", "reward"].item() == pytest.approx(0.5 * discounted.item())
    assert window["next", "discount"].item() == pytest.approx(0.99**3)
    assert torch.equal(window["action"], played["action"][1])
