"""Augmentations of state vectors. The current and the next state share each draw."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from drqv2_torchrl.augmentations.base import Augmentation, Draw, Keys, check_parameters


class AmplitudeScale(Augmentation):
    """Multiply by a factor uniform from `low` to `high`: one per state, or one `per_element`."""

    observes = "state"
    shares_draw = True

    @check_parameters
    def __init__(
        self,
        low: NonNegativeFloat = 0.5,
        high: NonNegativeFloat = 1.5,
        per_element: bool = False,
        in_keys: Keys = None,
    ) -> None:
        super().__init__(in_keys)
        if low > high:
            raise ValueError(f"low={low} is larger than high={high}")
        self.low = low
        self.high = high
        self.per_element = per_element

    def draw(self, observations: Tensor) -> Draw:
        uniform = torch.rand_like(observations if self.per_element else observations[:, :1])
        return (self.low + (self.high - self.low) * uniform,)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        return observations * draw[0]


class GaussianNoise(Augmentation):
    """Add independent normal noise of standard deviation `scale` to each element."""

    observes = "state"
    shares_draw = True

    @check_parameters
    def __init__(self, scale: NonNegativeFloat = 1.0, in_keys: Keys = None) -> None:
        super().__init__(in_keys)
        self.scale = scale

    def draw(self, observations: Tensor) -> Draw:
        return (torch.randn_like(observations) * self.scale,)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        return observations + draw[0]
