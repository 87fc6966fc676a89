"""`mode=train`: start a run, or continue the one in its folder."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import Any

from drqv2_torchrl.agents import AgentContext, make_agent
from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.commands.machine import choose_renderer
from drqv2_torchrl.config.schema import Config, OffPolicyConfig
from drqv2_torchrl.envs.build import describe_env
from drqv2_torchrl.envs.shape import EnvShape
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluation.evaluator import workers_beside_training
from drqv2_torchrl.hardware.device import choose_compute, tune_process
from drqv2_torchrl.hardware.signals import stop_requests
from drqv2_torchrl.loop.trainer import Trainer
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.runs.logs import check_unchanged, has_rows
from drqv2_torchrl.runs.provenance import provenance
from drqv2_torchrl.runs.state import RunState
from drqv2_torchrl.seeding import Stream, derive_seed, seed_generators
from drqv2_torchrl.stopwatch import Stopwatch


def train(config: Config, run_dir: Path) -> bool:
    """Returns whether the run is complete, as opposed to saved after Ctrl-C or SIGTERM."""
    stopwatch, folder = Stopwatch(), RunFolder(run_dir)
    compute = choose_compute(config.device, config.wanted_precision)
    pipeline = make_pipeline(config.aug, config.obs, config.image_size)
    renderer = choose_renderer(config, compute)
    shape = describe_env(config, pipeline.render_size(config.image_size))
    _check_window_fits(config, shape)
    tune_process(compute)

    with folder.claim(config):
        checkpoints = Checkpoints(folder.checkpoints)
        state = _stored_state(folder, checkpoints)
        step = state["step"] if state else 0
        frame = config.frames(step)
        if state and frame >= config.train.frames and _is_scored(state, config):
            print(f"{run_dir} is complete at frame {frame:,}; a larger train.frames continues it.")
            return True
        seed_generators(derive_seed(config.seed, Stream.AGENT, frame))
        workers = workers_beside_training(config, compute.on_gpu) + config.train.num_envs - 1
        context = AgentContext(config, shape, compute, run_dir, workers, stopwatch, step)
        agent = make_agent(context)
        checkpoints.check_room(agent.replay_bytes)
        if state:
            agent.load(state["agent"], checkpoints.replay_folder)
            state["agent"] = {}  # the agent has its own copy
        facts = {"frame": frame, **provenance(compute, renderer), "replay": agent.storage_note}
        record = folder.record_start(config, facts)
        with (
            stop_requests() as stop,
            closing(Trainer(context, agent, folder, state)) as trainer,
        ):
            if project := config.log.wandb_project:
                trainer.log.mirror_to_wandb(project, record["run_id"], config.model_dump())
            _print_start(config, run_dir, facts)
            is_complete = trainer.run(stop)

    _print_end(folder, trainer.frame, is_complete, stopwatch)
    return is_complete


def _check_window_fits(config: Config, shape: EnvShape) -> None:
    agent, steps = config.agent, shape.episode_steps
    if isinstance(agent, OffPolicyConfig) and steps and agent.nstep > steps:
        raise UserError(f"agent.nstep={agent.nstep} is longer than an episode of {steps} steps")


def _stored_state(folder: RunFolder, checkpoints: Checkpoints) -> RunState | None:
    if checkpoints.latest():
        state = checkpoints.load_latest()
        check_unchanged(folder.path, state["logs"])
        return state
    if has_rows(folder.path):
        raise UserError(f"{folder.checkpoints} holds no checkpoint, so the run cannot continue")
    return None


def _is_scored(state: RunState, config: Config) -> bool:
    is_evaluated = state["evaluated_step"] == state["step"] and not state["unscored"]
    return is_evaluated or config.eval.episodes == 0


def _print_start(config: Config, run_dir: Path, facts: dict[str, Any]) -> None:
    verb = f"Resuming at frame {facts['frame']:,}" if facts["frame"] else "Training"
    device = facts["hardware"]["gpu"] or f"CPU ×{facts['hardware']['cores']}"
    print(
        f"{verb}: {config.agent.name} on {config.env}, preset {config.preset}, seed {config.seed}"
    )
    print(f"  folder    {run_dir}")
    print(f"  device    {device}, {facts['precision']}")
    print(f"  renderer  {facts['renderer'] or 'none'}")
    print(f"  replay    {facts['replay']}", flush=True)


def _print_end(folder: RunFolder, frame: int, is_complete: bool, stopwatch: Stopwatch) -> None:
    path = shlex.quote(str(folder.path))
    if not is_complete:
        print(f"Stopped and saved at frame {frame:,}. To continue: drqv2 resume={path}")
        return
    from drqv2_torchrl.analysis.run_plot import plot_run  # matplotlib is slow to import

    total = stopwatch.total()
    shares = ", ".join(f"{name} {s / total:.0%}" for name, s in stopwatch.split().items())
    print(f"Finished {frame:,} frames in {total:,.0f} s: {shares}")
    if curve := plot_run(folder.path):
        print(f"  curve     {curve}")
    if video := max(folder.videos.glob("frame_*.mp4"), default=None):
        print(f"  video     {video}")
    print(f"  score it  drqv2 mode=eval run_dir={path}")
    print(f"  go on     drqv2 resume={path} train.frames={2 * frame}")
