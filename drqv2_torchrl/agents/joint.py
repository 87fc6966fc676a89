"""`obs=both`: images and a state vector through networks that were made for images alone."""

from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor, nn
from torchrl.envs import Transform

from drqv2_torchrl.envs.source import observed
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import BOTH, PIXELS, STATE


class JointEncoder(nn.Module):
    """The image's features, then the state's."""

    def __init__(self, image: nn.Module, state: nn.Module) -> None:
        super().__init__()
        self.image, self.state = image, state

    def forward(self, seen: Mapping[str, Tensor]) -> Tensor:
        if isinstance(seen, Tensor):
            raise UserError(
                f'with obs=both the encoder takes batch["{BOTH}"], and encoder.image pixels alone'
            )
        return torch.cat([self.image(seen[PIXELS]), self.state(seen[STATE])], dim=-1)


class JointTrunk(nn.Module):
    """The state goes around the trunk, where thousands of image features would drown it."""

    def __init__(self, image: Any, state_features: int) -> None:
        super().__init__()
        self.image, self.state_features = image, state_features
        self.out_features = image.out_features + state_features

    def forward(self, features: Tensor) -> Tensor:
        image, state = features.tensor_split([-self.state_features], dim=-1)
        return torch.cat([self.image(image), state], dim=-1)


def image_code(encoder: nn.Module, trunk: nn.Module, pixels: Tensor) -> Tensor:
    """The trunk's output for images alone, whether or not the two also take a state."""
    if isinstance(encoder, JointEncoder) and isinstance(trunk, JointTrunk):
        encoder, trunk = encoder.image, trunk.image
    return trunk(encoder(pixels))


class Join(Transform):
    """Gives a batch `"both"`, which shares its memory with `"pixels"` and `"observation"`."""

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        for entries in (tensordict, tensordict.get("next", None)):
            if entries is not None:
                entries.set(BOTH, observed(entries, BOTH))
        return tensordict
