"""`mode=train`: start a run, or continue the one in its folder."""

import functools
from contextlib import closing
from pathlib import Path

from drqv2_torchrl.agents import AgentContext, make_agent
from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.commands.machine import choose_renderer
from drqv2_torchrl.commands.room import bytes_to_come, check_room
from drqv2_torchrl.commands.train_report import print_finished, print_start, print_stopped
from drqv2_torchrl.config.schema import Config, OffPolicyConfig
from drqv2_torchrl.envs.build import describe_env
from drqv2_torchrl.envs.shape import EnvShape
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluation.evaluator import workers_beside_training
from drqv2_torchrl.hardware.device import choose_compute, tune_process
from drqv2_torchrl.hardware.memory import Neighbours
from drqv2_torchrl.hardware.signals import stop_requests
from drqv2_torchrl.loop.trainer import Trainer
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.logs import RunLog
from drqv2_torchrl.runs.mirrors import TensorBoard, import_wandb, weights_and_biases
from drqv2_torchrl.runs.provenance import provenance
from drqv2_torchrl.runs.state import RunState
from drqv2_torchrl.seeding import Stream, derive_seed, seed_generators
from drqv2_torchrl.stopwatch import Stopwatch
from drqv2_torchrl.terminal import say

_ALONE = Neighbours()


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
    shape = describe_env(config, pipeline.render_size(config.image_size))
    _check_window_fits(config, shape)
    if config.log.wandb_project:
        import_wandb()
    tune_process(compute)

    with folder.claim(config):
        checkpoints = Checkpoints(folder) if folder.record_path.exists() else None
        state, log = None, RunLog(run_dir, {}, after_kill=False)
        if checkpoints and (state := checkpoints.load_to_resume(needs_replay=has_work_left)):
            log = checkpoints.roll_back(state)
        step = state["step"] if state else 0
        frame = config.frames(step)
        if state and not has_work_left(state):
            say(f"{run_dir} is complete at frame {frame:,}; a larger train.frames continues it.")
            return
        seed_generators(derive_seed(config.seed, Stream.AGENT, frame))
        workers = workers_beside_training(config, compute.on_gpu) + config.train.num_envs - 1
        neighbours = neighbours._replace(workers_per_run=workers)
        context = AgentContext(config, shape, compute, run_dir, neighbours, stopwatch, step)
        agent = make_agent(context)
        needed = bytes_to_come(config, agent.policy, frame)
        check_room(run_dir, needed, "the run", "lower replay.capacity")
        if state and checkpoints:
            agent.load(state["agent"], checkpoints.replay)
            state["agent"] = {}  # the agent has its own copy
        facts = {"frame": frame, **provenance(compute, renderer), "replay": agent.storage_note}
        starts = len(folder.record_start(config, facts).starts)
        checkpoints = checkpoints or Checkpoints(folder)
        with (
            weights_and_biases(config, folder) as wandb,
            stop_requests() as stop,
            closing(Trainer(context, agent, folder, checkpoints, state, log)) as trainer,
        ):
            events = TensorBoard(folder.tensorboard, starts, trainer.first_unlogged_frame)
            for mirror in (events, wandb) if wandb else (events,):
                trainer.log.mirror_to(mirror)
            print_start(config, run_dir, facts, agent.first_update_step)
            trainer.run(stop)
            folder.record_end(trainer.frame)
            if stop():
                print_stopped(folder, trainer.frame)
    print_finished(folder, trainer.frame, stopwatch)


def _continuing(config: Config, folder: RunFolder) -> Config:
    kept = folder.continuing(config)
    if kept.train.frames != config.train.frames:
        budget = f"{kept.train.frames:,} frames in its config.yaml"
        say(f"note: the run keeps the {budget}; only resume= lowers a budget")
    return kept


def _check_window_fits(config: Config, shape: EnvShape) -> None:
    agent, steps = config.agent, shape.episode_steps
    if isinstance(agent, OffPolicyConfig) and steps and agent.nstep > steps:
        raise UserError(f"agent.nstep={agent.nstep} is longer than an episode of {steps} steps")


def _has_work_left(config: Config, state: RunState) -> bool:
    is_evaluated = state["evaluated_step"] == state["step"] and not state["unscored"]
    is_scored = is_evaluated or config.eval.episodes == 0
    return config.frames(state["step"]) < config.train.frames or not is_scored
