"""`mode=train`: start a run or continue the one in its folder, and the one loop for all agents."""

import functools
import math
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

import torch
from tensordict import TensorDictBase

from drqv2_torchrl.agents import Agent, Workplace, make_agent
from drqv2_torchrl.agents.transfer import start_from
from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs import has_one_instance, open_source, try_out
from drqv2_torchrl.envs.collecting import (
    Episodes,
    StepCollector,
    TrainingEnv,
    make_parallel_envs,
)
from drqv2_torchrl.envs.opengl import choose_renderer
from drqv2_torchrl.envs.source import EnvShape, FrameSource
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluation import scoreboard
from drqv2_torchrl.evaluation.evaluator import workers_beside_training
from drqv2_torchrl.keys import REWARD, STATE, SUCCESS
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.demos import read_demos
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.inputs import draw_inputs
from drqv2_torchrl.runs.layout import RunState, check_room
from drqv2_torchrl.runs.logs import RunLog
from drqv2_torchrl.runs.mirrors import TensorBoard, import_wandb, weights_and_biases
from drqv2_torchrl.runs.report import print_finished, print_start, print_stopped, provenance
from drqv2_torchrl.system.device import choose_compute, tune_process
from drqv2_torchrl.system.machine import SECTIONS, Neighbours, Stopwatch
from drqv2_torchrl.system.processes import Workers, stop_requests
from drqv2_torchrl.system.seeding import (
    Stream,
    derive_seed,
    generator_states,
    generators_kept,
    restore_generators,
    seed_generators,
)
from drqv2_torchrl.system.terminal import Progress, say

_ALONE = Neighbours()
_COMMON_COLUMNS = ["frame", "step", "episode_return", "seconds"]
_EPISODE_COLUMNS = [*_COMMON_COLUMNS, "episode", "episode_steps", "diverged_episodes"]
_TIME_COLUMNS = [f"seconds_{section}" for section in SECTIONS]


class Trainer:
    """One run, from the start or from the `state` that `agent` and `log` are at. Close it after."""

    def __init__(
        self,
        agent: Agent,
        source: FrameSource,
        checkpoints: Checkpoints,
        log: RunLog,
        state: RunState | None,
    ) -> None:
        self._agent, self._source, self._checkpoints, self._log = agent, source, checkpoints, log
        self._config, self._stopwatch = agent.config, agent.stopwatch
        self._episodes = Episodes(self._config.train.num_envs, agent.key)
        self._scores = scoreboard.Scoreboard(agent.policy, checkpoints, state)
        self._resources, self._saved_at = ExitStack(), time.monotonic()
        self._metric_names: list[str] = []
        self._logs_success = log.has_column(SUCCESS)
        self._evaluates_on_source = has_one_instance(self._config)
        self.step = 0
        if state:
            self.step = state["step"]
            self._stopwatch.add(state["seconds"])
            self._episodes.load_state_dict(state["episodes"])
            restore_generators(state["generators"], agent.compute.device)
        self._use_columns()
        if not state:
            self._save()

    @torch.no_grad()
    def run(self, stop: Callable[[], bool]) -> None:
        """Train to the budget or until `stop`, and save."""
        config = self._config
        with generators_kept(self._agent.compute.device):
            collector = self._start(stop)
        if not self._evaluates_on_source:
            self._log_evaluations(stop)
        self._progress.start(self.frame)
        while self.frame < config.train.frames and not stop():
            before = self.frame
            transitions = self._act_update_step_store(collector)
            has_new_columns = self._log_episodes(transitions)
            if _crossed(before, self.frame, config.eval.every_frames):
                self._evaluate()
            is_due = _crossed(before, self.frame, config.checkpoint.every_frames)
            is_overdue = time.monotonic() - self._saved_at >= 60 * config.checkpoint.every_minutes
            if is_due or is_overdue or has_new_columns:
                self._save()
            if collector.is_between_episodes or not self._evaluates_on_source:
                self._log_evaluations(stop)
            self._progress.advance_to(self.frame)

        if self.frame >= config.train.frames:
            self._evaluate()
            if self._scores.unscored:
                self._save()  # a kill during the last evaluation then loses no training
                self._log_evaluations(stop, drain=True)
        self._save()

    def _act_update_step_store(self, collector: StepCollector) -> TensorDictBase:
        """In the authors' order, a GPU works on the updates while the environments step."""
        agent, step, timed = self._agent, self.step, self._stopwatch
        with timed("render"):
            observations = collector.observe()
        with timed("update"):  # what is left of it, which acting must wait for
            agent.compute.wait()
        with timed("act"):
            actions = self._checked(agent.act(observations, step))
        if not agent.on_policy:
            with timed("update"):
                agent.launch_updates(step)
        with timed("render"):
            transitions = collector.step(actions)
        self._require_finite_inputs(transitions)
        with timed("sample"):
            agent.store(transitions)
        if agent.on_policy:
            with timed("update"):
                agent.launch_updates(step)
        self.step += transitions.numel()
        return transitions

    @property
    def frame(self) -> int:
        return self._config.frames(self.step)

    @property
    def first_unlogged_frame(self) -> int:
        """No row from before it is still to come."""
        steps = [self.step, *(due["step"] for due in self._scores.unscored)]
        return self._config.frames(min(steps))

    def close(self) -> None:
        self._resources.close()

    def _start(self, stop: Callable[[], bool]) -> StepCollector:
        config, agent, keep = self._config, self._agent, self._resources.enter_context
        self._progress = keep(closing(Progress(config.train.frames)))
        if config.eval.episodes:
            workers = workers_beside_training(config, agent.compute.on_gpu)
            shared = self._source if self._evaluates_on_source else None
            keep(closing(self._scores)).start(workers, shared)
            if self._scores.evaluated_step is None:
                say("Evaluating the policy before training")
                self._evaluate()
            if shared:
                self._log_evaluations(stop)
        self._drop_unrepeatable_episodes()
        if config.train.num_envs == 1:
            return StepCollector(self._training_env(0), agent.key)
        self._source.close()
        env_workers, starts = Workers(), self._episodes.positions
        self._resources.callback(env_workers.kill)
        envs = make_parallel_envs(config, agent.policy.render_size, starts, env_workers)
        self._resources.callback(envs.close, raise_if_closed=False)
        return StepCollector(envs, agent.key)

    def _training_env(self, index: int) -> TrainingEnv:
        size, position = self._agent.policy.render_size, self._episodes.positions[index]
        return TrainingEnv(self._config, self._source, size, index, position)

    def _drop_unrepeatable_episodes(self) -> None:
        """On another renderer or a random simulator, an episode's actions may lead elsewhere."""
        for index, position in enumerate(self._episodes.positions):
            if position.actions and not self._episodes.repeats(index, self._training_env(index)):
                self._episodes.start_next(index)
                self._agent.abandon_episode(index)
                say("The interrupted episode does not repeat; starting anew.")

    def _log_episodes(self, transitions: TensorDictBase) -> bool:
        """Returns whether the agent's metrics have widened the log."""
        if not (finished := list(self._episodes.observe(transitions))):
            return False
        with self._stopwatch("update"):  # reading them waits for the device
            metrics = self._agent.metrics.take()
        self._require_finite("a loss", metrics.values())
        has_new_columns = self._use_columns()
        split = {f"seconds_{name}": round(s, 3) for name, s in self._stopwatch.split().items()}
        for episode in finished:
            row = self._row(self.step, episode.episode_return, self._stopwatch.total())
            row |= {"episode": episode.number, "episode_steps": episode.steps}
            row |= {"diverged_episodes": self._episodes.diverged, **metrics, **split}
            self._write("train", row, episode.success)
            self._progress.show_return("train", episode.episode_return)
        return has_new_columns

    def _write(self, table: str, row: dict[str, float], success: float | None) -> None:
        """Once an environment has reported success at all, its silence means failure."""
        if success is not None and not self._logs_success:
            self._logs_success = True
            self._use_columns()
        if self._logs_success:
            row[SUCCESS] = float(success or 0)
            if table == "eval" or not self._config.eval.episodes:
                self._progress.show_success(row[SUCCESS])
        self._log.write(table, row)

    def _use_columns(self) -> bool:
        names, before = self._agent.metrics.names, self._metric_names
        if taken := set(names).intersection([*_EPISODE_COLUMNS, SUCCESS, *_TIME_COLUMNS]):
            raise UserError(f"the agent's metric {taken.pop()} has the name of a run's own column")
        success = [SUCCESS] * self._logs_success
        columns = {
            "train": [*_EPISODE_COLUMNS, *success, *names, *_TIME_COLUMNS],
            "eval": [*_COMMON_COLUMNS, *scoreboard.COLUMNS, *success],
        }
        # The rows of format 1 are from before anything listened for it.
        has_listened = self._checkpoints.record.first_format_version > 1
        self._log.use_columns(columns, earlier={SUCCESS: "0"} if has_listened else {})
        self._metric_names = names
        return names != before

    def _evaluate(self) -> None:
        with self._stopwatch("evaluate"):
            self._scores.submit(self.step, self._stopwatch.total())

    def _log_evaluations(self, stop: Callable[[], bool], drain: bool = False) -> None:
        try:
            with self._stopwatch("evaluate"):
                for snapshot, mean, success, others in self._scores.results(stop, drain):
                    row = self._row(snapshot["step"], mean, snapshot["seconds"])
                    self._write("eval", row | others, success)
                    self._progress.show_return("eval", mean)
                    rate = "" if success is None else f", success {success:.0%}"
                    say(f"evaluation at frame {row['frame']:,}: return {mean:.1f}{rate}")
        except UserError:
            self._save()  # training itself is sound, and the evaluation stays due
            raise

    def _row(self, step: int, episode_return: float, seconds: float) -> dict[str, float]:
        values = (self._config.frames(step), step, episode_return, round(seconds, 3))
        return dict(zip(_COMMON_COLUMNS, values, strict=True))

    def _save(self) -> None:
        with self._stopwatch("checkpoint"):
            agent, scores = self._agent.save(self._checkpoints.replay), self._scores
            for name, tensor in self._agent.must_be_finite().items():
                self._require_finite(f"a loss or a weight ({name})", [tensor.sum().item()])
            state: RunState = {
                "step": self.step,
                "policy": scores.stored_policy(self._agent.policy.snapshot(), self.step),
                "best": scores.best,
                "agent": agent,
                "episodes": self._episodes.state_dict(),
                "generators": generator_states(self._agent.compute.device),
                "evaluated_step": scores.evaluated_step,
                "unscored": scores.unscored if self._config.eval.episodes else [],
                "tables": self._log.state_dict(),
                "seconds": self._stopwatch.split(),
            }
            self._checkpoints.save(self.frame, state, self._config.checkpoint.keep)
        self._saved_at = time.monotonic()

    def _checked(self, actions: torch.Tensor) -> torch.Tensor:
        expected = [self._config.train.num_envs, self._agent.action_dim]
        if list(actions.shape) != expected:
            agent = type(self._agent).__name__
            raise UserError(f"{agent} chose actions of shape {list(actions.shape)}, not {expected}")
        self._require_finite("an action", actions.numpy().flat)
        return actions

    def _require_finite_inputs(self, transitions: TensorDictBase) -> None:
        """Stored, one such number would spoil every later checkpoint."""
        for key in (REWARD, ("next", STATE)) if self._config.sees_state else (REWARD,):
            self._require_finite("a reward or an observation", transitions.get(key).numpy().flat)

    def _require_finite(self, what: str, values: Iterable[float]) -> None:
        if not all(map(math.isfinite, values)):
            raise UserError(
                f"{what} is not finite at frame {self.frame:,}, so the run stops.\n"
                f"The last good checkpoint is {self._checkpoints.latest()}"
            )


def train(
    config: Config, run_dir: Path, budget_may_shrink: bool = False, neighbours: Neighbours = _ALONE
) -> None:
    """Raises `Interrupted`, having saved, if a signal stops the run."""
    stopwatch, folder = Stopwatch(), RunFolder(run_dir)
    if not budget_may_shrink:
        config = _continuing(config, folder)
    has_work_left = functools.partial(_has_work_left, config)
    compute = choose_compute(config.device, config.wanted_precision)
    pipeline = make_pipeline(config.aug, config.obs, config.image_size)
    renderer = choose_renderer(config)
    if config.log.wandb_project:
        import_wandb()
    tune_process(compute)

    with folder.claim(config), ExitStack() as held:
        checkpoints = Checkpoints(folder)
        state = checkpoints.load_to_resume(needs_replay=has_work_left)
        log = checkpoints.roll_back(state) if state else RunLog(folder, {}, after_kill=False)
        step = state["step"] if state else 0
        frame = config.frames(step)
        facts = {"frame": frame, **provenance(compute, renderer)}
        if state and not has_work_left(state):
            if config.train.frames != folder.read_config().train.frames:
                folder.record_start(config, facts, checkpoints.record)
                folder.record_end(frame)
            say(f"{run_dir} is complete at frame {frame:,}; a larger train.frames continues it.")
            return
        seed_generators(derive_seed(config.seed, Stream.OPENING))
        source = held.enter_context(closing(open_source(config)))
        if state:
            source.require_same_inputs(EnvShape(**state["policy"]["shape"]))
        shape, first_seen = try_out(config, source, pipeline.render_size(config.image_size))
        facts |= {"reads": source.reads, "leaves_out": source.leaves_out}

        seed_generators(derive_seed(config.seed, Stream.AGENT, frame))
        workers = workers_beside_training(config, compute.on_gpu) + config.train.num_envs - 1
        neighbours = neighbours._replace(workers_per_run=workers)
        agent = make_agent(config, shape)
        agent.prepare(Workplace(compute, run_dir, neighbours, stopwatch, step))
        check_room(run_dir, agent.bytes_to_come(config, frame), "the run", "lower replay.capacity")
        if state:
            agent.load(state["agent"], checkpoints.replay)
            state["agent"] = {}  # the agent has its own copy
        if config.init_from and not state:
            facts["weights"] = start_from(agent, config.init_from)
        if config.replay.demos and not state:
            agent.add_demos(read_demos(config.replay.demos, config, shape, source.as_seen))
        facts["replay"] = agent.storage_note
        starts = len(folder.record_start(config, facts, checkpoints.record).starts)
        if config.sees_pixels and not folder.inputs.exists():
            draw_inputs(folder.inputs, first_seen, pipeline)
        with (
            weights_and_biases(config, folder) as wandb,
            stop_requests() as stop,
            closing(Trainer(agent, source, checkpoints, log, state)) as trainer,
        ):
            events = TensorBoard(folder.events, starts, trainer.first_unlogged_frame)
            for mirror in (events, wandb) if wandb else (events,):
                log.mirror_to(mirror)
            print_start(config, run_dir, facts, agent.first_update_step)
            trainer.run(stop)
            folder.record_end(trainer.frame)
            if stop():
                print_stopped(folder, trainer.frame)
    from drqv2_torchrl.analysis.run_plot import plot_run  # matplotlib is slow to import

    print_finished(folder, trainer.frame, stopwatch, plot_run(run_dir))


def _continuing(config: Config, folder: RunFolder) -> Config:
    kept = folder.continuing(config)
    if kept.train.frames != config.train.frames:
        budget = f"{kept.train.frames:,} frames in its config.yaml"
        say(f"note: the run keeps the {budget}; only resume= lowers a budget")
    if kept.render != config.render:
        say(f"note: the run keeps render={kept.render}, with which it began")
    return kept


def _has_work_left(config: Config, state: RunState) -> bool:
    is_evaluated = state["evaluated_step"] == state["step"] and not state["unscored"]
    is_scored = is_evaluated or config.eval.episodes == 0
    return config.frames(state["step"]) < config.train.frames or not is_scored


def _crossed(before: int, after: int, period: int) -> bool:
    return after // period > before // period
