"""What every source of frames is to the transforms above it: a TorchRL environment."""

import functools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs.images import rgb_squares
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import ACTION, BOTH, PIXELS, STATE, SUCCESS

# Evaluation would never end in an environment with no limit of its own.
_LIMIT_WHERE_UNKNOWN = 10_000
_LARGEST_ACTION = 1e30
_UNBATCHED = torch.Size()


@dataclass(frozen=True)
class EnvShape:
    observation: list[int]
    """Of a whole frame stack, before augmentation."""
    action_low: list[float]
    action_high: list[float]
    episode_steps: int | None
    """The length of a full episode, where it is known."""
    state: int | None = None
    """With `obs=both`, the length of the vector beside the images."""
    reads: str | None = None
    """Where the observations come from. Runs of format 1 do not say."""

    @property
    def action_dim(self) -> int:
        return len(self.action_low)

    @property
    def dtype(self) -> torch.dtype:
        """Of the observations: images are bytes."""
        return torch.uint8 if len(self.observation) > 1 else torch.float32

    def blank(self, count: int) -> Any:
        first = torch.zeros(count, *self.observation, dtype=self.dtype)
        return {PIXELS: first, STATE: torch.zeros(count, self.state)} if self.state else first


def observed(entries: TensorDictBase, key: str) -> Any:
    """What an agent with that key sees: one tensor, or a TensorDict of pixels and a state."""
    if key != BOTH:
        return entries.get(key)
    state = entries.get(STATE)
    parts = {PIXELS: entries.get(PIXELS), STATE: state}
    return TensorDict._new_unsafe(parts, batch_size=state.shape[:-1])


def success_in(entries: TensorDictBase, index: int = 0) -> bool | None:
    """Of that environment's episode, if it has said."""
    said = int(entries.get(SUCCESS).view(-1)[index]) if SUCCESS in entries else -1
    return None if said < 0 else bool(said)


def what_is_read(config: Config, images: Sequence[str], state: Sequence[str]) -> str:
    parts = {
        "images": images if config.sees_pixels else (),
        "state": state if config.sees_state else (),
    }
    return "; ".join(f"{kind}: {', '.join(names)}" for kind, names in parts.items() if names)


def with_shape(name: str, shape: Sequence[int]) -> str:
    return f"{name} {list(shape)}"


class Outcome(NamedTuple):
    reward: float
    terminated: bool
    truncated: bool
    diverged: bool = False
    """The physics blew up, so the episode cannot go on."""
    success: bool | None = None


class FrameSource(EnvBase):
    """One frame a step, with actions in [-1, 1]. It draws nothing unless asked.

    Unless `obs=pixels`, it observes one vector, `"observation"`. A diverged simulation truncates
    the episode and sets `"diverged"`. A seed takes effect at the next reset.
    """

    reads: str
    """What a run takes from the task, for people to read. So is `leaves_out`."""
    leaves_out: list[str]
    image_count = 1
    reports_success = False
    _next_seed: int | None = None

    @abstractmethod
    def start(self, seed: int | None) -> None:
        """Start an episode. With a seed, it depends on nothing else."""

    @abstractmethod
    def play(self, action: np.ndarray) -> Outcome:
        """Play one frame with an action within the task's own bounds."""

    @abstractmethod
    def state(self) -> np.ndarray:
        """The observation as one vector."""

    @abstractmethod
    def look(self, size: int) -> np.ndarray:
        """The agent's images, as uint8 `[size, size, 3 × images]`. Valid until the next call."""

    @abstractmethod
    def draw(self, size: int) -> np.ndarray:
        """The same for the one image of a video."""

    @abstractmethod
    def release(self) -> None:
        """Free the simulator."""

    def as_seen(self, image: np.ndarray, size: int) -> np.ndarray:
        """One step's images from a recording, as `look` would have given them."""
        return rgb_squares(image, size)

    def require_same_inputs(self, stored: EnvShape) -> None:
        if stored.reads not in (None, self.reads):
            raise UserError(
                f"the run learned from ({stored.reads}), but its environment now gives "
                f"({self.reads}).\nRestore that, or start a new run."
            )

    def describe(
        self, config: Config, low: np.ndarray, high: np.ndarray, limit: int | None
    ) -> None:
        """Set the specs, from the task's own bounds on actions and on an episode's frames.

        An episode must have started.
        """
        if not np.abs([low, high]).max() < _LARGEST_ACTION:
            raise UserError(f"env={config.env} has unbounded actions; give its action space limits")
        self.action_low, self.action_high = low, high
        limits = filter(None, (limit, config.episode_frames))
        self.episode_frames = min(limits, default=_LIMIT_WHERE_UNKNOWN)
        self._observes_state, self._episode = config.sees_state, _Episode()
        flag = Categorical(2, (1,), dtype=torch.bool)
        specs = {"diverged": flag}
        if self._observes_state:
            specs[STATE] = Unbounded(self.state().shape)
        if self.reports_success:
            specs[SUCCESS] = Bounded(-1, 1, (1,), dtype=torch.int8)
        self.observation_spec = Composite(specs)
        self.action_spec = Bounded(-1.0, 1.0, low.shape)
        self.reward_spec = Unbounded((1,), dtype=torch.float64)
        self.done_spec = Composite(
            {key: flag.clone() for key in ("done", "terminated", "truncated")}
        )
        self.is_closed = False

    def close(self, *, raise_if_closed: bool = True) -> None:
        if not self.is_closed:
            self.release()
        self.is_closed = True

    def _set_seed(self, seed: int | None) -> None:
        self._next_seed = seed

    def _reset(self, tensordict: TensorDictBase | None = None, **kwargs: Any) -> TensorDictBase:
        self.start(self._next_seed)
        self._next_seed, self._episode.frame = None, 0
        self._episode.note_success(-1)
        return unbatched(self._entries(terminated=False, truncated=False, diverged=False))

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        episode, action = self._episode, tensordict.get(ACTION).numpy(force=True)
        if (given := action.tobytes()) != episode.given_action:  # Most frames repeat the last.
            within = np.minimum(np.maximum(action, -1.0, dtype=np.float64), 1.0)
            episode.given_action = given
            episode.scaled_action = to_bounds(within, self.action_low, self.action_high)
        reward, terminated, truncated, diverged, success = self.play(episode.scaled_action.copy())
        episode.frame += 1
        if success is not None and success > episode.success:
            episode.note_success(int(success))
        truncated = truncated or diverged or episode.frame >= self.episode_frames
        entries = self._entries(terminated, truncated and not terminated, diverged)
        return unbatched(entries | {"reward": torch.from_numpy(np.array([reward], np.float64))})

    def _entries(self, terminated: bool, truncated: bool, diverged: bool) -> dict[str, Tensor]:
        flags = _flags(bool(terminated), bool(truncated), bool(diverged)).clone().unbind()
        entries = dict(zip(("done", "terminated", "truncated", "diverged"), flags, strict=True))
        if self._observes_state:
            entries[STATE] = torch.from_numpy(self.state().astype(np.float32))
        if self.reports_success:
            entries[SUCCESS] = self._episode.success_entry
        return entries


def to_bounds[Array: (np.ndarray, Tensor)](action: Array, low: Array, high: Array) -> Array:
    """From an agent's [-1, 1] to the task's own bounds."""
    return low + (high - low) / 2 * (action + 1)


@functools.cache
def _flags(terminated: bool, truncated: bool, diverged: bool) -> Tensor:
    rows = [[terminated or truncated], [terminated], [truncated], [diverged]]
    return torch.from_numpy(np.array(rows))


def unbatched(entries: dict[str, Tensor]) -> TensorDictBase:
    """Without the usual checks, which on every frame would cost more than the physics."""
    return TensorDict._new_unsafe(entries, batch_size=_UNBATCHED)


@dataclass
class _Episode:
    """Apart from the environment, whose attributes are slow to set."""

    frame: int = 0
    success: int = -1
    success_entry: Any = None
    given_action: bytes | None = None
    scaled_action: Any = None

    def note_success(self, said: int) -> None:
        self.success, self.success_entry = said, torch.tensor([said], dtype=torch.int8)
