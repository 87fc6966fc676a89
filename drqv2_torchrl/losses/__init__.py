"""Loss modules around one shared encoder."""

from drqv2_torchrl.losses.actor_critic import ActorCriticLoss
from drqv2_torchrl.losses.ppo import PPOLoss

__all__ = ["ActorCriticLoss", "PPOLoss"]
