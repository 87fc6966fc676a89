"""Renders stored once, and the windows that point at them: n-step transitions or sequences."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from tensordict import NestedKey, TensorDict
from torch import Tensor
from torchrl.data import Storage

from drqv2_torchrl.keys import ACTION, PIXELS
from drqv2_torchrl.replay.ring import Ring, remove_unused_segments, write_rows
from drqv2_torchrl.system.tensor_files import TensorFolder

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
        renders: the memory to use, shaped `[capacity, *one render's shape]`. For several
            observations, such memory under each one's key.
        frame_stack: for all observations, or under each one's key.
        horizon: the steps in a window, if sequences are to be longer than `nstep`.
        fields: further entries of each step to keep, each with an example of one value.
        prefix: of its files' names, where two storages are saved to one folder.
    """

    def __init__(
        self,
        renders: Tensor | Mapping[NestedKey, Tensor],
        action_dim: int,
        frame_stack: int | Mapping[NestedKey, int] = 3,
        nstep: int = 3,
        discount: float = 0.99,
        observation_key: str = PIXELS,
        *,
        horizon: int | None = None,
        fields: Mapping[NestedKey, Tensor] | None = None,
        prefix: str = "",
    ) -> None:
        memory = {observation_key: renders} if isinstance(renders, Tensor) else dict(renders)
        first, *others = memory.values()
        if any((len(other), other.device) != (len(first), first.device) for other in others):
            raise ValueError("all observations need the same capacity and device")
        super().__init__(max_size=len(first))
        self.device, self.nstep, self.horizon = first.device, nstep, horizon or nstep
        if self.horizon < nstep:
            raise ValueError(f"horizon={horizon} is shorter than nstep={nstep}")
        self.stacks = {
            key: frame_stack if isinstance(frame_stack, int) else frame_stack[key] for key in memory
        }
        self.frame_stack = max(self.stacks.values())

        def table(name: str, shape: Any, dtype: torch.dtype, device: Any = self.device) -> Ring:
            rows = torch.zeros(self.max_size, *shape, dtype=dtype, device=device)
            return Ring(prefix + name, rows)

        self.observations = {
            key: Ring(f"{prefix}renders{number or ''}", data)
            for number, (key, data) in enumerate(memory.items())
        }
        self.fields = {
            key: table(f"field{number}", example.shape, example.dtype)
            for number, (key, example) in enumerate((fields or {}).items())
        }
        self._steps = table("steps", [action_dim + 1], torch.float32)
        self._windows = table("windows", [2 * self.frame_stack + self.horizon + 1], torch.int64)
        self._oldest_needed = table("oldest_needed", [1], torch.int64, "cpu")
        self._row_rings = (*self.observations.values(), self._steps, *self.fields.values())
        self._rings = (*self._row_rings, self._windows, self._oldest_needed)
        self._powers = (discount ** torch.arange(nstep + 1.0).double()).float().to(self.device)
        self._first_window = 0
        # A captured CUDA graph would freeze Python numbers, so sampling reads these instead.
        self._first_and_count = torch.zeros(2, dtype=torch.int64, device=self.device)
        self.first, self.count = self._first_and_count.unbind()

    @property
    def next_row(self) -> int:
        return self._steps.end

    @property
    def held(self) -> range:
        """Windows are numbered from the first ever written. On the device: `first` and `count`."""
        return range(self._first_window, self._windows.end)

    @property
    def rewards(self) -> Tensor:
        """Of all rows, oldest first. That of an episode's first render is zero."""
        return self._steps.read(self._steps.start, self._steps.end)[:, -1]

    @property
    def nbytes(self) -> int:
        return sum(ring.data.nbytes for ring in self._rings)

    def lasting_index(self, numbers: Tensor) -> Tensor:
        """Positions shift as old windows go, so indices past the capacity stand for numbers."""
        return numbers + self.max_size

    def numbers(self, index: Tensor) -> Tensor:
        return torch.where(index < self.max_size, self.first + index, index - self.max_size)

    def check_columns(self, columns: Sequence[np.ndarray]) -> None:
        """Of `[environments, time, ...]` entries, which would be broadcast or rounded if wrong."""
        names = (*self.observations, "action and reward", *self.fields)
        for name, ring, column in zip(names, self._row_rings, columns, strict=True):
            if (shape := column.shape[2:]) != (expected := ring.data.shape[1:]):
                raise ValueError(f"the replay keeps {name} as {list(expected)}, not {list(shape)}")
            if column.dtype.kind == "f" and not ring.data.is_floating_point():
                raise ValueError(f"the replay keeps {name} as {ring.data.dtype}, not as floats")

    def append(self, columns: Sequence[np.ndarray], windows: Sequence[Window]) -> None:
        """Add finished windows, and rows of each observation, action and reward, and field."""
        for ring, rows in zip(self._row_rings, columns, strict=True):
            ring.append(rows)
        if windows:
            table = np.array([self._as_row(window) for window in windows], np.int64)
            self._windows.append(table[:, :-1])
            self._oldest_needed.append(table[:, -1:])
        self._drop_overwritten_windows()

    def get(self, index: Any) -> TensorDict:
        index = torch.as_tensor(index, device=self.device)
        stack, next_stack, steps, terminated = self._read_windows(index)
        if self.horizon > self.nstep:
            terminated = terminated * (steps[:, self.nstep, None] == _NO_STEP)
            steps = steps[:, : self.nstep]
            length = (steps != _NO_STEP).sum(1, keepdim=True)
            next_stack = self._stacks_over_time(stack, steps, length)[:, 0]
        played, taken = steps != _NO_STEP, self._steps.gather(steps)
        rewards = torch.where(played, taken[..., -1] * self._powers[:-1], 0.0)
        following = {
            **self._stacks_at(next_stack),
            "reward": rewards.sum(1, keepdim=True),
            "discount": self._powers[played.sum(1, keepdim=True)] * (1 - terminated),
        }
        entries = {
            **self._stacks_at(stack),
            ACTION: taken[:, 0, :-1],
            "next": TensorDict(following, [len(stack)]),
            **{key: ring.gather(steps[:, 0]) for key, ring in self.fields.items()},
        }
        return _shaped_like(index, entries)

    def sequences(self, index: Any) -> TensorDict:
        """Each window's `horizon` + 1 stacks, and its steps' entries with a time axis.

        Those are `"action"`, `"reward"`, `"terminated"` and the fields. Past an episode's end
        `"played"` is false, they are zero, and the last stack repeats.
        """
        index = torch.as_tensor(index, device=self.device)
        stack, _, steps, terminated = self._read_windows(index)
        played = steps != _NO_STEP
        length = played.sum(1, keepdim=True)
        times = torch.arange(self.horizon + 1, device=self.device)

        def of_steps(ring: Ring) -> Tensor:
            values = ring.gather(steps)
            return values.masked_fill(~played.view(*played.shape, *[1] * (values.ndim - 2)), 0)

        taken = of_steps(self._steps)
        entries = {
            **self._stacks_at(self._stacks_over_time(stack, steps, times.minimum(length))),
            ACTION: taken[..., :-1],
            "reward": taken[..., -1:],
            "terminated": ((times[1:] == length) & (terminated == 1))[..., None],
            "played": played[..., None],
            **{key: of_steps(ring) for key, ring in self.fields.items()},
        }
        return _shaped_like(index, entries)

    def __getitem__(self, index: Any) -> TensorDict:
        return self.get(_positions(index, len(self)))

    def __len__(self) -> int:
        return len(self.held)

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

    def _read_windows(self, index: Tensor) -> tuple[Tensor, ...]:
        windows = self._windows.gather(self.numbers(index.reshape(-1)))
        return windows.split([self.frame_stack, self.frame_stack, self.horizon, 1], dim=1)

    def _stacks_over_time(self, stack: Tensor, steps: Tensor, times: Tensor) -> Tensor:
        """The rows of each window's stack after each of its `times`, as `[B, times, frames]`."""
        positions = times[..., None] + torch.arange(self.frame_stack, device=self.device)
        return torch.cat([stack, steps], dim=1).gather(1, positions.flatten(1)).view_as(positions)

    def _stacks_at(self, rows: Tensor) -> dict[NestedKey, Tensor]:
        return {
            key: ring.gather(rows[..., -self.stacks[key] :]).flatten(rows.ndim - 1, rows.ndim)
            for key, ring in self.observations.items()
        }

    def _as_row(self, window: Window) -> list[int]:
        padding = [_NO_STEP] * (self.horizon - len(window.steps))
        stack, next_stack, steps, terminated, oldest_needed = window
        return [*stack, *next_stack, *steps, *padding, terminated, oldest_needed]

    def _find_first_window(self) -> None:
        self._first_window = 0
        self._drop_overwritten_windows()

    def _drop_overwritten_windows(self) -> None:
        oldest_needed = self._oldest_needed.data.numpy()[:, 0]
        first, end = max(self._first_window, self._windows.start), self._windows.end
        while first < end and oldest_needed[first % self.max_size] < self._steps.start:
            first += 1
        self._first_window = first
        write_rows(self._first_and_count, 0, np.array([first, end - first]))


class Sequences(Storage):
    """A `WindowStorage` whose items read as its `sequences`. Write and save through that one."""

    def __init__(self, windows: WindowStorage) -> None:
        super().__init__(windows.max_size)
        self._windows, self.device, self.count = windows, windows.device, windows.count

    def get(self, index: Any) -> TensorDict:
        return self._windows.sequences(_positions(index, len(self)))

    def __len__(self) -> int:
        return len(self._windows)

    def contains(self, item: int) -> bool:
        return self._windows.contains(item)

    def set(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("sequences are only a view; use the buffer that they were made from")

    state_dict = load_state_dict = dumps = loads = _empty = set


def _positions(index: Any, length: int) -> Any:
    return np.array(range(length)[index], np.int64) if isinstance(index, slice | int) else index


def _shaped_like(index: Tensor, entries: dict[NestedKey, Any]) -> TensorDict:
    batch = TensorDict(entries, [index.numel()])
    return batch if index.ndim == 1 else batch.reshape(index.shape)
