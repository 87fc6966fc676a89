"""The processor cores that this process may use."""

import os
from collections import defaultdict
from pathlib import Path


def usable_cpus() -> list[int]:
    """Logical ones, so a core with hyperthreads has several."""
    has_affinity = hasattr(os, "sched_getaffinity")
    return sorted(os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(usable_cpus())


def physical_cores(topology: Path = Path("/sys/devices/system/cpu")) -> list[list[int]]:
    """The usable CPUs, with the hyperthreads of a core together."""
    cores = defaultdict(list)
    for cpu in usable_cpus():
        siblings = topology / f"cpu{cpu}/topology/thread_siblings_list"
        cores[siblings.read_text() if siblings.exists() else cpu].append(cpu)
    return list(cores.values())
