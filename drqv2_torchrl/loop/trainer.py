"""Collect, observe and learn; then log, evaluate and save when due."""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from typing import Any

import torch
from tensordict import TensorDictBase
from torch.utils._pytree import tree_leaves

from drqv2_torchrl.agents import Agent, AgentContext
from drqv2_torchrl.envs.training import make_training_envs, observation_at
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluation.evaluator import Evaluator, workers_beside_training
from drqv2_torchrl.evaluation.player import Score
from drqv2_torchrl.hardware.processes import Workers
from drqv2_torchrl.keys import OBSERVATION_KEYS, REWARD
from drqv2_torchrl.loop.collector import make_collector
from drqv2_torchrl.loop.episodes import Episodes
from drqv2_torchrl.loop.progress import Progress
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.logs import RunLog
from drqv2_torchrl.runs.state import Best, RunState, Snapshot, StoredPolicy
from drqv2_torchrl.seeding import Stream, generator_states, generators_kept, restore_generators
from drqv2_torchrl.stopwatch import SECTIONS
from drqv2_torchrl.terminal import say

_COMMON_COLUMNS = ["frame", "step", "episode_return", "seconds"]


class Trainer:
    """One run, from the start or from the `state` that `agent` and `log` are at. Close it after."""

    def __init__(
        self,
        context: AgentContext,
        agent: Agent,
        folder: RunFolder,
        checkpoints: Checkpoints,
        state: RunState | None,
        log: RunLog,
    ) -> None:
        self._config, self._shape, self._compute = context.config, context.shape, context.compute
        self._agent, self._folder, self._stopwatch = agent, folder, context.stopwatch
        self._checkpoints = checkpoints
        self._key = OBSERVATION_KEYS[self._config.obs]
        self._render_size = agent.policy.render_size
        self._episodes = Episodes(self._config.train.num_envs, self._key)
        self._resources = ExitStack()
        self.step = 0
        self._evaluated_step: int | None = None
        self._unscored: list[Snapshot] = []
        self._best: Best | None = None
        self._evaluator: Evaluator | None = None
        self._saved_at = time.monotonic()
        if state:
            self._restore(state)
        columns = {
            "train": [
                *_COMMON_COLUMNS,
                *("episode", "episode_steps", "diverged_episodes", *agent.learner.metric_names),
                *(f"seconds_{section}" for section in SECTIONS),
            ],
            "eval": [*_COMMON_COLUMNS, "episode_return_std", "episodes", "diverged_episodes"],
        }
        self.log = log
        self.log.use_columns(columns)
        if not state:
            self._save()

    @property
    def frame(self) -> int:
        return self._config.frames(self.step)

    @property
    def first_unlogged_frame(self) -> int:
        """No row from before it is still to come."""
        return self._config.frames(min([self.step, *(due["step"] for due in self._unscored)]))

    def run(self, stop: Callable[[], bool]) -> None:
        """Train to the budget or until `stop`, and save."""
        config = self._config
        with generators_kept(self._compute.device):
            steps = self._start()
        if self._evaluator and self._evaluated_step is None:
            say("Evaluating the policy before training")
            self._submit_evaluation()
        self._log_evaluations(stop)
        self._progress.start(self.frame)
        while self.frame < config.train.frames and not stop():
            before = self.frame
            with self._stopwatch("render"):  # the agent's share is timed apart
                transitions = next(steps)
            self._observe(transitions)
            if _crossed(before, self.frame, config.eval.every_frames):
                self._submit_evaluation()
            minutes = (time.monotonic() - self._saved_at) / 60
            is_overdue = minutes >= config.checkpoint.every_minutes
            if is_overdue or _crossed(before, self.frame, config.checkpoint.every_frames):
                self._save()
            self._log_evaluations(stop)
            self._progress.advance_to(self.frame)

        if self.frame >= config.train.frames:
            self._submit_evaluation()
            if self._pending():
                self._save()  # a kill during the last evaluation then loses no training
                self._log_evaluations(stop, drain=True)
        self._save()

    def close(self) -> None:
        self._resources.close()

    def _start(self) -> Any:
        config, keep = self._config, self._resources.enter_context
        self._progress = keep(closing(Progress(config.train.frames)))
        if config.eval.episodes:
            workers = workers_beside_training(config, self._compute.on_gpu)
            self._evaluator = keep(closing(Evaluator(config, self._shape, workers)))
            while self._unscored:
                self._submit(self._unscored.pop(0))
        self._drop_unrepeatable_episodes()
        env_workers = Workers()
        self._resources.callback(env_workers.kill)
        envs = make_training_envs(config, self._render_size, self._episodes.positions, env_workers)
        self._resources.callback(envs.close, raise_if_closed=False)
        return iter(make_collector(envs, self._act, self._key))

    def _act(self, observations: torch.Tensor) -> torch.Tensor:
        actions = self._agent.act(observations, self.step)
        self._require_finite("an action", [actions.numpy().sum()])
        return actions

    def _observe(self, transitions: TensorDictBase) -> None:
        # Stored, one such number would spoil every later checkpoint.
        received = (transitions.get(key).numpy() for key in (REWARD, ("next", self._key)))
        sums = (values.sum(dtype=float) for values in received if values.dtype.kind == "f")
        self._require_finite("a reward or an observation", sums)
        self._agent.observe(transitions, self.step)
        self.step += transitions.numel()
        finished = list(self._episodes.observe(transitions))
        if not finished:
            return
        with self._stopwatch("update"):  # reading them waits for the device
            metrics = self._agent.learner.take_metrics()
        self._require_finite("a loss", metrics.values())
        split = {f"seconds_{name}": round(s, 3) for name, s in self._stopwatch.split().items()}
        for episode in finished:
            row = self._row(self.step, episode.episode_return, self._stopwatch.total())
            row |= {"episode": episode.number, "episode_steps": episode.steps}
            row |= {"diverged_episodes": self._episodes.diverged, **metrics, **split}
            self.log.write("train", row)
            self._progress.show_return("train", episode.episode_return)

    def _submit_evaluation(self) -> None:
        if self._evaluator and self._evaluated_step != self.step:
            self._evaluated_step = self.step
            with self._stopwatch("evaluate"):
                weights = self._agent.policy.snapshot()
                self._submit(
                    Snapshot(step=self.step, seconds=self._stopwatch.total(), weights=weights)
                )

    def _submit(self, snapshot: Snapshot) -> None:
        assert self._evaluator
        video = self._folder.video(self._config.frames(snapshot["step"]))
        self._evaluator.submit(snapshot, video, self._config.seed, Stream.EVAL_EPISODE)

    def _pending(self) -> list[Snapshot]:
        return self._evaluator.pending if self._evaluator else []

    def _log_evaluations(self, stop: Callable[[], bool], drain: bool = False) -> None:
        if not self._evaluator:
            return
        try:
            with self._stopwatch("evaluate"):
                for snapshot, scores in self._evaluator.results(stop, drain):
                    self._log_evaluation(snapshot, scores)
        except UserError:
            self._save()  # training itself is sound, and the evaluation stays due
            raise

    def _log_evaluation(self, snapshot: Snapshot, scores: list[Score]) -> None:
        returns = [score.episode_return for score in scores]
        mean, frame = statistics.fmean(returns), self._config.frames(snapshot["step"])
        row = self._row(snapshot["step"], mean, snapshot["seconds"])
        row |= {"episode_return_std": statistics.pstdev(returns), "episodes": len(returns)}
        row["diverged_episodes"] = sum(score.diverged for score in scores)
        if not self._best or mean > self._best["score"]:
            self._best = Best(score=mean, policy=self._stored_policy(snapshot["weights"], frame))
            self._checkpoints.save_best(self._best)
        self.log.write("eval", row)
        self._progress.show_return("eval", mean)
        say(f"evaluation at frame {frame:,}: return {mean:.1f}")

    def _row(self, step: int, episode_return: float, seconds: float) -> dict[str, float]:
        values = (self._config.frames(step), step, episode_return, round(seconds, 3))
        return dict(zip(_COMMON_COLUMNS, values, strict=True))

    def _stored_policy(self, weights: dict[str, torch.Tensor], frame: int) -> StoredPolicy:
        return {"shape": dataclasses.asdict(self._shape), "frame": frame, "weights": weights}

    def _save(self) -> None:
        with self._stopwatch("checkpoint"):
            agent = self._agent.save(self._checkpoints.replay)
            learned = [leaf for leaf in tree_leaves(agent["learner"]) if leaf.numel()]
            self._require_finite("a loss or a weight", (leaf.sum().item() for leaf in learned))
            state: RunState = {
                "step": self.step,
                "policy": self._stored_policy(self._agent.policy.snapshot(), self.frame),
                "best": self._best,
                "agent": agent,
                "episodes": self._episodes.state_dict(),
                "generators": generator_states(self._compute.device),
                "evaluated_step": self._evaluated_step,
                "unscored": self._pending(),
                "tables": self.log.state_dict(),
                "seconds": self._stopwatch.split(),
            }
            self._checkpoints.save(self.frame, state, self._config.checkpoint.keep)
        self._saved_at = time.monotonic()

    def _restore(self, state: RunState) -> None:
        self.step, self._evaluated_step = state["step"], state["evaluated_step"]
        self._unscored, self._best = state["unscored"], state["best"]
        self._stopwatch.add(state["seconds"])
        self._episodes.load_state_dict(state["episodes"])
        restore_generators(state["generators"], self._compute.device)

    def _drop_unrepeatable_episodes(self) -> None:
        """On another renderer or a random simulator, an episode's actions may lead elsewhere."""
        for index, position in enumerate(self._episodes.positions):
            if position.actions and self._episodes.last_observations is not None:
                reached = observation_at(self._config, self._render_size, index, position)
                if not torch.equal(reached, self._episodes.last_observations[index]):
                    self._episodes.start_next(index)
                    self._agent.abandon_episode(index)
                    say("The interrupted episode does not repeat; starting anew.")

    def _require_finite(self, what: str, values: Iterable[float]) -> None:
        if not all(map(math.isfinite, values)):
            raise UserError(
                f"{what} is not finite at frame {self.frame:,}, so the run stops.\n"
                f"The last good checkpoint is {self._checkpoints.latest()}"
            )


def _crossed(before: int, after: int, period: int) -> bool:
    return after // period > before // period
