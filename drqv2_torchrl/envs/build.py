"""From settings to an environment."""

from collections.abc import Sequence

import numpy as np
from torchrl.envs import CatFrames, Compose, TransformedEnv

from drqv2_torchrl.config.schema import Config, Perturbation
from drqv2_torchrl.config.tasks import FACTORY_PREFIX, GYM_PREFIX, is_external
from drqv2_torchrl.envs.external import FactorySimulator, GymnasiumSimulator
from drqv2_torchrl.envs.repeated import RepeatedEnv
from drqv2_torchrl.envs.shape import EnvShape
from drqv2_torchrl.envs.simulator import Simulator
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware import gl
from drqv2_torchrl.hardware.gl_probe import pin_mujoco_to_chosen_device
from drqv2_torchrl.keys import PIXELS

# Evaluation would never end in an environment with no limit of its own.
_LIMIT_WHERE_UNKNOWN = 10_000
_LARGEST_ACTION = 1e30


def make_env(
    config: Config, render_size: int | None = None, perturb: Sequence[Perturbation] = ()
) -> TransformedEnv:
    """The task with its action repeat and frame stack, rendered at `render_size`.

    That defaults to `config.image_size`; an augmentation such as `crop` asks for more.
    """
    return TransformedEnv(make_repeated_env(config, render_size, perturb), frame_stacking(config))


def make_repeated_env(
    config: Config, render_size: int | None = None, perturb: Sequence[Perturbation] = ()
) -> RepeatedEnv:
    simulator = _make_simulator(config, perturb)
    if not np.abs([simulator.action_low, simulator.action_high]).max() < _LARGEST_ACTION:
        raise UserError(f"env={config.env} has unbounded actions; give its action space limits")
    limits = [limit for limit in (simulator.episode_frames, config.episode_frames) if limit]
    return RepeatedEnv(
        simulator,
        config.action_repeat,
        episode_frames=min(limits, default=_LIMIT_WHERE_UNKNOWN),
        render_size=(render_size or config.image_size) if config.obs == "pixels" else None,
    )


def frame_stacking(config: Config) -> CatFrames | Compose:
    if config.obs == "state":
        return Compose()
    return CatFrames(N=config.frame_stack, dim=-3, in_keys=[PIXELS], padding="same")


def describe_env(config: Config, render_size: int) -> EnvShape:
    """Open the environment once, so that what is wrong with it shows before a run starts."""
    env = make_repeated_env(config, render_size)
    try:
        channels, *sides = env.reset()[env.observation_key].shape
        if config.records_video:
            env.simulator.render(config.eval.video_size)
    finally:
        env.close()
    return EnvShape(
        observation=[channels * config.stacked_frames, *sides],
        action_low=env.simulator.action_low.tolist(),
        action_high=env.simulator.action_high.tolist(),
        episode_steps=None if is_external(config.env) else config.steps(env.episode_frames),
    )


def check_perturbable(config: Config, perturb: Sequence[Perturbation]) -> None:
    if perturb and (is_external(config.env) or config.obs == "state"):
        raise UserError("perturb needs a dm_control task observed through pixels")


def _make_simulator(config: Config, perturb: Sequence[Perturbation]) -> Simulator:
    check_perturbable(config, perturb)
    # Users' environments may be MuJoCo ones too, or need no OpenGL at all.
    gl.prepare_import(needs_renderer=config.renders and not is_external(config.env))
    if is_external(config.env) and config.renders:
        pin_mujoco_to_chosen_device()
    if config.env.startswith(GYM_PREFIX):
        return GymnasiumSimulator(config, config.renders)
    if config.env.startswith(FACTORY_PREFIX):
        return FactorySimulator(config)
    from drqv2_torchrl.envs.control_suite import ControlSuite

    return ControlSuite(config, perturb)
