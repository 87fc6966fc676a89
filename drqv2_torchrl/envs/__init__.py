"""dm_control tasks and users' own environments, as TorchRL environments."""

from drqv2_torchrl.envs.build import make_env

__all__ = ["make_env"]
