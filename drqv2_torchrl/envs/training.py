"""The training environments, which can be put back into the middle of an episode.

Each episode has a seed of its own, so that seed and the actions since are its whole state. That
holds for any deterministic simulator, with no need to reach into it.
"""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase
from torchrl.envs import EnvBase, ParallelEnv, TransformedEnv

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs.build import frame_stacking, make_repeated_env
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware.processes import Workers, exit_with_parent
from drqv2_torchrl.keys import ACTION
from drqv2_torchrl.seeding import Stream, derive_seed

_SHUTDOWN_SECONDS = 3


@dataclass
class Position:
    """How far one environment has come."""

    episode: int = 0
    actions: list[np.ndarray] = field(default_factory=list)


class TrainingEnv(TransformedEnv):
    """Environment number `index` of a run. Its first reset leads to `start`."""

    def __init__(self, config: Config, render_size: int, index: int, start: Position) -> None:
        super().__init__(make_repeated_env(config, render_size), frame_stacking(config))
        self._seed_of = functools.partial(derive_seed, config.seed, Stream.TRAIN_EPISODE, index)
        self._stacked_frames = config.stacked_frames
        self._position = Position(start.episode, list(start.actions))
        self._has_stepped = False

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        self._has_stepped = True
        # No transform here touches the action, and TransformedEnv's general path costs 0.1 ms.
        return self.transform._step(tensordict, self.base_env._step(tensordict))

    def _reset(self, tensordict: TensorDictBase | None = None, **kwargs: Any) -> TensorDictBase:
        # TorchRL may reset more than once before the first step.
        if self._has_stepped:
            self._position = Position(self._position.episode + 1)
        self.set_seed(self._seed_of(self._position.episode))
        current = super()._reset(tensordict, **kwargs)
        actions = self._position.actions
        for action in actions[: -self._stacked_frames]:
            self.base_env.play(action)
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


def make_training_envs(
    config: Config, render_size: int, starts: Sequence[Position], workers: Workers
) -> EnvBase:
    """One environment in this process, or several in processes that `workers` will end."""
    if len(starts) == 1:
        return TrainingEnv(config, render_size, 0, starts[0])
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


def observation_at(config: Config, render_size: int, index: int, start: Position) -> torch.Tensor:
    env = TrainingEnv(config, render_size, index, start)
    try:
        return env.reset()[env.base_env.observation_key]
    finally:
        env.close()


def _make_in_worker(config: Config, render_size: int, index: int, start: Position) -> TrainingEnv:
    exit_with_parent()
    return TrainingEnv(config, render_size, index, start)
