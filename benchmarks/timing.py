"""Timing two ways of doing one job, side by side."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

Job = Callable[[], object]


class Row(NamedTuple):
    case: str
    ours_ms: float
    baseline_ms: float | None = None
    baseline: str = "plain"
    floor_ms: float | None = None
    """What the job's arithmetic would take at the machine's rate for large matrix products."""


def time_in_turns(
    jobs: Mapping[str, Job],
    device: torch.device,
    rounds: int = 7,
    calls: int = 1,
    warmup: int = 1,
) -> dict[str, float]:
    """Median milliseconds a call. Taking turns lets a busy machine slow all jobs alike."""

    def seconds(job: Job, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            job()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - start) / count

    for job in jobs.values():
        seconds(job, warmup)
    turns = [{label: seconds(job, calls) for label, job in jobs.items()} for _ in range(rounds)]
    return {label: 1000 * statistics.median(turn[label] for turn in turns) for label in jobs}


def compare(case: str, ours: Job, plain: Job, device: torch.device, **options: int) -> Row:
    milliseconds = time_in_turns({"ours": ours, "plain": plain}, device, **options)
    return Row(case, milliseconds["ours"], milliseconds["plain"])
