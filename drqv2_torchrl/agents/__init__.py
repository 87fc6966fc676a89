"""The methods, and what a method of your own builds on. docs/methods.md is the guide."""

import inspect
from pathlib import Path

from drqv2_torchrl.agents.base import Agent, Entries, Workplace, adam
from drqv2_torchrl.agents.curl import CURL
from drqv2_torchrl.agents.drqv2 import DrQv2, NetworkSettings, PixelNetworks
from drqv2_torchrl.agents.mrq import MRQ
from drqv2_torchrl.agents.off_policy import OffPolicyAgent
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.agents.ppo import PPO
from drqv2_torchrl.agents.sac import SAC, DrQ, DrQv2SAC
from drqv2_torchrl.agents.sac_ae import SACAE
from drqv2_torchrl.config.schema import Config, Section, agent_class
from drqv2_torchrl.envs.source import EnvShape, observed
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder

__all__ = [
    "CURL",
    "MRQ",
    "PPO",
    "SAC",
    "SACAE",
    "Agent",
    "DrQ",
    "DrQv2",
    "DrQv2SAC",
    "Entries",
    "NetworkSettings",
    "OffPolicyAgent",
    "PixelNetworks",
    "Policy",
    "Section",
    "Workplace",
    "adam",
    "load_policy",
    "make_agent",
    "observed",
]


def make_agent(config: Config, shape: EnvShape) -> Agent:
    """The agent that the settings name, with a new policy. `prepare` readies it for training."""
    kind, path = agent_class(config.agent.model_dump()), config.agent.class_path
    if not issubclass(kind, Agent):
        raise UserError(f"agent._target_: {path} is not a subclass of drqv2_torchrl.agents.Agent")
    if inspect.isabstract(kind):
        lacking = ", ".join(sorted(kind.__abstractmethods__))
        raise UserError(f"agent._target_: {path} must define {lacking}")
    return kind(config, shape)


def load_policy(run_dir: str | Path, which: str | int = "latest") -> Policy:
    """A run's `"latest"` or `"best"` policy, or that of a checkpoint's frame, on the CPU."""
    folder = RunFolder(Path(run_dir))
    config = folder.read_config()
    stored = Checkpoints(folder).load_policy(which)
    policy = make_agent(config, EnvShape(**stored["shape"])).policy
    policy.restore(stored["weights"])
    policy.frame = stored["frame"]
    return policy.requires_grad_(False).eval()
