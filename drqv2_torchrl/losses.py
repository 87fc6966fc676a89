"""The agents' losses, for use elsewhere. Each is defined beside its algorithm, in agents/."""

from drqv2_torchrl.agents.curl import CURLLoss
from drqv2_torchrl.agents.drqv2 import DrQv2Loss, td_error
from drqv2_torchrl.agents.mrq import ModelWeights, MRQLoss
from drqv2_torchrl.agents.ppo import PPOLoss
from drqv2_torchrl.agents.sac import DrQLoss, SACLoss, SoftLoss
from drqv2_torchrl.agents.sac_ae import SACAELoss

ActorCriticLoss = DrQv2Loss

__all__ = [
    "ActorCriticLoss",
    "CURLLoss",
    "DrQLoss",
    "DrQv2Loss",
    "MRQLoss",
    "ModelWeights",
    "PPOLoss",
    "SACAELoss",
    "SACLoss",
    "SoftLoss",
    "td_error",
]
