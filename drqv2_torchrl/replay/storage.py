"""Renders stored once, and the n-step windows that point at them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torchrl.data import Storage

from drqv2_torchrl.keys import ACTION, PIXELS
from drqv2_torchrl.replay.ring import Ring, remove_unused_segments
from drqv2_torchrl.storage.tensor_files import TensorFolder

_NO_STEP = -1
_INDEX_FILE = "index.safetensors"


class Window(NamedTuple):
    """One sample, as the numbers of the rows that it is gathered from."""

    stack: Sequence[int]
    next_stack: Sequence[int]
    steps: Sequence[int]
    terminated: bool
    oldest_needed: int
    """No row before this is used by this window or by any later one."""


class WindowStorage(Storage):
    """A ring of renders, each beside the action and reward that led to it.

    Its items are the windows whose renders are all still there, oldest first. Each reads as a
    TensorDict of a frame stack, `"action"` and, under `"next"`, the stack n steps on, the
    discounted `"reward"` and the `"discount"` of that stack's value.

    Args:
        renders: the memory to use, shaped `[capacity, *one render's shape]`.
    """

    def __init__(
        self,
        renders: Tensor,
        action_dim: int,
        frame_stack: int = 3,
        nstep: int = 3,
        discount: float = 0.99,
        observation_key: str = PIXELS,
    ) -> None:
        super().__init__(max_size=len(renders))
        self.frame_stack, self.nstep, self.observation_key = frame_stack, nstep, observation_key
        self.device = renders.device

        def table(name: str, width: int, dtype: torch.dtype, device: Any = self.device) -> Ring:
            return Ring(name, torch.zeros(self.max_size, width, dtype=dtype, device=device))

        self._renders = Ring("renders", renders)
        self._steps = table("steps", action_dim + 1, torch.float32)
        self._windows = table("windows", 2 * frame_stack + nstep + 1, torch.int64)
        self._oldest_needed = table("oldest_needed", 1, torch.int64, "cpu")
        self._rings = (self._renders, self._steps, self._windows, self._oldest_needed)
        self._powers = (discount ** torch.arange(nstep + 1.0).double()).float().to(self.device)
        self._first_window = 0
        # A captured CUDA graph would freeze Python numbers, so sampling reads these instead.
        self._first_and_count = torch.zeros(2, dtype=torch.int64, device=self.device)

    @property
    def next_row(self) -> int:
        return self._renders.end

    @property
    def count(self) -> Tensor:
        """`len(self)`, on the storage's device."""
        return self._first_and_count[1]

    @property
    def nbytes(self) -> int:
        return sum(ring.data.nbytes for ring in self._rings)

    @property
    def render_channels(self) -> int:
        return self._renders.data.shape[1]

    def append(self, renders: np.ndarray, steps: np.ndarray, windows: Sequence[Window]) -> None:
        """Add rows (`steps` holds each one's action, then its reward) and finished windows."""
        self._renders.append(torch.from_numpy(renders))
        self._steps.append(torch.from_numpy(steps))
        if windows:
            table = np.array([self._as_row(window) for window in windows], np.int64)
            self._windows.append(torch.from_numpy(table[:, :-1]))
            self._oldest_needed.append(torch.from_numpy(table[:, -1:]))
        self._drop_overwritten_windows()

    def get(self, index: Any) -> TensorDict:
        index = torch.as_tensor(index, device=self.device)
        window = self._windows.gather(self._first_and_count[0] + index.reshape(-1))
        stack, next_stack, steps, terminated = window.split(
            [self.frame_stack, self.frame_stack, self.nstep, 1], dim=1
        )
        played = steps != _NO_STEP
        taken = self._steps.gather(steps)
        rewards = torch.where(played, taken[..., -1] * self._powers[:-1], 0.0)
        following = {
            self.observation_key: self._renders.gather(next_stack).flatten(1, 2),
            "reward": rewards.sum(1, keepdim=True),
            "discount": self._powers[played.sum(1, keepdim=True)] * (1 - terminated),
        }
        entries = {
            self.observation_key: self._renders.gather(stack).flatten(1, 2),
            ACTION: taken[:, 0, :-1],
            "next": TensorDict(following, [len(window)]),
        }
        batch = TensorDict(entries, [len(window)])
        return batch if index.ndim == 1 else batch.reshape(index.shape)

    def __getitem__(self, index: Any) -> TensorDict:
        if isinstance(index, slice | int):
            return self.get(np.array(range(len(self))[index]))
        return self.get(index)

    def __len__(self) -> int:
        return self._windows.end - self._first_window

    def contains(self, item: int) -> bool:
        return 0 <= item < len(self)

    def set(self, cursor: Any, data: Any, *, set_cursor: bool = True) -> None:
        raise TypeError("windows share their renders, so they are only written by an EpisodeWriter")

    def save_new_rows(self, folder: TensorFolder) -> dict[str, Any]:
        """Write what is new since the last call, and return the index of all that is needed."""
        return {ring.name: ring.save(folder) for ring in self._rings}

    def load_rows(self, folder: TensorFolder, index: dict[str, Any]) -> None:
        for ring in self._rings:
            ring.load(folder, index[ring.name])
        self._find_first_window()

    def dumps(self, path: Path) -> None:
        folder = TensorFolder(path)
        index = self.save_new_rows(folder)
        folder.save(_INDEX_FILE, index)
        remove_unused_segments(folder, [index])

    def loads(self, path: Path) -> None:
        folder = TensorFolder(path)
        self.load_rows(folder, folder.load(_INDEX_FILE))

    def state_dict(self) -> dict[str, Any]:
        return {
            ring.name: {"start": ring.start, "rows": ring.read(ring.start, ring.end).clone()}
            for ring in self._rings
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for ring in self._rings:
            ring.clear(at=state_dict[ring.name]["start"])
            ring.append(state_dict[ring.name]["rows"])
        self._find_first_window()

    def _empty(self) -> None:
        for ring in self._rings:
            ring.clear()
        self._find_first_window()

    def _as_row(self, window: Window) -> list[int]:
        padding = [_NO_STEP] * (self.nstep - len(window.steps))
        stack, next_stack, steps, terminated, oldest_needed = window
        return [*stack, *next_stack, *steps, *padding, terminated, oldest_needed]

    def _find_first_window(self) -> None:
        self._first_window = 0
        self._drop_overwritten_windows()

    def _drop_overwritten_windows(self) -> None:
        oldest_needed = self._oldest_needed.data.numpy()[:, 0]
        first, end = max(self._first_window, self._windows.start), self._windows.end
        while first < end and oldest_needed[first % self.max_size] < self._renders.start:
            first += 1
        self._first_window = first
        self._first_and_count.copy_(torch.tensor([first, end - first]), non_blocking=True)
