"""Users' own environments: a Gymnasium id, or a factory that returns a TorchRL environment."""

import functools
import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchrl.envs import EnvBase

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.tasks import FACTORY_PREFIX, GYM_PREFIX
from drqv2_torchrl.config.user_code import import_from
from drqv2_torchrl.envs.source import FrameSource, Outcome
from drqv2_torchrl.errors import UserError, missing_extra
from drqv2_torchrl.keys import PIXELS

_RENDERING_MODULE = "gymnasium.envs.mujoco.mujoco_rendering"


class GymnasiumSource(FrameSource):
    def __init__(self, config: Config) -> None:
        super().__init__()
        renders = config.renders
        try:
            import gymnasium
        except ImportError:
            raise missing_extra(f"env={config.env}", "gym") from None
        self._name, self._spaces = config.env, gymnasium.spaces
        import_from(Path.cwd())
        try:
            options: dict = {"render_mode": "rgb_array"} if renders else {}
            self._env = gymnasium.make(config.env.removeprefix(GYM_PREFIX), **options)
            mend_rendering(self._env, follow=config.camera == "auto")
            self.start(0)
            if renders:
                self.draw(8)
        except (TypeError, NotImplementedError) as error:
            hint = "\nIf it cannot render, use obs=state." if renders else ""
            raise UserError(f"env={config.env}: {error!r}{hint}") from None
        except (gymnasium.error.Error, ImportError) as error:
            raise UserError(f"env={config.env}: {error}") from None
        actions = self._env.action_space
        if not isinstance(actions, gymnasium.spaces.Box) or actions.dtype.kind != "f":
            raise _discrete_actions(config.env, actions)
        self._actions = actions
        limit = self._env.spec.max_episode_steps if self._env.spec else None
        self.describe(config, actions.low.ravel(), actions.high.ravel(), limit)

    def start(self, seed: int | None) -> None:
        self._observation, _ = self._env.reset(seed=seed)

    def play(self, action: np.ndarray) -> Outcome:
        shaped = action.astype(self._actions.dtype).reshape(self._actions.shape)
        self._observation, reward, terminated, truncated, _ = self._env.step(shaped)
        return Outcome(float(reward), bool(terminated), bool(truncated))

    def state(self) -> np.ndarray:
        return np.asarray(self._spaces.flatten(self._env.observation_space, self._observation))

    def draw(self, size: int) -> np.ndarray:
        return _resized(np.asarray(self._env.render()), size, self._name)

    def release(self) -> None:
        self._env.close()


class FactorySource(FrameSource):
    """Around the user's environment, which may keep its state in its TensorDicts."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._name = config.env
        import_from(Path.cwd())
        try:
            factory = pkgutil.resolve_name(config.env.removeprefix(FACTORY_PREFIX))
            inspect.signature(factory).bind()  # it is called without arguments
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise UserError(f"env={config.env}: {error}") from None
        self._env = factory()
        if not isinstance(self._env, EnvBase) or self._env.batch_size:
            raise UserError(f"env={config.env} must return one unbatched TorchRL environment")
        mend_rendering(self._env, follow=config.camera == "auto")
        self._actions = self._env.action_spec
        if not (self._actions.dtype and self._actions.dtype.is_floating_point):
            raise _discrete_actions(config.env, type(self._actions).__name__)
        self._observed_keys = sorted(
            (key for key, spec in self._env.observation_spec.items(True, True)
             if key != PIXELS and spec.dtype.is_floating_point),
            key=str,
        )  # fmt: skip
        bounds = (self._actions.space.low, self._actions.space.high)
        low, high = (bound.cpu().numpy().ravel() for bound in bounds)
        self.describe(config, low, high, limit=None)

    def start(self, seed: int | None) -> None:
        if seed is not None:
            self._env.set_seed(seed)
        self._current = self._env.reset()

    def play(self, action: np.ndarray) -> Outcome:
        shaped = torch.as_tensor(action, dtype=self._actions.dtype, device=self._actions.device)
        self._current.set(self._env.action_key, shaped.reshape(self._actions.shape))
        stepped = self._env.step(self._current)
        self._current = self._env.step_mdp(stepped)
        after = stepped["next"]
        terminated = bool(after["terminated"])
        return Outcome(float(after["reward"]), terminated, bool(after["done"]) and not terminated)

    def state(self) -> np.ndarray:
        if not self._observed_keys:
            raise UserError(f"env={self._name} has no floating-point observation for obs=state")
        return np.concatenate(
            [self._current[key].cpu().numpy().ravel() for key in self._observed_keys]
        )

    def draw(self, size: int) -> np.ndarray:
        if PIXELS not in self._current:
            raise UserError(f'env={self._name} has no "{PIXELS}" entry to render; try obs=state')
        image = self._current[PIXELS].cpu().numpy()
        channels_first = image.ndim == 3 and image.shape[-1] != 3
        return _resized(image.transpose(1, 2, 0) if channels_first else image, size, self._name)

    def release(self) -> None:
        self._env.close(raise_if_closed=False)


def _discrete_actions(name: str, space: object) -> UserError:
    return UserError(
        f"env={name} has discrete actions ({space}); these agents need continuous ones"
    )


def _resized(image: np.ndarray, size: int, name: str) -> np.ndarray:
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[-1] != 3:
        raise UserError(f"env={name} must render uint8 RGB images, not {image.dtype} {image.shape}")
    if image.shape[:2] == (size, size):
        return image
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BOX))


def mend_rendering(env: Any, follow: bool) -> None:
    """For any environment; those without Gymnasium's MuJoCo renderer inside stay as they are."""
    if _RENDERING_MODULE in sys.modules:
        _keep_viewers_in_their_own_contexts()
        if follow:
            _follow_the_robot(getattr(env, "unwrapped", None))


def _follow_the_robot(env: Any) -> None:
    """Unless a camera is named, Gymnasium 1.4 uses a free one, which the robot runs away from."""
    import mujoco

    if not hasattr(env, "mujoco_renderer"):
        return
    asked_for = [getattr(env, name, None) for name in ("camera_id", "camera_name")]
    asked_for.append(env.spec and env.spec.kwargs.get("default_camera_config"))
    track = mujoco.mj_name2id(env.mujoco_renderer.model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
    if track >= 0 and all(choice is None for choice in asked_for):
        env.mujoco_renderer.camera_id = track


@functools.cache
def _keep_viewers_in_their_own_contexts() -> None:
    """A viewer draws and frees in whichever OpenGL context is current, which may be another's.

    The class itself is changed, since wrappers and factories also render where we cannot step in.
    """
    viewer_class = sys.modules[_RENDERING_MODULE].OffScreenViewer
    render, free = viewer_class.render, viewer_class.free

    def render_in_own_context(viewer: Any, *arguments: Any, **options: Any) -> Any:
        viewer.make_context_current()
        return render(viewer, *arguments, **options)

    def free_in_own_context(viewer: Any) -> None:
        if objects := vars(viewer).pop("con", None):
            with viewer.opengl_context.as_current():
                objects.free()
            free(viewer)

    viewer_class.render = render_in_own_context
    # Its own close also shuts GLFW down, with every other viewer's context.
    viewer_class.free = viewer_class.close = free_in_own_context
