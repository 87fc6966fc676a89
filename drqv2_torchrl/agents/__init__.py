"""The algorithms, behind the one interface that the training loop knows."""

from drqv2_torchrl.agents.base import Agent, AgentContext
from drqv2_torchrl.agents.off_policy import OffPolicyAgent
from drqv2_torchrl.agents.ppo import PPOAgent
from drqv2_torchrl.config.schema import PPOConfig

__all__ = ["Agent", "AgentContext", "OffPolicyAgent", "PPOAgent", "make_agent"]


def make_agent(context: AgentContext) -> Agent:
    agent_class = PPOAgent if isinstance(context.config.agent, PPOConfig) else OffPolicyAgent
    return agent_class(context)
