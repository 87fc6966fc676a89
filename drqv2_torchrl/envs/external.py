"""Users' own environments: a Gymnasium id, or a factory that returns a TorchRL environment."""

import inspect
import pkgutil

import numpy as np
import torch
from PIL import Image
from torchrl.envs import EnvBase

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.tasks import FACTORY_PREFIX, GYM_PREFIX
from drqv2_torchrl.envs.gymnasium_mujoco import mend_rendering
from drqv2_torchrl.envs.simulator import Outcome, Simulator
from drqv2_torchrl.errors import UserError, missing_extra
from drqv2_torchrl.keys import PIXELS
from drqv2_torchrl.user_modules import import_from_working_folder


class GymnasiumSimulator(Simulator):
    def __init__(self, config: Config, renders: bool) -> None:
        try:
            import gymnasium
        except ImportError:
            raise missing_extra(f"env={config.env}", "gym") from None
        self._name, self._spaces = config.env, gymnasium.spaces
        import_from_working_folder()
        try:
            options: dict = {"render_mode": "rgb_array"} if renders else {}
            self._env = gymnasium.make(config.env.removeprefix(GYM_PREFIX), **options)
            mend_rendering(self._env, follow=config.camera == "auto")
            self.reset(0)
            if renders:
                self.render(8)
        except (TypeError, NotImplementedError) as error:
            hint = "\nIf it cannot render, use obs=state." if renders else ""
            raise UserError(f"env={config.env}: {error!r}{hint}") from None
        except (gymnasium.error.Error, ImportError) as error:
            raise UserError(f"env={config.env}: {error}") from None
        actions = self._env.action_space
        if not isinstance(actions, gymnasium.spaces.Box) or actions.dtype.kind != "f":
            raise _discrete_actions(config.env, actions)
        self._actions = actions
        self.action_low, self.action_high = actions.low.ravel(), actions.high.ravel()
        self.episode_frames = self._env.spec.max_episode_steps if self._env.spec else None

    def reset(self, seed: int | None) -> None:
        self._observation, _ = self._env.reset(seed=seed)

    def step(self, action: np.ndarray) -> Outcome:
        shaped = action.astype(self._actions.dtype).reshape(self._actions.shape)
        self._observation, reward, terminated, truncated, _ = self._env.step(shaped)
        return Outcome(float(reward), bool(terminated), bool(truncated))

    def state(self) -> np.ndarray:
        return np.asarray(self._spaces.flatten(self._env.observation_space, self._observation))

    def render(self, size: int) -> np.ndarray:
        return _resized(np.asarray(self._env.render()), size, self._name)

    def close(self) -> None:
        self._env.close()


class FactorySimulator(Simulator):
    def __init__(self, config: Config) -> None:
        self._name = config.env
        import_from_working_folder()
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
        self.action_low = self._actions.space.low.cpu().numpy().ravel()
        self.action_high = self._actions.space.high.cpu().numpy().ravel()
        self.episode_frames = None
        self._state_keys = sorted(
            (key for key, spec in self._env.observation_spec.items(True, True)
             if key != PIXELS and spec.dtype.is_floating_point),
            key=str,
        )  # fmt: skip

    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self._env.set_seed(seed)
        self._current = self._env.reset()

    def step(self, action: np.ndarray) -> Outcome:
        shaped = torch.as_tensor(action, dtype=self._actions.dtype, device=self._actions.device)
        self._current.set(self._env.action_key, shaped.reshape(self._actions.shape))
        stepped = self._env.step(self._current)
        self._current = self._env.step_mdp(stepped)
        after = stepped["next"]
        terminated = bool(after["terminated"])
        return Outcome(float(after["reward"]), terminated, bool(after["done"]) and not terminated)

    def state(self) -> np.ndarray:
        if not self._state_keys:
            raise UserError(f"env={self._name} has no floating-point observation for obs=state")
        return np.concatenate(
            [self._current[key].cpu().numpy().ravel() for key in self._state_keys]
        )

    def render(self, size: int) -> np.ndarray:
        if PIXELS not in self._current:
            raise UserError(f'env={self._name} has no "{PIXELS}" entry to render; try obs=state')
        image = self._current[PIXELS].cpu().numpy()
        channels_first = image.ndim == 3 and image.shape[-1] != 3
        return _resized(image.transpose(1, 2, 0) if channels_first else image, size, self._name)

    def close(self) -> None:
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
