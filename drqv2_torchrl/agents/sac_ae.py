"""SAC-AE (Yarats et al.; arXiv 1910.01741): SAC, and a regularised deterministic autoencoder.

The code is the output of the critic's trunk, from which a decoder redraws the observation.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from tensordict import TensorDictBase
from torch import Tensor, nn

from drqv2_torchrl.agents.base import Entries, adam
from drqv2_torchrl.agents.drqv2 import CHANNELS, KERNEL, orthogonal
from drqv2_torchrl.agents.joint import image_code
from drqv2_torchrl.agents.kernels import channels_last
from drqv2_torchrl.agents.sac import SAC, SACLoss
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.keys import PIXELS

_LEVELS = 32  # The decoder's target has 5 bits.


class PixelDecoder(nn.Module):
    """The mirror image of a `PixelEncoder` and its trunk."""

    def __init__(self, code_size: int, shape: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        channels, side, _ = shape
        layers: list[nn.Module] = []
        for stride in strides:
            side, left_over = divmod(side - KERNEL + stride, stride)
            deconv = nn.ConvTranspose2d(CHANNELS, channels, KERNEL, stride, 0, left_over)
            layers = [nn.ReLU(), channels_last(orthogonal(deconv, math.sqrt(2))), *layers]
            channels = CHANNELS
        self.linear = orthogonal(nn.Linear(code_size, side * side * CHANNELS))
        self.deconvs, self.side = nn.Sequential(*layers), side

    def forward(self, codes: Tensor) -> Tensor:
        grid = self.linear(codes).view(-1, self.side, self.side, CHANNELS)
        return self.deconvs(grid.permute(0, 3, 1, 2))


def dequantised(pixels: Tensor) -> Tensor:
    """5-bit levels plus uniform noise of one level's width, in [-0.5, 0.5)."""
    levels = pixels.contiguous(memory_format=torch.channels_last) >> 3
    return torch.rand_like(levels, dtype=torch.float32).add_(levels).div_(_LEVELS).sub_(0.5)


class SACAELoss(SACLoss):
    critic: Any

    def __init__(
        self, *networks: Any, decoder: nn.Module, code_penalty: float, **options: Any
    ) -> None:
        super().__init__(*networks, **options)
        self.decoder, self.code_penalty = decoder, code_penalty

    def autoencoder_loss(self, pixels: Tensor) -> Entries:
        codes = image_code(self.encoder, self.critic.trunk, pixels)
        error = F.mse_loss(self.decoder(codes), dequantised(pixels))
        return {"loss_autoencoder": error + self.code_penalty * codes.square().sum(1).mean() / 2}


class SACAE(SAC):
    class Settings(SAC.Settings):
        encoder_lr: PositiveFloat
        decoder_lr: PositiveFloat
        code_penalty: NonNegativeFloat
        decoder_weight_decay: NonNegativeFloat

        def check(self, config: Config) -> None:
            super().check(config)
            config.require_pixels(f"agent={self.name} redraws images")

    settings: Settings
    Loss = SACAELoss
    metric_names = (*SAC.metric_names, "loss_autoencoder")

    def make_loss(self, **options: Any) -> Any:
        settings = self.settings
        decoder = PixelDecoder(settings.feature_dim, self.seen_shape, settings.conv_strides)
        return super().make_loss(decoder=decoder, code_penalty=settings.code_penalty, **options)

    def setup(self) -> None:
        super().setup()
        settings, loss = self.settings, self.loss
        encoder = {"params": [*self.encoder.parameters(), *loss.critic.trunk.parameters()]}
        decoder = {"params": loss.decoder.parameters(), "lr": settings.decoder_lr}
        decoder["weight_decay"] = settings.decoder_weight_decay
        self.autoencoder_optimiser = adam([encoder, decoder], settings.encoder_lr)

    def update(self, batch: TensorDictBase) -> Any:
        super().update(batch)
        self.descend(self.autoencoder_optimiser, self.loss.autoencoder_loss(batch[PIXELS]))
