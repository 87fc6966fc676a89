"""SVEA (Hansen, Su and Wang; arXiv 2107.00644) on DrQ-v2. docs/methods.md walks through it.

The critic also learns from a strongly augmented copy of each observation. The target and the actor
never see that copy.
"""

import torch
import torch.nn.functional as F
from pydantic import Field

from drqv2_torchrl.agents import DrQv2, observed
from drqv2_torchrl.losses import DrQv2Loss, td_error


def random_convolution(stacks):
    """Filter each stack's RGB frames with its own random 3×3 kernel."""
    size = len(stacks)
    kernels = torch.randn(size * 3, 3, 3, 3, device=stacks.device)
    # With the frames as the batch and the samples as groups, one convolution does all of them.
    frames = stacks.unflatten(1, (-1, 3)).transpose(0, 1).flatten(1, 2)
    filtered = F.conv2d(F.pad(frames, [1] * 4, mode="replicate") / 255, kernels, groups=size)
    return 255 * filtered.sigmoid().unflatten(1, (size, 3)).transpose(0, 1).flatten(1, 2)


class SVEALoss(DrQv2Loss):
    def __init__(self, *networks, strong_weight, **options):
        super().__init__(*networks, **options)
        self.strong_weight = strong_weight

    def qvalue_loss(self, batch):
        target = self.td_target(batch)
        features = self.encoder(batch[self.observation_key])
        strong_batch = batch.copy().set("pixels", random_convolution(batch["pixels"]))
        strong_features = self.encoder(observed(strong_batch, self.observation_key))
        entries = td_error(self.critic(features, batch["action"]), target)
        strong = td_error(self.critic(strong_features, batch["action"]), target)["loss_qvalue"]
        entries["loss_qvalue"] = entries["loss_qvalue"].lerp(strong, self.strong_weight)
        return entries | {"strong_error": strong}, features.detach()


class SVEA(DrQv2):
    class Settings(DrQv2.Settings):
        strong_weight: float = Field(ge=0, le=1)

        def check(self, config):
            super().check(config)
            config.require_pixels("SVEA augments images")

    Loss = SVEALoss

    def make_loss(self):
        return super().make_loss(strong_weight=self.settings.strong_weight)
