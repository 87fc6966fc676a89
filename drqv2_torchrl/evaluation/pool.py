"""Where evaluation episodes are played: in this process, or in spawned ones."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import safetensors.torch

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluation.player import EpisodeOrder, Player, Score
from drqv2_torchrl.hardware.processes import Workers, exit_with_parent

Stop = Callable[[], bool]
_POLL_SECONDS = 0.1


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
                return [self._executor.submit(_play, weights, o.seed, o.video) for o in orders]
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


def _play(weights: bytes, seed: int, video: Path | None) -> Score | None:
    return _player.play(EpisodeOrder(safetensors.torch.load(weights), seed, video))
