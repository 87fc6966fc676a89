"""Recorded episodes, one NumPy archive each. docs/environments.md has the format."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs.images import rgb_squares
from drqv2_torchrl.envs.source import EnvShape, FrameSource, to_bounds
from drqv2_torchrl.errors import UserError, nearest_names
from drqv2_torchrl.keys import ACTION, PIXELS, STATE
from drqv2_torchrl.system.files import atomic

AsSeen = Callable[[np.ndarray, int], np.ndarray]

_ARRAYS = (PIXELS, STATE, ACTION, "reward", "terminated", "action_repeat")
_ROUNDING = 1e-4  # of an action's half range


class Recording:
    """One episode, from its first observation. A run from states that films also records images."""

    def __init__(self, config: Config, source: FrameSource, first: TensorDictBase) -> None:
        self._config, self._source, self._terminated = config, source, False
        self._arrays: dict[str, list[Any]] = defaultdict(list)
        self._observe(first)

    def add(self, action: Tensor, following: TensorDictBase) -> None:
        if following["diverged"]:  # What it led to means nothing.
            return
        low, high = self._source.action_low, self._source.action_high
        self._arrays[ACTION].append(to_bounds(action.clamp(-1, 1).numpy(), low, high))
        self._arrays["reward"].append(following["reward"].item())
        self._terminated = bool(following["terminated"])
        self._observe(following)

    def write(self, path: Path) -> None:
        arrays: dict[str, Any] = {**self._arrays, "terminated": self._terminated}
        with atomic(path, keep_other=True) as partial, partial.open("wb") as file:
            np.savez_compressed(file, action_repeat=self._config.action_repeat, **arrays)

    def _observe(self, current: TensorDictBase) -> None:
        config = self._config
        if config.sees_state:
            self._arrays[STATE].append(current[STATE].numpy())
        if config.sees_pixels:
            newest = current[PIXELS].chunk(config.frame_stack)[-1].movedim(0, -1).numpy()
        elif config.renders:
            newest = self._source.look(config.image_size)
        else:
            return
        images = np.stack(np.split(newest, newest.shape[-1] // 3, axis=-1))
        self._arrays[PIXELS].append(images if len(images) > 1 else images[0])


def read_demos(
    folder: Path, config: Config, shape: EnvShape, as_seen: AsSeen = rgb_squares
) -> list[TensorDict]:
    """Each episode as the transitions that the run's own environment would have given."""
    if not folder.is_dir():
        raise UserError(f"replay.demos={folder} is not a folder")
    files = sorted(f for f in folder.iterdir() if f.suffix.lower() == ".npz" and f.name[0] != ".")
    if not files:
        raise UserError(f"replay.demos={folder} holds no .npz file")
    episodes = []
    for file in files:
        try:
            episodes.append(_transitions(_arrays_in(file), config, shape, as_seen))
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"replay.demos: {file}: {error}") from None
    return episodes


def _arrays_in(file: Path) -> dict[str, np.ndarray]:
    if not zipfile.is_zipfile(file):
        raise ValueError("it is damaged, or not an archive such as numpy.savez writes")
    with np.load(file, allow_pickle=False) as archive:
        arrays = {name.lower(): np.asarray(archive[name]) for name in archive}
    for name, values in arrays.items():
        if name not in _ARRAYS:
            raise ValueError(f"the format has no array {name}. {nearest_names(name, _ARRAYS)}")
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise ValueError(f"{name} must hold finite numbers")
    return arrays


def _transitions(
    arrays: dict[str, np.ndarray], config: Config, shape: EnvShape, as_seen: AsSeen
) -> TensorDict:
    needed = [ACTION, "reward", *[PIXELS] * config.sees_pixels, *[STATE] * config.sees_state]
    if lacking := [name for name in needed if name not in arrays]:
        raise ValueError(f"it has no {lacking[0]}, which a run with obs={config.obs} needs")
    repeat = _shaped(arrays.get("action_repeat", np.ones(1)), "action_repeat", 1, 1).item()
    if repeat != config.action_repeat:
        raise ValueError(
            f"each of its steps is {repeat:g} of the environment's, by its action_repeat array or "
            f"the lack of one, but this run has action_repeat={config.action_repeat}"
        )
    if not (steps := len(np.atleast_1d(arrays[ACTION]))):
        raise ValueError("it has no step")
    seen = {}
    if config.sees_pixels:
        seen[PIXELS] = _renders(arrays[PIXELS], steps + 1, config, shape, as_seen)
    if config.sees_state:
        seen[STATE] = _shaped(arrays[STATE], STATE, steps + 1, shape.state or shape.observation[0])
    is_last = np.arange(steps)[:, None] == steps - 1
    entries: dict[Any, np.ndarray] = {
        **{key: values[:-1] for key, values in seen.items()},
        **{("next", key): values[1:] for key, values in seen.items()},
        ACTION: _normalised(_shaped(arrays[ACTION], ACTION, steps, shape.action_dim), shape),
        ("next", "reward"): _shaped(arrays["reward"], "reward", steps, 1),
        ("next", "done"): is_last,
        ("next", "terminated"): is_last & _terminated(arrays.get("terminated"), steps),
    }
    return TensorDict({key: torch.from_numpy(values) for key, values in entries.items()}, [steps])


def _shaped(values: np.ndarray, name: str, rows: int, columns: int) -> np.ndarray:
    if len(np.atleast_1d(values)) != rows or values.size != rows * columns:
        raise ValueError(f"{name} is shaped {list(values.shape)}, not {[rows, columns]}")
    return values.reshape(rows, columns).astype(np.float32)


def _renders(
    pixels: np.ndarray, rows: int, config: Config, shape: EnvShape, as_seen: AsSeen
) -> np.ndarray:
    if pixels.ndim < 3 or len(pixels) != rows:
        raise ValueError(
            f"{PIXELS} is shaped {list(pixels.shape)}, but needs {rows} images: "
            "one before each action, and one after the last"
        )
    channels, size, _ = shape.observation
    try:
        renders = np.stack([as_seen(each, size).transpose(2, 0, 1) for each in pixels])
    except ValueError as error:
        raise ValueError(f"{PIXELS}: {error}") from None
    if (found := renders.shape[1] // 3) != (cameras := channels // config.frame_stack // 3):
        raise ValueError(f"{PIXELS} has {found} images a step, but the run sees {cameras}")
    return renders


def _normalised(actions: np.ndarray, shape: EnvShape) -> np.ndarray:
    low, high = np.array(shape.action_low), np.array(shape.action_high)
    half_range = (high - low) / 2
    scaled = (actions - low - half_range) / np.where(half_range > 0, half_range, 1)
    if (beyond := np.abs(scaled) > 1 + _ROUNDING).any():
        step, element = np.argwhere(beyond)[0]
        raise ValueError(
            f"{ACTION}[{step}, {element}] is {actions[step, element]:g}, outside the task's bounds "
            f"of {low[element]:g} and {high[element]:g}"
        )
    return scaled.clip(-1, 1).astype(np.float32)


def _terminated(flags: np.ndarray | None, steps: int) -> bool:
    if flags is None:
        return False
    *earlier, last = _shaped(flags, "terminated", 1 if flags.size == 1 else steps, 1)[:, 0]
    if any(earlier):
        raise ValueError("it terminates before its last step; a file holds one episode")
    return bool(last)
