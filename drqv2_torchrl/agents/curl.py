"""CURL (Srinivas, Laskin and Abbeel; arXiv 2004.04136): SAC, and a contrastive loss.

Two crops of one observation should have more alike codes than crops of different ones. The code is
the output of the critic's trunk, and the momentum encoder is the critic's target.
"""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from tensordict import TensorDictBase
from torch import Tensor, nn

from drqv2_torchrl.agents.base import Entries, adam
from drqv2_torchrl.agents.joint import image_code
from drqv2_torchrl.agents.kernels import full_precision
from drqv2_torchrl.agents.sac import SAC, SACLoss
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.keys import PIXELS


class CURLLoss(SACLoss):
    critic: Any
    target_critic: Any

    def __init__(self, *networks: Any, **options: Any) -> None:
        super().__init__(*networks, **options)
        size = getattr(self.critic.trunk, "image", self.critic.trunk).out_features
        self.bilinear = nn.Parameter(torch.rand(size, size))

    def contrastive_loss(self, anchors: Tensor, positives: Tensor) -> Entries:
        """InfoNCE on the similarities qᵀ W k, with the batch's other samples as negatives."""
        queries = image_code(self.encoder, self.critic.trunk, anchors)
        with torch.no_grad():
            keys = image_code(self.target_encoder, self.target_critic.trunk, positives)
        with full_precision(queries):  # Similarities are large, and only their differences count.
            similarities = queries @ (self.bilinear @ keys.T)
        own = torch.arange(len(anchors), device=anchors.device)
        return {"loss_contrastive": F.cross_entropy(similarities, own)}


class CURL(SAC):
    class Settings(SAC.Settings):
        encoder_lr: PositiveFloat

        def check(self, config: Config) -> None:
            super().check(config)
            config.require_pixels(f"agent={self.name} contrasts images")

    settings: Settings
    Loss = CURLLoss
    metric_names = (*SAC.metric_names, "loss_contrastive")

    @property
    def views(self) -> int:
        return 2

    def setup(self) -> None:
        super().setup()
        lr = self.settings.encoder_lr
        encoder = [*self.encoder.parameters(), *self.loss.critic.trunk.parameters()]
        # The authors step the encoder with two equal optimisers, which is one at twice the rate.
        groups = [{"params": encoder, "lr": 2 * lr}, {"params": [self.loss.bilinear]}]
        self.contrastive_optimiser = adam(groups, lr)

    def update(self, batch: TensorDictBase) -> Any:
        super().update(batch[:, 0])
        anchors, positives = batch[PIXELS].unbind(1)
        self.descend(self.contrastive_optimiser, self.loss.contrastive_loss(anchors, positives))
