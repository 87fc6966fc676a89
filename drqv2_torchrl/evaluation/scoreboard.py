"""A training run's evaluations: those that are due, their rows, and the best policy so far."""

import dataclasses
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from drqv2_torchrl.agents import Policy
from drqv2_torchrl.envs.source import FrameSource
from drqv2_torchrl.evaluation.evaluator import Evaluator
from drqv2_torchrl.evaluation.player import success_rate
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.layout import Best, RunState, Snapshot, StoredPolicy
from drqv2_torchrl.system.seeding import Stream

COLUMNS = ["episode_return_std", "episodes", "diverged_episodes"]


class Scoreboard:
    """Until `start`, it scores nothing."""

    def __init__(self, policy: Policy, checkpoints: Checkpoints, state: RunState | None) -> None:
        self._policy, self._config, self._checkpoints = policy, policy.config, checkpoints
        self.evaluated_step = state["evaluated_step"] if state else None
        self.best = state["best"] if state else None
        self._restored = state["unscored"] if state else []
        self._evaluator: Evaluator | None = None

    @property
    def unscored(self) -> list[Snapshot]:
        return self._evaluator.pending if self._evaluator else self._restored

    def start(self, workers: int, source: FrameSource | None) -> None:
        self._evaluator = Evaluator(self._config, self._policy.shape, workers, source=source)
        while self._restored:
            self._queue(self._restored.pop(0))

    def submit(self, step: int, seconds: float) -> None:
        """Have the policy scored as it is now."""
        if self._evaluator and self.evaluated_step != step:
            self.evaluated_step = step
            self._queue(Snapshot(step=step, seconds=seconds, weights=self._policy.snapshot()))

    def results(
        self, stop: Callable[[], bool], drain: bool
    ) -> Iterator[tuple[Snapshot, float, float | None, dict[str, float]]]:
        """Finished evaluations, each with its mean return, success rate and other `COLUMNS`."""
        for snapshot, scores in self._evaluator.results(stop, drain) if self._evaluator else ():
            returns = [score.episode_return for score in scores]
            mean = statistics.fmean(returns)
            if not self.best or mean > self.best["score"]:
                policy = self.stored_policy(snapshot["weights"], snapshot["step"])
                self.best = Best(score=mean, policy=policy)
                self._checkpoints.save_best(self.best)
            others = statistics.pstdev(returns), len(returns), sum(s.diverged for s in scores)
            yield snapshot, mean, success_rate(scores), dict(zip(COLUMNS, others, strict=True))

    def stored_policy(self, weights: dict[str, Any], step: int) -> StoredPolicy:
        shape = dataclasses.asdict(self._policy.shape)
        return {"shape": shape, "frame": self._config.frames(step), "weights": weights}

    def close(self) -> None:
        if self._evaluator:
            self._evaluator.close()

    def _queue(self, snapshot: Snapshot) -> None:
        assert self._evaluator
        video = self._checkpoints.folder.video(self._config.frames(snapshot["step"]))
        self._evaluator.submit(snapshot, video, self._config.seed, Stream.EVAL_EPISODE)
