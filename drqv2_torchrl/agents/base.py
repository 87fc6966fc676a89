"""What the training loop asks of an agent."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tensordict import TensorDictBase
from torch import Tensor

from drqv2_torchrl.agents.learner import Learner
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs.shape import EnvShape
from drqv2_torchrl.hardware.device import Compute
from drqv2_torchrl.hardware.memory import Neighbours
from drqv2_torchrl.stopwatch import Stopwatch
from drqv2_torchrl.storage.tensor_files import TensorFolder


@dataclass(frozen=True)
class AgentContext:
    """What an agent is built for and runs on."""

    config: Config
    shape: EnvShape
    compute: Compute
    scratch: Path | None = None
    """Where a replay that fits nowhere else may be mapped."""
    neighbours: Neighbours = field(default_factory=Neighbours)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    start_step: int = 0
    """Where a resumed run stands, which may be past a budget that has shrunk."""


class Agent(ABC):
    """Acts in all environments at once. It learns inside `act` or `observe`, as suits it."""

    policy: Policy
    learner: Learner
    first_update_step: int
    """How many steps a run needs to learn anything."""
    storage_note: str
    """Where its experience is kept, for the run's first lines."""

    @abstractmethod
    def act(self, observations: Tensor, step: int) -> Tensor:
        """Exploring actions for `[environments, ...]` observations, both on the host.

        `step` counts the steps that all environments together have taken so far.
        """

    @abstractmethod
    def observe(self, transitions: TensorDictBase, step: int) -> None:
        """Take in what the last actions led to, shaped `[environments, 1]`, or `[1]` for one."""

    @abstractmethod
    def abandon_episode(self, index: int) -> None:
        """That environment's episode will not go on."""

    @abstractmethod
    def save(self, replay_folder: TensorFolder) -> dict[str, Any]:
        """The whole state. Bulk that only grows goes to the folder, indexed under `"replay"`."""

    @abstractmethod
    def load(self, state: dict[str, Any], replay_folder: TensorFolder) -> None: ...
