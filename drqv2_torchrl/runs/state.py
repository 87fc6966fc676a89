"""What a checkpoint holds. Changing it changes the stored format."""

from typing import Any, TypedDict

from torch import Tensor

from drqv2_torchrl.runs.logs import LogMark


class Snapshot(TypedDict):
    """The policy at one step, to be evaluated."""

    step: int
    seconds: float
    weights: dict[str, Tensor]


class StoredPolicy(TypedDict):
    shape: dict[str, Any]
    frame: int
    weights: dict[str, Tensor]


class RunState(TypedDict):
    step: int
    policy: StoredPolicy
    agent: dict[str, Any]
    """Holds `"learner"`, and under `"replay"` the index of the segment files that it needs."""
    episodes: dict[str, Any]
    generators: dict[str, Any]
    evaluated_step: int | None
    """The last step whose evaluation was asked for."""
    unscored: list[Snapshot]
    logs: LogMark
    seconds: dict[str, float]
