"""Agents and replays to time, filled without a simulator."""

from collections.abc import Sequence
from contextlib import closing

import torch
from tensordict import TensorDict
from torchrl.data import TensorDictReplayBuffer

from drqv2_torchrl.agents import Agent, OffPolicyAgent, Workplace, make_agent
from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import open_source, try_out
from drqv2_torchrl.system.device import Compute

EPISODE_STEPS = 500


def build_agent(overrides: Sequence[str], compute: Compute) -> Agent:
    config = load_config(["replay.capacity=5000", "eval.episodes=0", *overrides])
    pipeline = make_pipeline(config.aug, config.obs, config.image_size)
    with closing(open_source(config)) as source:
        shape, _ = try_out(config, source, pipeline.render_size(config.image_size))
    agent = make_agent(config, shape)
    agent.prepare(Workplace(compute))
    return agent


def random_episode(observation: Sequence[int], action_dim: int) -> TensorDict:
    pixels = torch.randint(256, (EPISODE_STEPS + 1, *observation), dtype=torch.uint8)
    is_last = (torch.arange(EPISODE_STEPS) == EPISODE_STEPS - 1)[:, None]
    following = {
        "pixels": pixels[1:],
        "reward": torch.rand(EPISODE_STEPS, 1),
        "done": is_last,
        "terminated": torch.zeros_like(is_last),
    }
    action = torch.rand(EPISODE_STEPS, action_dim) * 2 - 1
    return TensorDict({"pixels": pixels[:-1], "action": action, "next": following}, EPISODE_STEPS)


def fill(replay: TensorDictReplayBuffer, episode: TensorDict, steps: int) -> None:
    for _ in range(steps // len(episode)):
        replay.extend(episode)


def update(agent: OffPolicyAgent) -> None:
    """Sample and update once, as the loop does when that is due."""
    agent.learn()
    agent.updates += 1
