"""What an agent needs to know about its environment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EnvShape:
    observation: list[int]
    """Of a whole frame stack, before augmentation."""
    action_low: list[float]
    action_high: list[float]
    episode_steps: int | None
    """The length of a full episode, where it is known."""

    @property
    def action_dim(self) -> int:
        return len(self.action_low)
