"""`mode=train`: start a run, or continue the one in its folder."""

from contextlib import closing
from pathlib import Path

from drqv2_torchrl.agents import Agent, AgentContext, make_agent
from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.commands.machine import choose_renderer
from drqv2_torchrl.commands.train_report import print_finished, print_start, print_stopped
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
from drqv2_torchrl.runs.logs import check_unchanged, has_rows, import_wandb
from drqv2_torchrl.runs.provenance import provenance
from drqv2_torchrl.runs.state import RunState
from drqv2_torchrl.seeding import Stream, derive_seed, seed_generators
from drqv2_torchrl.stopwatch import Stopwatch
from drqv2_torchrl.terminal import say


def train(config: Config, run_dir: Path) -> bool:
    """Returns whether the run is complete, as opposed to saved after Ctrl-C or SIGTERM."""
    stopwatch, folder = Stopwatch(), RunFolder(run_dir)
    compute = choose_compute(config.device, config.wanted_precision)
    pipeline = make_pipeline(config.aug, config.obs, config.image_size)
    renderer = choose_renderer(config, compute)
    shape = describe_env(config, pipeline.render_size(config.image_size))
    _check_window_fits(config, shape)
    if config.log.wandb_project:
        import_wandb()
    tune_process(compute)

    with folder.claim(config):
        checkpoints = Checkpoints(folder.checkpoints)
        state = _stored_state(folder, checkpoints)
        step = state["step"] if state else 0
        frame = config.frames(step)
        if state and frame >= config.train.frames and _is_scored(state, config):
            say(f"{run_dir} is complete at frame {frame:,}; a larger train.frames continues it.")
            return True
        seed_generators(derive_seed(config.seed, Stream.AGENT, frame))
        workers = workers_beside_training(config, compute.on_gpu) + config.train.num_envs - 1
        context = AgentContext(config, shape, compute, run_dir, workers, stopwatch, step)
        agent = make_agent(context)
        checkpoints.check_room(agent.replay_bytes)
        if state:
            _restore(agent, state, checkpoints)
        facts = {"frame": frame, **provenance(compute, renderer), "replay": agent.storage_note}
        record = folder.record_start(config, facts)
        with (
            stop_requests() as stop,
            closing(Trainer(context, agent, folder, state)) as trainer,
        ):
            if project := config.log.wandb_project:
                trainer.log.mirror_to_wandb(project, record["run_id"], config.model_dump())
            print_start(config, run_dir, facts, agent.first_update_step)
            is_complete = trainer.run(stop)

    if is_complete:
        print_finished(folder, trainer.frame, stopwatch)
    else:
        print_stopped(folder, trainer.frame)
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


def _restore(agent: Agent, state: RunState, checkpoints: Checkpoints) -> None:
    try:
        agent.load(state["agent"], checkpoints.replay_folder)
    except UserError as error:
        hint = "Without its replay, a run can only be scored and exported."
        raise UserError(f"{error}\n{hint}") from None
    state["agent"] = {}  # the agent has its own copy


def _is_scored(state: RunState, config: Config) -> bool:
    is_evaluated = state["evaluated_step"] == state["step"] and not state["unscored"]
    return is_evaluated or config.eval.episodes == 0
