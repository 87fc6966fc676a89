"""Types and ranges of every setting. The values are in conf/."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from drqv2_torchrl.config.frame_counts import read_frame_count
from drqv2_torchrl.config.tasks import canonical_task

Fraction = Annotated[float, Field(ge=0, le=1)]
Perturbation = Literal["colors", "lighting", "camera"]
RenderQuality = Literal["exact", "fast", "plain"]
StorageChoice = Literal["auto", "gpu", "ram", "disk"]


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


def _as_augmentation_list(value: Any) -> Any:
    names = [item.lower() if isinstance(item, str) else item for item in _as_list(value)]
    return [] if names == ["none"] else names


def _not_empty(value: Any) -> Any:
    if value == "":  # an unset shell variable, which would mean the working folder
        raise ValueError("the folder's name is empty")
    return value


def _as_frames(value: Any) -> Any:
    return read_frame_count(value) if isinstance(value, str) else value


Frames = Annotated[NonNegativeInt, BeforeValidator(_as_frames)]
PositiveFrames = Annotated[PositiveInt, BeforeValidator(_as_frames)]
Folder = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(Path.expanduser)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class AgentConfig(Section):
    lr: PositiveFloat
    batch_size: PositiveInt
    discount: Fraction
    reward_scale: PositiveFloat
    conv_strides: Annotated[list[PositiveInt], Field(min_length=1)]
    center_pixels: bool
    feature_dim: PositiveInt
    trunk_tanh: bool
    hidden_dim: PositiveInt


class NoiseConfig(Section):
    start: NonNegativeFloat
    end: NonNegativeFloat
    steps: PositiveInt
    clip: NonNegativeFloat

    def std(self, step: int) -> float:
        return self.start + (self.end - self.start) * min(step / self.steps, 1.0)


class TemperatureConfig(Section):
    initial: PositiveFloat
    lr: PositiveFloat
    beta1: Annotated[float, Field(ge=0, lt=1)]


class OffPolicyConfig(AgentConfig):
    name: Literal["drqv2", "drq", "rad_sac"]
    base: Literal["ddpg", "sac"]
    nstep: PositiveInt
    random_steps: NonNegativeInt
    update_every_steps: PositiveInt
    actor_every_updates: PositiveInt
    views: PositiveInt
    tau: Fraction
    trunk_tau: Fraction
    target_encoder: bool
    reencode_for_actor: bool
    saturation_penalty: NonNegativeFloat
    noise: NoiseConfig
    temperature: TemperatureConfig


class PPOConfig(AgentConfig):
    name: Literal["rad_ppo"]
    rollout_steps: PositiveInt
    epochs: PositiveInt
    gae_lambda: Fraction
    clip: PositiveFloat
    value_weight: NonNegativeFloat
    entropy_weight: NonNegativeFloat
    max_grad_norm: PositiveFloat
    initial_std: PositiveFloat


class TrainConfig(Section):
    frames: PositiveFrames
    seed_frames: Frames
    num_envs: PositiveInt
    cuda_graphs: bool
    compile: bool
    worker_timeout_seconds: PositiveFloat


class ReplayConfig(Section):
    capacity: PositiveInt
    storage: StorageChoice


class EvalConfig(Section):
    every_frames: PositiveFrames
    episodes: NonNegativeInt
    workers: NonNegativeInt | Literal["auto"]
    video: bool | Literal["auto"]
    video_size: Annotated[int, Field(ge=16, le=480, multiple_of=2)]


class CheckpointConfig(Section):
    every_frames: PositiveFrames
    every_minutes: PositiveFloat
    keep: PositiveInt


class LogConfig(Section):
    wandb_project: str | None


class Config(Section):
    """One run's settings: the contents of its config.yaml."""

    env: Annotated[str, AfterValidator(canonical_task)]
    obs: Literal["pixels", "state"]
    preset: str
    seed: NonNegativeInt
    device: str
    precision: Literal["auto", "bfloat16", "float32"]
    render: RenderQuality
    camera: Literal["auto", "own"]
    image_size: Annotated[int, Field(ge=8, le=448)]
    frame_stack: PositiveInt
    action_repeat: PositiveInt
    episode_frames: PositiveFrames | None
    aug: Annotated[list[str | dict[str, Any]], BeforeValidator(_as_augmentation_list)]
    agent: Annotated[OffPolicyConfig | PPOConfig, Field(discriminator="name")]
    train: TrainConfig
    replay: ReplayConfig
    eval: EvalConfig
    checkpoint: CheckpointConfig
    log: LogConfig

    def steps(self, frames: int) -> int:
        """The agent's steps it takes to play at least `frames` frames."""
        return -(-frames // self.action_repeat)

    def frames(self, steps: int) -> int:
        return steps * self.action_repeat

    @property
    def stacked_frames(self) -> int:
        """States are complete, so only pixels are stacked."""
        return self.frame_stack if self.obs == "pixels" else 1

    @property
    def wanted_precision(self) -> str:
        """Grey levels are exact in bfloat16, but it cannot tell a state of 100.2 from 100."""
        return "float32" if (self.precision, self.obs) == ("auto", "state") else self.precision

    @property
    def records_video(self) -> bool:
        wanted = self.obs == "pixels" if self.eval.video == "auto" else self.eval.video
        return wanted and self.eval.episodes > 0

    @property
    def renders(self) -> bool:
        return self.obs == "pixels" or self.records_video

    @model_validator(mode="after")
    def _replay_holds_a_window(self) -> Self:
        if isinstance(self.agent, OffPolicyConfig):
            needed = (self.stacked_frames + self.agent.nstep) * self.train.num_envs
            if self.replay.capacity < needed:
                raise ValueError(
                    f"replay.capacity={self.replay.capacity} is too small for one window of "
                    f"agent.nstep={self.agent.nstep} steps; it needs at least {needed}"
                )
        return self


class Command(Section):
    """What to do with a run. Not stored in its folder."""

    mode: Literal["train", "eval", "export"]
    run_dir: Folder | None
    resume: Folder | None
    policy: Literal["latest", "best"]
    perturb: Annotated[list[Perturbation], BeforeValidator(_as_list)]

    @model_validator(mode="after")
    def _options_fit_the_mode(self) -> Self:
        if self.perturb and self.mode != "eval":
            raise ValueError("perturb only goes with mode=eval")
        if self.policy == "best" and self.mode == "train":
            raise ValueError("policy=best only goes with mode=eval or mode=export")
        return self
