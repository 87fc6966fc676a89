"""Each augmentation beside a per-sample NumPy loop.

Both augment one batch of observations. Ours includes its random draw; the NumPy loop is handed
one. Where kornia is installed and has a counterpart, the faster of the two is the baseline.
"""

import importlib.util
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from benchmarks.timing import Job, Row, time_in_turns
from drqv2_torchrl.augmentations import AUGMENTATIONS, Augmentation
from drqv2_torchrl.system.device import Compute
from tests.reference import augmentations as plain_augmentations

IMAGE_SIZE = 84
STACKED_CHANNELS = 9
STATE_SIZE = 24


def rows(compute: Compute) -> Iterator[Row]:
    for name in AUGMENTATIONS:
        for batch in (32, 512):
            yield _compare(name, batch, compute.device)


def _compare(name: str, batch: int, device: torch.device) -> Row:
    augmentation = AUGMENTATIONS[name]()
    observations = _observations(augmentation, batch, device)
    array = observations.cpu().numpy()
    draw = [part.cpu().numpy() for part in augmentation.draw(observations)]
    jobs: dict[str, Job] = {
        "ours": lambda: augmentation.apply_draw(observations, augmentation.draw(observations)),
        "numpy": lambda: plain_augmentations.augment(name, array, draw),
    }
    if counterpart := _kornia_counterpart(name):
        jobs["kornia"] = lambda: counterpart(observations.float())
    milliseconds = time_in_turns(jobs, device)
    ours = milliseconds.pop("ours")
    baseline = min(milliseconds, key=milliseconds.__getitem__)
    return Row(f"{name}, batch {batch}", ours, milliseconds[baseline], baseline)


def _observations(augmentation: Augmentation, batch: int, device: torch.device) -> Tensor:
    if augmentation.observes == "state":
        return torch.randn(batch, STATE_SIZE, device=device)
    side = augmentation.render_size(IMAGE_SIZE)
    shape = (batch, STACKED_CHANNELS, side, side)
    return torch.randint(256, shape, dtype=torch.uint8, device=device)


def _kornia_counterpart(name: str) -> Callable[[Tensor], Tensor] | None:
    """Only those that take a whole stack: kornia's colour operations need three channels."""
    if importlib.util.find_spec("kornia") is None:
        return None
    import kornia.augmentation as K

    size = (IMAGE_SIZE, IMAGE_SIZE)
    return {
        "shift": K.RandomCrop(size, padding=4, padding_mode="replicate"),
        "crop": K.RandomCrop(size),
        "cutout": K.RandomErasing(scale=(0.014, 0.12), p=1.0),
        "flip": K.RandomHorizontalFlip(p=0.2),
    }.get(name)
