"""Samplers that a CUDA graph can capture: all that they read lives on the storage's device."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchrl.data import RandomSampler

from drqv2_torchrl.replay.storage import WindowStorage
from drqv2_torchrl.system.tensor_files import TensorFolder

_BRANCHES = 128  # Three levels then cover two million windows.
_MOST_LEVELS = 5  # Always drawn for, so that samples do not depend on the capacity.
_LEAST_PRIORITY = 1e-12
_FILE = "priorities.safetensors"


class UniformWindowSampler(RandomSampler):
    """Draws windows with replacement."""

    def sample(self, storage: WindowStorage, batch_size: int) -> tuple[Tensor, dict]:
        if not len(storage):
            raise RuntimeError("the replay holds no complete window yet")
        return self._draw(storage, batch_size), {}

    def _draw(self, storage: WindowStorage, batch_size: int) -> Tensor:
        draws = torch.randint(2**62, (batch_size,), generator=self._rng, device=storage.device)
        return draws % storage.count


class PriorityWindowSampler(UniformWindowSampler):
    """Draws in proportion to priority, from a sum tree. It computes no importance weights.

    A new window gets the largest priority ever written, and at least 1. A sample's `"index"` stays
    valid as the storage fills, so its priority may be written at any later time.
    """

    def __init__(self, storage: WindowStorage) -> None:
        super().__init__()
        self._storage = storage
        # One leaf more takes the priorities of windows that have since been overwritten.
        self._levels, nodes = [], storage.max_size + 1
        while nodes > 1:
            nodes = -(-nodes // _BRANCHES)
            self._levels.append(torch.zeros(nodes, _BRANCHES, device=storage.device))
        self._leaves = self._levels[0].view(-1)
        self.largest = torch.ones((), device=storage.device)
        self._known = range(0)

    def update_priority(self, index: Any, priority: Any, *, storage: Any = None) -> None:
        """Where a window occurs twice, its larger priority counts."""
        own = self._storage
        numbers = own.numbers(torch.as_tensor(index, device=own.device).reshape(-1))
        priority = torch.as_tensor(priority).detach().to(self._leaves).reshape(-1)
        if len(priority) not in (1, len(numbers)):
            raise ValueError(f"{len(priority)} priorities were given for {len(numbers)} windows")
        priority = priority.clamp(min=_LEAST_PRIORITY).expand(len(numbers))
        slots = torch.where(numbers >= own.first, numbers % own.max_size, own.max_size)
        self._leaves.scatter_reduce_(0, slots, priority, "amax", include_self=False)
        self._leaves[own.max_size].zero_()
        self.largest.copy_(torch.maximum(self.largest, priority.amax()))
        self._sum_above(slots)

    def extend(self, index: Any) -> None:
        """Follow the storage, which has gained windows and may have lost some."""
        held, known = self._storage.held, self._known
        self._write(range(known.start, min(held.start, known.stop)), self.largest.new_zeros(()))
        self._write(range(max(held.start, known.stop), held.stop), self.largest)
        self._known = held

    add = extend

    def state_dict(self) -> dict[str, Any]:
        priorities = self._leaves[self._slots(self._known)]
        return {"priorities": priorities, "largest": self.largest.clone()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """After the storage's own. A smaller one has kept only the newest windows."""
        self._empty()
        self._known, saved = self._storage.held, state_dict["priorities"]
        self.largest.copy_(state_dict["largest"])
        self._write(self._known, saved[len(saved) - len(self._known) :].to(self._leaves))

    def dumps(self, path: Path) -> None:
        TensorFolder(path).save(_FILE, self.state_dict())

    def loads(self, path: Path) -> None:
        self.load_state_dict(TensorFolder(path).load(_FILE))

    def _empty(self) -> None:
        for level in self._levels:
            level.zero_()
        self.largest.fill_(1)
        self._known = range(0)

    def _draw(self, storage: WindowStorage, batch_size: int) -> Tensor:
        own, node = self._storage, torch.zeros(batch_size, dtype=torch.int64, device=storage.device)
        shares = torch.rand(_MOST_LEVELS, batch_size, 1, generator=self._rng, device=own.device)
        for level, share in reversed(list(zip(self._levels, shares, strict=False))):
            children = level[node]
            # Empty children are masked, so that no rounding of the sums can choose one.
            sums = children.cumsum(1).where(children > 0, -1.0)
            child = (sums >= share * sums.amax(1, keepdim=True)).int().argmax(1)
            node = node * _BRANCHES + child
        return own.lasting_index(own.first + (node - own.first) % own.max_size)

    def _slots(self, numbers: range) -> Tensor:
        own = self._storage
        return torch.arange(numbers.start, numbers.stop, device=own.device) % own.max_size

    def _write(self, numbers: range, priorities: Tensor) -> None:
        if numbers:
            slots = self._slots(numbers)
            self._leaves[slots] = priorities
            # One leaf of each node is enough to find it, on either side of the ring's end.
            ends = self._leaves.new_zeros(1, dtype=torch.int64) + (self._storage.max_size - 1)
            self._sum_above(torch.cat([slots[::_BRANCHES], slots[-1:], ends, ends * 0]))

    def _sum_above(self, nodes: Tensor) -> None:
        """Sums are taken afresh, so rounding errors never build up."""
        for below, above in zip(self._levels, self._levels[1:], strict=False):
            nodes = nodes // _BRANCHES
            above.view(-1)[nodes] = below[nodes].sum(1)


class FadingWindowSampler(PriorityWindowSampler):
    """Draws in proportion to priority × max(`floor`, `fading` ^ the windows written since).

    That weight is `floor` × priority, which the tree holds, plus an excess that only the newest
    windows have. So the work grows only until the storage holds those, and no weight is rewritten.
    """

    def __init__(self, storage: WindowStorage, fading: float, floor: float) -> None:
        super().__init__(storage)
        newest = math.ceil(math.log(floor, fading)) if fading < 1 else 0
        ages = torch.arange(min(newest, storage.max_size))
        self._floor, self._ages = floor, ages.to(storage.device)
        self._excess = (fading ** ages.double() - floor).to(storage.device)

    def _draw(self, storage: WindowStorage, batch_size: int) -> Tensor:
        by_priority, own = super()._draw(storage, batch_size), self._storage
        if not len(self._ages):
            return by_priority
        newest = own.first + own.count - 1
        sums = (self._leaves[(newest - self._ages) % own.max_size] * self._excess).cumsum(0)
        total = sums[-1] + self._floor * self._levels[-1].sum()
        draws = total * torch.rand(batch_size, generator=self._rng, device=own.device).double()
        ages = torch.searchsorted(sums, draws, right=True).minimum(own.count - 1)
        return own.lasting_index(newest - ages).where(draws < sums[-1], by_priority)
