"""Users' own environments: what a run reads of them, and what they get wrong."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.user_code import cause, users_line
from drqv2_torchrl.envs.adapters import Entry, MisbehaviourError, open_adapter
from drqv2_torchrl.envs.gym_mujoco import camera_names, mend_rendering
from drqv2_torchrl.envs.images import is_image, rgb_squares, side_by_channel, usual_bounds
from drqv2_torchrl.envs.source import FrameSource, Outcome, what_is_read, with_shape
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import PIXELS

_SUCCESS_KEYS = ("success", "is_success")
_SCALARS = (float, int, np.floating, np.bool_)


class _View(NamedTuple):
    name: str
    draw: Callable[[int], np.ndarray]


class ExternalSource(FrameSource):
    """The agent sees the images in the observation, and `render()` only if there is none."""

    reports_success = True

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._name = config.env
        try:
            self.adapter = adapter = open_adapter(config)
        except Exception as error:
            raise self._failure("cannot be opened", error) from None
        try:
            self._inner = getattr(adapter.env, "unwrapped", adapter.env)
            mend_rendering(adapter.env, follow=config.camera == "auto")
            self.start(0)
            self._choose_entries(config)
            if config.sees_pixels:
                self.image_count = self.look(1).shape[-1] // 3
            self.describe(config, adapter.action_low, adapter.action_high, adapter.limit)
        except BaseException:
            with suppress(Exception):
                adapter.close()
            raise

    def start(self, seed: int | None) -> None:
        try:
            self.adapter.reset(seed)
        except Exception as error:
            raise self._failure("fails in reset()", error, "reset") from None

    def play(self, action: np.ndarray) -> Outcome:
        try:
            reward, terminated, truncated, info = self.adapter.step(action)
            reward = _number(reward, "the reward")
            return Outcome(reward, bool(terminated), bool(truncated), False, self._success(info))
        except Exception as error:
            raise self._failure("fails in step()", error, "step") from None

    def state(self) -> np.ndarray:
        return np.concatenate([self._read(name).ravel() for name in self._state_names])

    def look(self, size: int) -> np.ndarray:
        return side_by_channel([view.draw(size) for view in self._views])

    def draw(self, size: int) -> np.ndarray:
        return self._filmed.draw(size)[..., :3]

    def as_seen(self, image: np.ndarray, size: int) -> np.ndarray:
        """Where the space sets black and white, a recording is as observed or is finished RGB."""
        entries = [entry for v in self._views if (entry := self.adapter.entries.get(v.name))]
        if all(_has_usual_bounds(entry) for entry in entries):
            return rgb_squares(image, size)
        is_finished = image.dtype == np.uint8 and image.shape[-1] == 3
        if len(self._views) == 1 and image.shape == entries[0].shape and not is_finished:
            return rgb_squares(image, size, entries[0].bounds)
        if not is_finished:
            raise ValueError(
                "the environment's images have bounds of their own, so give uint8 RGB images, "
                "or its one image exactly as it is observed"
            )
        return rgb_squares(image, size)

    def release(self) -> None:
        try:
            self.adapter.close()
        except Exception as error:
            raise self._failure("fails in close()", error, "close") from None

    def _choose_entries(self, config: Config) -> None:
        """With `camera=own` no entry counts as an image."""
        entries, finds_images = self.adapter.entries, config.camera != "own"
        images = [n for n, entry in entries.items() if finds_images and _is_image(n, entry)]
        rendered = _View(self.adapter.render_name, self._render)
        self._views = [self._view(camera, images) for camera in config.cameras]
        self._views = self._views or [self._view(name, images) for name in images] or [rendered]
        self._filmed = self._views[0]
        if config.records_video and self._filmed.name in entries and self.adapter.can_render:
            with suppress(UserError):  # Many have only a stub, which is no reason not to train.
                self._render(1)
                self._filmed = rendered

        seen = [view.name for view in self._views]
        self._state_names = [
            name
            for name, entry in entries.items()
            if entry.may_be_state and name not in (*images, *seen)
            if not finds_images or (name not in _SUCCESS_KEYS and entry.dtype.kind != "U")
        ]
        if config.sees_state and not self._state_names:
            raise UserError(
                f"env={self._name} observes no numbers besides images.\n"
                "Use obs=pixels, or camera=own to take them all as numbers."
            )
        read = seen * config.sees_pixels + self._state_names * config.sees_state
        labels = {name: with_shape(name, entry.shape) for name, entry in entries.items()}
        for name in self._state_names * config.sees_state:
            if not np.isfinite(self._read(name)).all():
                raise UserError(f"env={self._name} gives no finite {name}{self._where('reset')}")
        shown = [labels.get(name, name) for name in seen]
        self.reads = what_is_read(config, shown, [labels[name] for name in self._state_names])
        self.leaves_out = [label for name, label in labels.items() if name not in read]

    def _view(self, camera: str | int, images: list[str]) -> _View:
        """An entry of the observation, or else a camera of its MuJoCo model."""
        entries = self.adapter.entries
        in_model = camera_names(self._inner) if self.adapter.render_name != PIXELS else []
        if isinstance(camera, int) and camera < len(images):
            camera = images[camera]
        if isinstance(camera, str) and camera in entries and len(entries[camera].shape) > 1:
            return _View(camera, functools.partial(self._observed, camera))
        if camera in in_model or (not images and camera in range(len(in_model))):
            number = in_model.index(camera) if isinstance(camera, str) else camera
            return _View(f"camera {camera}", functools.partial(self._render, camera=number))
        known = ", ".join([*images, *filter(None, in_model), "own"])
        raise UserError(f"env={self._name} has no camera {camera}; choose from {known}")

    def _observed(self, name: str, size: int) -> np.ndarray:
        entry, values = self.adapter.entries[name], self._read(name)
        if values.shape != entry.shape:
            raise self._misshapen(name, values)
        # Bytes in a space that claims floats are still grey levels.
        bounds = None if values.dtype.char == "B" != entry.dtype.char else entry.bounds
        try:
            return rgb_squares(values, size, bounds)
        except ValueError as error:
            raise UserError(
                f"env={self._name} has an unusable image in {name}: {error}{self._where('step')}\n"
                "Give its space the right bounds, or name the other images with camera=."
            ) from None

    def _render(self, size: int, camera: int | None = None) -> np.ndarray:
        try:
            if camera is not None:
                self._inner.mujoco_renderer.camera_id = camera
            if (image := self.adapter.render()) is None:
                raise NotImplementedError
            return rgb_squares(_as_array(image), size)[..., :3]  # A fourth channel is alpha.
        except NotImplementedError:
            raise UserError(
                f"env={self._name} has no image in its observation, and renders none.\n"
                'Make it with render_mode="rgb_array", or use obs=state.'
            ) from None
        except Exception as error:
            raise self._failure("fails in render()", error, "render") from None

    def _read(self, name: str) -> np.ndarray:
        entry = self.adapter.entries[name]
        try:
            values = _as_array(entry.read())
        except Exception as error:
            raise self._failure(f"gives no {name} in its observation", error, "step") from None
        if values.size != math.prod(entry.shape) or values.dtype.kind not in "biuf":
            raise self._misshapen(name, values)
        return values

    def _success(self, info: Any) -> bool | None:
        success = None
        for key in _SUCCESS_KEYS if info is not None else ():
            if (value := info.get(key, None)) is None:
                continue
            if not isinstance(value, _SCALARS) and isinstance(value, Mapping):
                value = value.get("task")  # as robomimic has it
            try:
                success = success or _number(value, key) > 0
            except MisbehaviourError:
                if (label := f"{key}, which is not one number") not in self.leaves_out:
                    self.leaves_out.append(label)
        return success

    def _misshapen(self, name: str, values: np.ndarray) -> UserError:
        return UserError(
            f"env={self._name} declares {with_shape(name, self.adapter.entries[name].shape)}, but "
            f"gives {with_shape(str(values.dtype), values.shape)}{self._where('reset', 'step')}"
        )

    def _failure(self, what: str, error: Exception, method: str | None = None) -> UserError:
        if isinstance(error, UserError):
            return error
        text = str(error) if isinstance(error, MisbehaviourError) else cause(error)
        where = self._where(method) if method and not users_line(error) else ""
        return UserError(f"env={self._name} {what}: {text}{where}")

    def _where(self, *methods: str) -> str:
        """Where they are defined, for faults that show only after they have returned."""
        kind, places = type(self._inner), []
        for name in methods:
            with suppress(AttributeError, OSError, TypeError):
                method = getattr(kind, f"_{name}", None) or getattr(kind, name)
                line = inspect.getsourcelines(method)[1]
                places.append(f"{name} is in {inspect.getsourcefile(method)}, line {line}")
        return f" ({'; '.join(places)})" if places else ""


def _is_image(name: str, entry: Entry) -> bool:
    is_called_so = name == PIXELS and len(entry.shape) > 1
    return is_called_so or is_image(entry.shape, entry.dtype, entry.bounds)


def _has_usual_bounds(entry: Entry) -> bool:
    pairs = zip(entry.bounds or (), usual_bounds(entry.dtype), strict=False)
    return all(np.all(bound == usual) for bound, usual in pairs)


def _as_array(value: Any) -> np.ndarray:
    if type(value) is np.ndarray:  # Asking whether it is a tensor is slow.
        return value
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value)


def _number(value: Any, what: str) -> float:
    if isinstance(value, _SCALARS):
        return float(value)
    if (values := _as_array(value)).size != 1 or values.dtype.kind not in "biuf":
        raise MisbehaviourError(f"{what} must be one number, not {value!r:.60}")
    return float(values.item())
