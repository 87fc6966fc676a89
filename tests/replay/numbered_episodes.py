"""Episodes whose every frame has a number, and a naive list of the windows they should give."""

from typing import NamedTuple

import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from tensordict import TensorDict

from drqv2_torchrl.replay import WindowStorage, make_replay_buffer

GAMMA = 0.9
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)

_endings = st.sampled_from([None] * 9 + ["truncated", "terminated", "diverged"])


@st.composite
def scripts(draw):
    """For each environment and time, how that step ends its episode, if it does."""
    envs, length = draw(st.integers(1, 3)), draw(st.integers(1, 30))
    return [draw(st.lists(_endings, min_size=length, max_size=length)) for _ in range(envs)]


class Expected(NamedTuple):
    stack: list[int]
    action: int
    next_stack: list[int]
    reward: float
    discount: float
    stacks: list[list[int]]
    actions: list[int]


class Played:
    """A script's transitions, as a collector gives them, and the oracle's windows by action.

    Frames are numbered in the order they are first stored. A step's action is the number of the
    frame it leads to, and its reward follows from that.
    """

    def __init__(self, script, nstep, frame_stack=3):
        self.nstep, self.frame_stack = nstep, frame_stack
        self.frames, self.windows = 0, {}
        episodes, steps = [[] for _ in script], [[] for _ in script]
        for endings in zip(*script, strict=True):
            for frames, taken, ending in zip(episodes, steps, endings, strict=True):
                taken.append(self._step(frames, ending))
                if ending:
                    self._add_windows(frames, ending)
                    frames.clear()
        for frames in episodes:
            self._add_windows(frames, None)

        def column(name):
            return torch.tensor([[step[name] for step in taken] for taken in steps])

        action = column("action").float()[..., None]
        flags = {name: column(name)[..., None] for name in ("done", "terminated", "diverged")}
        following = {"pixels": images(column("next")), "reward": reward_of(action), **flags}
        entries = {"pixels": images(column("now")), "action": torch.cat([action, -action], -1)}
        self.transitions = TensorDict(entries | {"next": following}, action.shape[:2])

    def make_buffer(self, capacity, nstep=None, sampler=lambda storage: None, **options):
        """With a smaller `nstep`, the oracle's windows are its sequences."""
        renders = torch.zeros(capacity, 3, 1, 2, dtype=torch.uint8)
        sizes = self.frame_stack, nstep or self.nstep
        storage = WindowStorage(renders, 2, *sizes, GAMMA, horizon=self.nstep)
        return make_replay_buffer(storage, sampler(storage), **options)

    def check(self, batch):
        """Assert that every window in `batch` is the oracle's, and return their actions."""
        actions = batch["action"][:, 0].long().tolist()
        if actions:
            stack, action, next_stack, reward, discount, *_ = zip(
                *(self.windows[action] for action in actions), strict=True
            )
            assert torch.equal(batch["pixels"], images(torch.tensor(stack)))
            assert torch.equal(batch["next", "pixels"], images(torch.tensor(next_stack)))
            assert batch["action"].tolist() == [[each, -each] for each in action]
            assert batch["next", "reward"][:, 0].tolist() == pytest.approx(reward)
            assert batch["next", "discount"][:, 0].tolist() == pytest.approx(discount)
        return actions

    def _step(self, frames, ending):
        flags = {"done": ending is not None}
        flags |= {name: ending == name for name in ("terminated", "diverged")}
        if ending == "diverged":  # nothing of this step may be stored
            nonsense = [9999] * self.frame_stack
            return {"now": nonsense, "action": 9999, "next": nonsense, **flags}
        for _ in range(1 if frames else 2):
            frames.append(self.frames)
            self.frames += 1
        now, after = (self._stack(frames, len(frames) - back) for back in (2, 1))
        return {"now": now, "action": frames[-1], "next": after, **flags}

    def _stack(self, frames, time):
        return [frames[max(time - back, 0)] for back in reversed(range(self.frame_stack))]

    def _add_windows(self, frames, ending):
        length = len(frames) - 1
        for start in range(length):
            end = min(start + self.nstep, length)
            is_whole_episode = start == 0 and ending == "truncated"
            if end - start == self.nstep or ending == "terminated" or is_whole_episode:
                self.windows[frames[start + 1]] = Expected(
                    self._stack(frames, start),
                    frames[start + 1],
                    self._stack(frames, end),
                    sum(GAMMA**i * reward_of(x) for i, x in enumerate(frames[start + 1 : end + 1])),
                    0.0 if end == length and ending == "terminated" else GAMMA ** (end - start),
                    [self._stack(frames, time) for time in range(start, end + 1)],
                    frames[start + 1 : end + 1],
                )


def everything(buffer):
    return buffer.storage.get(torch.arange(len(buffer)))


def reward_of(action):
    return action * action + 1


def images(numbers):
    """From `[..., stack]` numbers to `[..., 3 * stack, 1, 2]` images with unlike channels."""
    values = (3 * numbers[..., None] + torch.arange(3)).flatten(-2)
    return torch.stack([values // 256, values % 256], dim=-1).unsqueeze(-2).to(torch.uint8)
