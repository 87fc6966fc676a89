"""Each augmentation beside a per-sample NumPy loop: python -m benchmarks.augmentations

Both augment one batch of observations. Ours includes its random draw; the NumPy loop is handed
one. Where kornia is installed and has a counterpart, the faster of the two is the baseline.
"""

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from benchmarks import plain_augmentations
from drqv2_torchrl.augmentations import AUGMENTATIONS, Augmentation
from drqv2_torchrl.hardware.device import keep_freed_memory

IMAGE_SIZE = 84
STACKED_CHANNELS = 9
STATE_SIZE = 24

Job = Callable[[], object]


def measure(
    device: torch.device | str, batches: Sequence[int] = (32, 512), rounds: int = 9
) -> list[dict[str, Any]]:
    """A row of median milliseconds for each augmentation and batch size."""
    device = torch.device(device)
    keep_freed_memory()  # as in training; without it both sides mostly time page faults
    torch.manual_seed(0)
    return [_compare(name, batch, device, rounds) for name in AUGMENTATIONS for batch in batches]


def _compare(name: str, batch: int, device: torch.device, rounds: int) -> dict[str, Any]:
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
    milliseconds = _time_in_turns(jobs, device, rounds)
    ours = milliseconds.pop("ours")
    baseline = min(milliseconds, key=milliseconds.__getitem__)
    return {
        "name": name,
        "batch": batch,
        "ours_ms": ours,
        "baseline_ms": milliseconds[baseline],
        "baseline": baseline,
    }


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


def _time_in_turns(jobs: dict[str, Job], device: torch.device, rounds: int) -> dict[str, float]:
    """Taking turns lets a busy machine slow all alike. A first round warms up."""
    seconds: dict[str, list[float]] = {label: [] for label in jobs}
    for _ in range(rounds + 1):
        for label, job in jobs.items():
            start = time.perf_counter()
            job()
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            seconds[label].append(time.perf_counter() - start)
    return {label: 1000 * statistics.median(times[1:]) for label, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 512])
    arguments = parser.parse_args()
    print("| Augmentation | Batch | Ours, ms | Baseline, ms | Baseline | Speed-up |")
    print("| --- | --: | --: | --: | --- | --: |")
    for row in measure(arguments.device, arguments.batches):
        print(
            f"| `{row['name']}` | {row['batch']} | {row['ours_ms']:.3f} | {row['baseline_ms']:.3f} "
            f"| {row['baseline']} | {row['baseline_ms'] / row['ours_ms']:.1f}× |"
        )


if __name__ == "__main__":
    main()
