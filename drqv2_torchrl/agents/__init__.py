"""The algorithms, behind the one interface that the training loop knows."""

from drqv2_torchrl.agents.base import Agent, Setting
from drqv2_torchrl.agents.off_policy import OffPolicyAgent
from drqv2_torchrl.agents.ppo import PPOAgent
from drqv2_torchrl.config.schema import PPOConfig

__all__ = ["Agent", "OffPolicyAgent", "PPOAgent", "Setting", "make_agent"]


def make_agent(setting: Setting) -> Agent:
    agent_class = PPOAgent if isinstance(setting.config.agent, PPOConfig) else OffPolicyAgent
    return agent_class(setting)
