"""What a checkpoint holds. Changing it changes the stored format."""

from typing import Any, TypedDict

from torch import Tensor


class Snapshot(TypedDict):
    """The policy at one step, to be evaluated."""

    step: int
    seconds: float
    weights: dict[str, Tensor]


class StoredPolicy(TypedDict):
    shape: dict[str, Any]
    frame: int
    weights: dict[str, Tensor]


class Best(TypedDict):
    """The highest evaluation so far."""

    score: float
    policy: StoredPolicy | None
    """None only where a run of format 1 had lost it."""


class RunState(TypedDict):
    step: int
    policy: StoredPolicy
    best: Best | None
    agent: dict[str, Any]
    """Holds `"learner"`, and under `"replay"` the index of the segment files that it needs."""
    episodes: dict[str, Any]
    generators: dict[str, Any]
    evaluated_step: int | None
    """The last step whose evaluation was asked for."""
    unscored: list[Snapshot]
    tables: dict[str, Tensor]
    """The bytes of each CSV log, by its name without the suffix."""
    seconds: dict[str, float]
