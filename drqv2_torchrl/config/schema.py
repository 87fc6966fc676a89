"""Types and ranges of the settings. The values are in conf/, and an agent's types beside it."""

import functools
import json
import re
import zlib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from drqv2_torchrl.config.tasks import built_in, canonical_task, is_external
from drqv2_torchrl.config.user_code import BUILT_IN, import_class
from drqv2_torchrl.errors import UserError

_SUFFIXES = {"": 1, "k": 1_000, "m": 1_000_000}

Fraction = Annotated[float, Field(ge=0, le=1)]
RenderQuality = Literal["exact", "raycast", "fast", "plain"]
StorageChoice = Literal["auto", "gpu", "ram", "disk"]


def read_frame_count(text: str) -> int:
    match = re.fullmatch(
        r"(\d+(?:[,_]\d{3})*(?:\.\d+)?(?:e\+?\d{1,2})?)([km]?)", text.strip().lower()
    )
    # 500.000 is half a million to some users and 500 to others.
    if match and not re.fullmatch(r"\d+\.\d{3}", match[0]):
        frames = Decimal(match[1].replace(",", "")) * _SUFFIXES[match[2]]
        if frames == int(frames):
            return int(frames)
    raise ValueError(f"{text!r} is not a frame count such as 500000, 500k or 1M")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


def _as_augmentation_list(value: Any) -> Any:
    names = [item.lower() if isinstance(item, str) else item for item in _as_list(value)]
    return [] if names in (["none"], [{"name": "none"}]) else names


def _not_empty(value: Any) -> Any:
    if value == "":  # an unset shell variable, which would mean the working folder
        raise ValueError("the folder's name is empty")
    return value


def _as_cameras(value: Any) -> Any:
    cameras = _as_list(value)
    if not cameras or not all(type(c) is str or (type(c) is int and c >= 0) for c in cameras):
        raise ValueError("expected a camera's name or number, or a list of them")
    if len(cameras) > 1 and (len({*cameras, "auto", "own"}) < len(cameras) + 2):
        raise ValueError("a list names each camera once, and auto and own stand alone")
    return cameras if len(cameras) > 1 else cameras[0]


def _as_policy(value: Any, info: ValidationInfo) -> Any:
    """A checkpoint's frame, also from its file."""
    if not isinstance(value, str) or value in ("latest", "best"):
        return value
    file, run = Path(value).expanduser(), info.data.get("run_dir") or info.data.get("resume")
    if run and file.exists() and not file.resolve().is_relative_to(run.resolve()):
        raise ValueError(f"it is not in {run}; give its own run as run_dir")
    if (name := file.name.removesuffix(".safetensors")) == "best_policy":
        return "best"
    try:
        return read_frame_count(name.removeprefix("frame_"))
    except ValueError:
        raise ValueError("expected latest, best, or a checkpoint's frame or file") from None


def _as_frames(value: Any) -> Any:
    return read_frame_count(value) if isinstance(value, str) else value


Frames = Annotated[NonNegativeInt, BeforeValidator(_as_frames)]
PositiveFrames = Annotated[PositiveInt, BeforeValidator(_as_frames)]
Folder = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(Path.expanduser)]
StoredPath = Annotated[Folder, PlainSerializer(str)]
WhichPolicy = Literal["latest", "best"] | NonNegativeInt


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        ser_json_inf_nan="constants",
    )


class AgentSettings(Section):
    """`agent.*`. Each agent's class has a subclass of this as its `Settings`."""

    name: Annotated[str, Field(min_length=1)]
    class_path: str = Field(alias="_target_")
    family: str | None = None
    """The built-in agent whose task settings and presets it has, and is compared with."""

    def check(self, config: Config) -> None:
        """Raise `ValueError` if these settings do not fit the rest of the run's."""


def agent_class(agent: Mapping[str, Any]) -> Any:
    """The class that these `agent.*` settings stand for."""
    path = agent.get("_target_")
    if not isinstance(path, str):
        raise UserError("agent._target_ is missing; it names the agent's class, as in svea.SVEA")
    if (path, agent.get("base")) == (f"{BUILT_IN}DrQv2", "sac"):
        path = f"{BUILT_IN}DrQv2SAC"
    kind = import_class(path, "agent._target_")
    settings = getattr(kind, "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, AgentSettings)):
        raise UserError(
            f"agent._target_: {path} must be a subclass of {BUILT_IN}Agent, "
            "whose Settings is a subclass of its parent's"
        )
    return kind


def _as_agent_settings(agent: Any) -> Any:
    if not isinstance(agent, dict):
        return agent
    settings = agent_class(agent).Settings
    # DrQ-v2's YAML has the keys of both its bases, and a run has those of one.
    if (base := agent.get("base")) is not None and "base" in settings.model_fields:
        if agent["_target_"].startswith(BUILT_IN) and base not in ("ddpg", "sac"):
            raise UserError(f"agent.base={base}: expected ddpg or sac")
        of_other_base = {"noise", "temperature"} - settings.model_fields.keys()
        agent = {key: value for key, value in agent.items() if key not in of_other_base}
    return settings.model_validate(agent)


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
    demos: StoredPath | None
    demo_share: Annotated[float, Field(gt=0, lt=1)]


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


class CommonSettings(Section):
    """All of a run's settings but the agent's, which only its class can check."""

    env: Annotated[str, AfterValidator(canonical_task)]
    env_kwargs: dict[str, Any]
    obs: Literal["pixels", "state", "both"]
    init_from: StoredPath | None
    preset: str
    seed: NonNegativeInt
    device: str
    precision: Literal["auto", "bfloat16", "float32"]
    render: RenderQuality
    camera: Annotated[str | int | list[str | int], BeforeValidator(_as_cameras)]
    image_size: Annotated[int, Field(ge=8, le=448)]
    frame_stack: PositiveInt
    action_repeat: PositiveInt
    episode_frames: PositiveFrames | None
    aug: Annotated[list[str | dict[str, Any]], BeforeValidator(_as_augmentation_list)]
    train: TrainConfig
    replay: ReplayConfig
    eval: EvalConfig
    checkpoint: CheckpointConfig
    log: LogConfig

    @model_validator(mode="after")
    def _arguments_are_wanted(self) -> Self:
        if self.env_kwargs and not is_external(self.env):
            raise ValueError(f"env_kwargs is for gym: and factory: environments, not {self.env}")
        if self.env_kwargs != json.loads(json.dumps(self.env_kwargs)):
            raise ValueError("env_kwargs must read back as stored: no nan, and only text as keys")
        return self

    def require_pixels(self, because: str) -> None:
        if not self.sees_pixels:
            raise ValueError(f"{because}, so it needs obs=pixels or obs=both")

    def steps(self, frames: int) -> int:
        """The agent's steps it takes to play at least `frames` frames."""
        return -(-frames // self.action_repeat)

    def frames(self, steps: int) -> int:
        return steps * self.action_repeat

    @property
    def sees_pixels(self) -> bool:
        return self.obs != "state"

    @property
    def sees_state(self) -> bool:
        return self.obs != "pixels"

    @property
    def cameras(self) -> list[str | int]:
        """Those that were asked for by name or number."""
        return [] if self.camera in ("auto", "own") else _as_list(self.camera)

    @property
    def stacked_frames(self) -> int:
        """States are complete, so only pixels are stacked."""
        return self.frame_stack if self.sees_pixels else 1

    @property
    def wanted_precision(self) -> str:
        """Grey levels are exact in bfloat16, but it cannot tell a state of 100.2 from 100."""
        return "float32" if (self.precision, self.obs) == ("auto", "state") else self.precision

    @property
    def records_video(self) -> bool:
        wanted = self.sees_pixels if self.eval.video == "auto" else self.eval.video
        return wanted and self.eval.episodes > 0

    @property
    def casts_rays(self) -> bool:
        """Users' own environments draw themselves, whatever `render` is."""
        return self.render == "raycast" and not is_external(self.env)

    @property
    def renders(self) -> bool:
        return self.sees_pixels or self.records_video


def _without_small_preset() -> set[str]:
    return {*built_in("agent")} - {*built_in("preset_for_family/small")}


class Config(CommonSettings):
    """One run's settings: the contents of its config.yaml."""

    agent: Annotated[SerializeAsAny[AgentSettings], BeforeValidator(_as_agent_settings)]

    @model_validator(mode="after")
    def _agent_fits(self) -> Self:
        family = self.agent.family
        if self.preset == "small" and family in _without_small_preset():
            raise ValueError(f"preset=small has no values for agent={family}; use preset=quick")
        self.agent.check(self)
        return self


class Background(Section):
    folder: Folder | None = None
    floor: bool = False

    def __str__(self) -> str:
        """As in the names of its scores' files, where easy/videos must not replace hard/videos."""
        parts = ["background", *["floor"] * self.floor]
        if folder := self.folder and self.folder.resolve():
            parts += [re.sub(r"[^\w-]", "-", folder.name), f"{zlib.crc32(bytes(folder)):08x}"]
        return "_".join(parts)


Perturbation = Literal["colors", "lighting", "camera"] | Background


class Command(Section):
    """What to do with a run. Not stored in its folder."""

    mode: Literal["train", "eval", "export"]
    run_dir: Folder | None
    resume: Folder | None
    policy: Annotated[WhichPolicy, BeforeValidator(_as_policy)]
    record: Folder | None
    perturb: Annotated[
        list[Literal["colors", "lighting", "camera", "background"]], BeforeValidator(_as_list)
    ]
    background: Background

    @property
    def perturbations(self) -> list[Perturbation]:
        return [self.background if kind == "background" else kind for kind in self.perturb]

    @model_validator(mode="after")
    def _options_fit_the_mode(self) -> Self:
        for key in ("perturb", "record"):
            if getattr(self, key) and self.mode != "eval":
                raise ValueError(f"{key} only goes with mode=eval")
        if self.background != Background() and "background" not in self.perturb:
            raise ValueError("background.folder and background.floor need perturb=background")
        if self.policy != "latest" and self.mode == "train":
            raise ValueError(f"policy={self.policy} only goes with mode=eval or mode=export")
        return self


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `flatten`."""
    settings: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, leaf = key.split(".")
        functools.reduce(lambda at, name: at.setdefault(name, {}), sections, settings)[leaf] = value
    return settings
