"""A queue of evaluations, each of a snapshot of the policy, played here or in spawned processes."""

import functools
import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import safetensors.torch

from drqv2_torchrl.config.schema import Config, Perturbation
from drqv2_torchrl.envs import has_one_instance
from drqv2_torchrl.envs.source import EnvShape, FrameSource
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluation.player import EpisodeOrder, Player, Score
from drqv2_torchrl.runs.layout import Snapshot
from drqv2_torchrl.system.machine import usable_cores
from drqv2_torchrl.system.processes import Workers, exit_with_parent
from drqv2_torchrl.system.seeding import Stream, derive_seed

_LONGEST_QUEUE = 3
_MOST_WORKERS = 10

Stop = Callable[[], bool]
_POLL_SECONDS = 0.1


def workers_beside_training(config: Config, on_gpu: bool) -> int:
    """By default, the cores that training leaves idle."""
    cores = usable_cores()
    # Parallel environments spend most of their time waiting for the updates.
    return worker_count(config, cores - 1 - config.train.num_envs // 2 if on_gpu else cores // 4)


def worker_count(config: Config, idle_cores: int) -> int:
    if config.eval.episodes == 0 or has_one_instance(config):
        return 0
    if config.eval.workers != "auto":
        return config.eval.workers
    return max(min(idle_cores, config.eval.episodes, _MOST_WORKERS), 0)


class Evaluator:
    def __init__(
        self,
        config: Config,
        shape: EnvShape,
        workers: int,
        perturb: Sequence[Perturbation] = (),
        source: FrameSource | None = None,
    ) -> None:
        """With a `source`, episodes are played on it, whenever their results are asked for."""
        self._config = config
        make_player = functools.partial(Player, config, shape, perturb, source)
        timeout = config.train.worker_timeout_seconds
        self._pool = (
            WorkerPool(make_player, workers, timeout) if workers else InlinePool(make_player)
        )
        self._queue: deque[tuple[Snapshot, list[Any]]] = deque()

    @property
    def pending(self) -> list[Snapshot]:
        return [snapshot for snapshot, _ in self._queue]

    def submit(
        self, snapshot: Snapshot, video: Path, seed: int, stream: Stream, demos: Path | None = None
    ) -> None:
        """`seed` and `stream` choose the episodes. `demos` begins the paths of their recordings."""
        config = self._config
        orders = [
            EpisodeOrder(
                snapshot["weights"],
                derive_seed(seed, stream, snapshot["step"], episode),
                video if episode == 0 and config.records_video else None,
                Path(f"{demos}_{episode:04d}.npz") if demos else None,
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


class InlinePool:
    def __init__(self, make_player: Callable[[], Player]) -> None:
        self._player = make_player()

    def submit(self, orders: list[EpisodeOrder]) -> list:
        return orders

    def is_ready(self, tickets: list) -> bool:
        """Whether waiting longer before asking for the scores would gain nothing."""
        return True

    def scores(self, tickets: list, stop: Stop) -> list[Score] | None:
        scores = []
        for order in tickets:
            if (score := self._player.play(order, stop)) is None:
                return None
            scores.append(score)
        return scores

    def close(self) -> None:
        self._player.close()


class WorkerPool:
    def __init__(self, make_player: Callable[[], Player], count: int, timeout: float) -> None:
        self._timeout, self._workers = timeout, Workers()
        # EGL contexts survive neither a fork nor a move to another thread.
        context = multiprocessing.get_context("spawn")
        self._executor = ProcessPoolExecutor(count, context, _start_worker, (make_player,))

    def submit(self, orders: list[EpisodeOrder]) -> list[Future]:
        # As bytes, since tensors would travel through /dev/shm, which containers keep small.
        weights = safetensors.torch.save({k: v.contiguous() for k, v in orders[0].weights.items()})
        try:
            with self._workers.starting():
                return [self._executor.submit(_play, weights, *order[1:]) for order in orders]
        except BrokenProcessPool:
            raise _worker_died() from None

    def is_ready(self, tickets: list[Future]) -> bool:
        return all(ticket.done() for ticket in tickets)

    def scores(self, tickets: list[Future], stop: Stop) -> list[Score] | None:
        for ticket in tickets:
            deadline = time.monotonic() + self._timeout
            while not wait([ticket], _POLL_SECONDS).done:
                if stop():
                    return None
                if time.monotonic() > deadline:
                    raise UserError(
                        "an evaluation worker gave no answer within "
                        f"train.worker_timeout_seconds={self._timeout:g}"
                    )
        try:
            return [ticket.result() for ticket in tickets]
        except BrokenProcessPool:
            raise _worker_died() from None

    def close(self) -> None:
        self._workers.kill()
        self._executor.shutdown()


def _worker_died() -> UserError:
    return UserError("an evaluation worker died; eval.workers=0 evaluates without workers")


_player: Player


def _start_worker(make_player: Callable[[], Player]) -> None:
    global _player
    exit_with_parent()
    _player = make_player()


def _play(weights: bytes, *rest_of_the_order: Any) -> Score | None:
    return _player.play(EpisodeOrder(safetensors.torch.load(weights), *rest_of_the_order))
