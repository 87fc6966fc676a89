"""How runs that train side by side divide a machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from drqv2_torchrl.config.schema import Config

# LP_NUM_THREADS is for Mesa's software renderer.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LP_NUM_THREADS")


@dataclass(frozen=True)
class Share:
    """By default, whatever the process was given."""

    gpu: int | None = None
    cpus: Sequence[int] = ()
    variables: dict[str, str] = field(default_factory=dict)

    def place(self, config: Config) -> Config:
        """A run renders on its `device`, so this moves both. A device the user named stays."""
        if self.gpu is None or config.device.lower() not in ("auto", "cuda"):
            return config
        return config.model_copy(update={"device": f"cuda:{self.gpu}"})


def share_out(slots: int, gpus: int, cores: Sequence[Sequence[int]]) -> list[Share]:
    """`cores` lists the logical CPUs of each physical core; a core is never split."""
    if slots == 1:
        return [Share()]
    shares = []
    for slot in range(slots):
        first, end = (len(cores) * edge // slots for edge in (slot, slot + 1))
        own = cores[first : max(end, first + 1)]
        threads = {name: os.environ.get(name, str(len(own))) for name in _THREAD_VARIABLES}
        cpus = [cpu for core in own for cpu in core]
        shares.append(Share(slot % gpus if gpus else None, cpus, threads))
    return shares
