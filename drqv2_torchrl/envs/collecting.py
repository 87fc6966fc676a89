"""Collecting from the training environments, which can be put back into the middle of an episode.

Each episode has a seed of its own, so that seed and the actions since are its whole state. That
holds for any deterministic simulator, with no need to reach into it.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.collectors import Collector
from torchrl.envs import EnvBase, ParallelEnv, TransformedEnv

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs import make_transforms, open_source
from drqv2_torchrl.envs.source import FrameSource, observed, success_in, unbatched
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import ACTION
from drqv2_torchrl.system.processes import Workers, exit_with_parent
from drqv2_torchrl.system.seeding import Stream, derive_seed

_SHUTDOWN_SECONDS = 3


@dataclass
class Position:
    """How far one environment has come."""

    episode: int = 0
    actions: list[np.ndarray] = field(default_factory=list)


class TrainingEnv(TransformedEnv):
    """Environment number `index` of a run. Its first reset leads to `start`."""

    def __init__(
        self, config: Config, source: FrameSource, render_size: int, index: int, start: Position
    ) -> None:
        super().__init__(source, make_transforms(config, source, render_size))
        self._seed_of = functools.partial(derive_seed, config.seed, Stream.TRAIN_EPISODE, index)
        self._stacked_frames = config.stacked_frames
        self._position = Position(start.episode, list(start.actions))
        self._has_stepped = False

    def step_and_maybe_reset(self, tensordict: TensorDictBase) -> tuple[TensorDictBase, ...]:
        transitions, current = self.step_until_done(tensordict)
        return transitions, self.reset() if current is None else current

    def step_until_done(self, tensordict: TensorDictBase) -> tuple[TensorDictBase, Any]:
        """The general step checks specs and nested keys, at the cost of a render."""
        following = self._step(tensordict)
        tensordict.set("next", following)
        if following.get("done"):
            return tensordict, None
        entries = {key: entry for key, entry in following.items() if key != "reward"}
        return tensordict, unbatched(entries)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        self.__dict__["_has_stepped"] = True  # An environment's attributes are slow to set.
        # No transform here touches the action, and TransformedEnv's general path costs 0.1 ms.
        return self._transform._step(tensordict, self.base_env._step(tensordict))

    def _reset(self, tensordict: TensorDictBase | None = None, **kwargs: Any) -> TensorDictBase:
        # TorchRL may reset more than once before the first step.
        if self._has_stepped:
            self._position = Position(self._position.episode + 1)
        self.set_seed(self._seed_of(self._position.episode))
        current = super()._reset(tensordict, **kwargs)
        actions = self._position.actions
        for action in actions[: -self._stacked_frames]:  # Their renders would leave the stack.
            current.set(ACTION, torch.from_numpy(action))
            self.transform[0]._step(current, self.base_env._step(current))
        for action in actions[-self._stacked_frames :]:
            current = self.step_mdp(self.step(current.set(ACTION, torch.from_numpy(action))))
        self._has_stepped = False
        return current


class WatchedParallelEnv(ParallelEnv):
    """TorchRL's parallel environments, where a dead or stuck worker is an error, not a hang."""

    def step_and_maybe_reset(self, tensordict: TensorDictBase) -> Any:
        try:
            return super().step_and_maybe_reset(tensordict)
        except (RuntimeError, OSError, EOFError) as error:
            raise UserError(
                "an environment worker died, or gave no answer within "
                f"train.worker_timeout_seconds ({str(error).partition('.')[0]})"
            ) from error

    def _shutdown_workers(self) -> None:
        # TorchRL ends with SIGTERM, which these workers ignore. `Workers.kill` gets what is left.
        with suppress(ValueError, RuntimeError, OSError):
            super()._shutdown_workers()


class StepCollector(Collector):
    """TorchRL's synchronous collector, one step at a time, with actions that its caller chooses.

    The caller can then launch an update between choosing the actions and playing them. A single
    environment is reset only when it is next observed, so it is free for evaluation until then.
    """

    _carrier: Any

    def __init__(self, env: EnvBase, observation_key: str) -> None:
        self._given, self._key = _GivenActions(), observation_key
        self._play = env.step_and_maybe_reset if env.batch_size else env.step_until_done
        super().__init__(
            env,
            self._given,
            frames_per_batch=env.batch_size.numel(),
            trust_policy=True,
            use_buffers=False,
            track_traj_ids=False,
            return_same_td=True,
            no_cuda_sync=True,
            auto_register_policy_transforms=False,
        )
        self._steps, self._exclude_private_keys = iter(self), False

    @property
    def is_between_episodes(self) -> bool:
        return self._carrier is None

    def observe(self) -> Any:
        """`[environments, ...]`, also for one."""
        if self._carrier is None:
            self._carrier = self.env.reset()
        return _of_each_environment(self._carrier, self._key)

    def step(self, actions: torch.Tensor) -> TensorDictBase:
        self._given.actions = actions
        return next(self._steps)

    def rollout(self) -> TensorDictBase:
        """One step needs no stacking, which with the general case would cost as much as physics."""
        transitions, self._carrier = self._play(self._given(self._carrier))
        return transitions


class _GivenActions:
    actions: torch.Tensor

    def __init__(self) -> None:
        # With its keys declared, the collector does not call the policy to discover them.
        self.in_keys, self.out_keys = ["done"], [ACTION]

    def __call__(self, current: TensorDictBase) -> TensorDictBase:
        return current.set(ACTION, self.actions if current.ndim else self.actions[0])


def _of_each_environment(entries: TensorDictBase, key: str) -> Any:
    seen = observed(entries, key)
    return seen if entries.ndim else seen[None]


def make_parallel_envs(
    config: Config, render_size: int, starts: Sequence[Position], workers: Workers
) -> EnvBase:
    """Each in a process that `workers` will end."""
    factories = [
        functools.partial(_make_in_worker, config, render_size, index, start)
        for index, start in enumerate(starts)
    ]
    with workers.starting():
        envs = WatchedParallelEnv(
            len(factories),
            factories,
            mp_start_method="spawn",
            metadata_from_workers=True,
            num_threads=torch.get_num_threads(),  # the workers idle while an update runs
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )
        envs.reset()
    envs.BATCHED_PIPE_TIMEOUT = config.train.worker_timeout_seconds
    return envs


def _make_in_worker(config: Config, render_size: int, index: int, start: Position) -> TrainingEnv:
    exit_with_parent()
    return TrainingEnv(config, open_source(config), render_size, index, start)


class FinishedEpisode(NamedTuple):
    number: int
    episode_return: float
    steps: int
    success: bool | None


class Episodes:
    """Each environment's position and return so far, and counts over all of them."""

    def __init__(self, count: int, observation_key: str) -> None:
        self.positions = [Position() for _ in range(count)]
        self.finished = self.diverged = 0
        self._last: Any = None
        self._returns = [0.0] * count
        self._key = observation_key

    def observe(self, transitions: TensorDictBase) -> Iterator[FinishedEpisode]:
        """Follow one step of each environment."""
        count, following = len(self.positions), transitions.get("next")
        self._last = _of_each_environment(following, self._key)
        columns = (
            transitions.get(ACTION).numpy().reshape(count, -1),
            following.get("reward").numpy().flat,
            following.get("done").numpy().flat,
        )
        for index, (action, reward, done) in enumerate(zip(*columns, strict=True)):
            actions = self.positions[index].actions
            actions.append(action.copy())
            self._returns[index] += reward.item()
            if done:
                self.finished += 1
                self.diverged += int(following.get("diverged").view(-1)[index])
                totals = self._returns[index], len(actions), success_in(following, index)
                self.start_next(index)
                yield FinishedEpisode(self.finished, *totals)

    def repeats(self, index: int, env: TrainingEnv) -> bool:
        """Whether that environment's actions so far lead `env` to where they led before."""
        return bool((observed(env.reset(), self._key) == self._last[index]).all())

    def start_next(self, index: int) -> None:
        self.positions[index] = Position(self.positions[index].episode + 1)
        self._returns[index] = 0.0

    def state_dict(self) -> dict[str, Any]:
        last = self._last
        return {
            "episodes": [position.episode for position in self.positions],
            "actions": [torch.from_numpy(np.array(p.actions, np.float32)) for p in self.positions],
            "returns": list(self._returns),
            "last_observations": last.to_dict() if isinstance(last, TensorDictBase) else last,
            "finished": self.finished,
            "diverged": self.diverged,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.positions = [
            Position(episode, list(actions.numpy()))
            for episode, actions in zip(state["episodes"], state["actions"], strict=True)
        ]
        self._returns, last = state["returns"], state["last_observations"]
        self._last = TensorDict(last, [len(self.positions)]) if isinstance(last, dict) else last
        self.finished, self.diverged = state["finished"], state["diverged"]
