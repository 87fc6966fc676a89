"""A queue of evaluations, each of a snapshot of the policy."""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from drqv2_torchrl.config.schema import Config, Perturbation
from drqv2_torchrl.envs.shape import EnvShape
from drqv2_torchrl.evaluation.player import EpisodeOrder, Player, Score
from drqv2_torchrl.evaluation.pool import InlinePool, Stop, WorkerPool
from drqv2_torchrl.hardware.cores import usable_cores
from drqv2_torchrl.runs.state import Snapshot
from drqv2_torchrl.seeding import Stream, derive_seed

_LONGEST_QUEUE = 3
_MOST_WORKERS = 10


def workers_beside_training(config: Config, on_gpu: bool) -> int:
    """By default, the cores that training leaves idle."""
    cores = usable_cores()
    # Parallel environments spend most of their time waiting for the updates.
    return worker_count(config, cores - 1 - config.train.num_envs // 2 if on_gpu else cores // 4)


def worker_count(config: Config, idle_cores: int) -> int:
    if config.eval.episodes == 0:
        return 0
    if config.eval.workers != "auto":
        return config.eval.workers
    return max(min(idle_cores, config.eval.episodes, _MOST_WORKERS), 0)


class Evaluator:
    def __init__(
        self, config: Config, shape: EnvShape, workers: int, perturb: Sequence[Perturbation] = ()
    ) -> None:
        self._config = config
        make_player = functools.partial(Player, config, shape, perturb)
        timeout = config.train.worker_timeout_seconds
        self._pool = (
            WorkerPool(make_player, workers, timeout) if workers else InlinePool(make_player)
        )
        self._queue: deque[tuple[Snapshot, list[Any]]] = deque()

    @property
    def pending(self) -> list[Snapshot]:
        return [snapshot for snapshot, _ in self._queue]

    def submit(self, snapshot: Snapshot, video: Path, seed: int, stream: Stream) -> None:
        """`seed` and `stream` choose the episodes."""
        config = self._config
        orders = [
            EpisodeOrder(
                snapshot["weights"],
                derive_seed(seed, stream, snapshot["step"], episode),
                video if episode == 0 and config.records_video else None,
            )
            for episode in range(config.eval.episodes)
        ]
        self._queue.append((snapshot, self._pool.submit(orders)))

    def results(
        self, stop: Stop = lambda: False, drain: bool = False
    ) -> Iterator[tuple[Snapshot, list[Score]]]:
        """Finished evaluations in order. Waits only to `drain` the queue or to keep it short."""
        while self._queue:
            snapshot, tickets = self._queue[0]
            if not (drain or len(self._queue) > _LONGEST_QUEUE or self._pool.is_ready(tickets)):
                return
            if (scores := self._pool.scores(tickets, stop)) is None:
                return
            self._queue.popleft()
            yield snapshot, scores

    def close(self) -> None:
        self._pool.close()
