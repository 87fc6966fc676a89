"""The base of augmentations that change only some samples."""

from collections.abc import Callable

import torch
from torch import Tensor

from drqv2_torchrl.augmentations.base import Augmentation, Draw, Keys, check_parameters
from drqv2_torchrl.augmentations.batching import is_eager_cpu
from drqv2_torchrl.config.schema import Fraction

Change = Callable[[Tensor], Tensor]


class OccasionalAugmentation(Augmentation):
    """With probability `p`, applies one of its equally likely `changes`.

    The draw is each sample's change, numbered from 1, or 0 for none.
    """

    @check_parameters
    def __init__(self, p: Fraction, in_keys: Keys = None) -> None:
        super().__init__(in_keys)
        self.p = p

    def changes(self, images: Tensor) -> list[Change]:
        """Deterministic functions that keep the shape of a batch such as `images`."""
        raise NotImplementedError

    def draw(self, observations: Tensor) -> Draw:
        chance, which = torch.rand(2, len(observations), device=observations.device)
        number = (which * len(self.changes(observations))).long() + 1
        return (number * (chance < self.p),)

    def apply_draw(self, observations: Tensor, draw: Draw) -> Tensor:
        result = observations.clone(memory_format=torch.contiguous_format)
        for number, change in enumerate(self.changes(observations), start=1):
            chosen = draw[0] == number
            if is_eager_cpu(observations):
                indices = chosen.nonzero().flatten()
                _overwrite(result, indices, change(observations.index_select(0, indices)))
            else:
                result = torch.where(chosen[:, None, None, None], change(observations), result)
        return result


def _overwrite(images: Tensor, indices: Tensor, replacements: Tensor) -> None:
    target, source = images.flatten(1), replacements.contiguous().flatten(1)
    # The copy goes element by element, so eight bytes at a time is eight times as fast.
    if images.dtype == torch.uint8 and target.shape[1] % 8 == 0:
        target, source = target.view(torch.int64), source.view(torch.int64)
    target.index_copy_(0, indices, source)
