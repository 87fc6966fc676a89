"""How runs that train side by side divide a machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.hardware.device_names import parse_device
from drqv2_torchrl.hardware.gl_probe import EGL_DEVICE
from drqv2_torchrl.hardware.memory import Neighbours

# LP_NUM_THREADS is for Mesa's software renderer.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LP_NUM_THREADS")


@dataclass(frozen=True)
class Share:
    """By default, whatever the process was given."""

    gpu: int | None = None
    cpus: Sequence[int] = ()
    variables: dict[str, str] = field(default_factory=dict)
    slots: int = 1
    slots_on_gpu: int = 1
    has_own_card: bool = False
    """The sweep or Slurm chose it, so a card for rendering that the shell names is not it."""

    def place(self, config: Config) -> Config:
        """A run renders on its `device`, so this moves both. A device the user named stays."""
        if self.gpu is None or not _leaves_the_card_open(config):
            return config
        return config.model_copy(update={"device": f"cuda:{self.gpu}"})

    def neighbours(self, config: Config) -> Neighbours:
        on_card = self.slots_on_gpu if _leaves_the_card_open(config) else self.slots
        return Neighbours(runs_on_card=on_card, runs_on_machine=self.slots)

    def environment(self) -> dict[str, str]:
        variables = os.environ | self.variables
        if self.has_own_card:
            variables.pop(EGL_DEVICE, None)
        return variables


def _leaves_the_card_open(config: Config) -> bool:
    kind, card = parse_device(config.device)
    return kind != "cpu" and card is None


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
        gpu = slot % gpus if gpus else None
        on_gpu = len(range(slot % gpus, slots, gpus)) if gpus else slots
        shares.append(Share(gpu, cpus, threads, slots, on_gpu, has_own_card=gpus > 0))
    return shares
