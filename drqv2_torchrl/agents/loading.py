"""A policy out of a run folder."""

from pathlib import Path

from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.envs.shape import EnvShape
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder


def load_policy(run_dir: str | Path, which: str = "latest") -> Policy:
    """A run's `"latest"` or `"best"` policy, on the CPU."""
    folder = RunFolder(Path(run_dir))
    config = folder.read_config()
    stored = Checkpoints(folder).load_policy(which)
    policy = Policy(config, EnvShape(**stored["shape"]))
    policy.load_state_dict(stored["weights"])
    policy.frame = stored["frame"]
    return policy.requires_grad_(False).eval()
