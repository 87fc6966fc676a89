"""From settings to `source → ActionRepeat → Render → CatFrames`."""

from collections.abc import Sequence

from torchrl.envs import Compose, TransformedEnv

from drqv2_torchrl.config.schema import Config, Perturbation
from drqv2_torchrl.config.tasks import FACTORY_PREFIX, GYM_PREFIX, is_external
from drqv2_torchrl.envs import opengl
from drqv2_torchrl.envs.external import FactorySource, GymnasiumSource
from drqv2_torchrl.envs.gl_probe import pin_mujoco_to_chosen_device
from drqv2_torchrl.envs.source import EnvShape, FrameSource
from drqv2_torchrl.envs.transforms import ActionRepeat, CatRenders, Render
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import OBSERVATION_KEYS

__all__ = ["ActionRepeat", "EnvShape", "Render", "describe_env", "make_env"]


def make_env(
    config: Config, render_size: int | None = None, perturb: Sequence[Perturbation] = ()
) -> TransformedEnv:
    """The task with its action repeat and frame stack, rendered at `render_size`.

    That defaults to `config.image_size`; an augmentation such as `crop` asks for more.
    """
    return TransformedEnv(*make_parts(config, render_size or config.image_size, perturb))


def make_parts(
    config: Config, render_size: int, perturb: Sequence[Perturbation] = ()
) -> tuple[FrameSource, Compose]:
    source, transforms = _make_source(config, perturb), [ActionRepeat(config.action_repeat)]
    if config.obs == "pixels":
        transforms += [Render(source.draw, render_size), CatRenders(config.frame_stack)]
    return source, Compose(*transforms)


def describe_env(config: Config, render_size: int) -> EnvShape:
    """Open the environment once, so that what is wrong with it shows before a run starts."""
    env = make_env(config, render_size)
    source = env.base_env
    try:
        observation = env.reset()[OBSERVATION_KEYS[config.obs]]
        if config.records_video:
            source.draw(config.eval.video_size)
    finally:
        env.close()
    return EnvShape(
        observation=list(observation.shape),
        action_low=source.action_low.tolist(),
        action_high=source.action_high.tolist(),
        episode_steps=None if is_external(config.env) else config.steps(source.episode_frames),
    )


def check_perturbable(config: Config, perturb: Sequence[Perturbation]) -> None:
    if perturb and (is_external(config.env) or config.obs == "state"):
        raise UserError("perturb needs a dm_control task observed through pixels")


def _make_source(config: Config, perturb: Sequence[Perturbation]) -> FrameSource:
    check_perturbable(config, perturb)
    # Users' environments may be MuJoCo ones too, or need no OpenGL at all.
    needs_opengl = config.renders and not (config.casts_rays or is_external(config.env))
    opengl.prepare_import(needs_renderer=needs_opengl)
    if is_external(config.env) and config.renders:
        pin_mujoco_to_chosen_device()
    if config.env.startswith(GYM_PREFIX):
        return GymnasiumSource(config)
    if config.env.startswith(FACTORY_PREFIX):
        return FactorySource(config)
    from drqv2_torchrl.envs.control_suite import ControlSuite

    return ControlSuite(config, perturb)
