"""Small Gymnasium environments, for `env=gym:gym_envs:NAME-v0`. A bar must come to the middle."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

IMAGE, UNIT = Box(0, 255, (16, 16, 3), np.uint8), Box(-1, 1, (1,))


def registered(kind):
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=14)
    return kind


@registered
class Seen(gymnasium.Env):
    """It observes an image, and cannot render."""

    observation_space, action_space = IMAGE, UNIT

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.frame = self.np_random.uniform(-1, 1), 0
        return self.observation(), {}

    def step(self, action):
        self.place, self.frame = np.clip(self.place + action[0] / 4, -1, 1), self.frame + 1
        return self.observation(), 1 - np.abs([self.place]), False, False, self.info()

    def observation(self):
        image = np.zeros(IMAGE.shape, np.uint8)
        image[:, round(7.5 * (self.place + 1))] = 255
        return image

    def info(self):
        return {}


@registered
class Spectated(Seen):
    """Its render is blank."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def render(self):
        return np.full((20, 30, 4), 90, np.uint8)


@registered
class Goal(Spectated):
    """Only the third frame of an episode that starts on the right succeeds."""

    observation_space = Dict(arm=Dict(place=UNIT, wrist=IMAGE), front=IMAGE)

    def observation(self):
        image = super().observation()
        self.first = self.place if self.frame == 0 else self.first
        return {"arm": {"place": np.float32([self.place]), "wrist": image // 5}, "front": image}

    def info(self):
        return {"is_success": np.array([1.0])} if self.frame == 3 and self.first > 0 else {}


@registered
class OneRobot(Seen):
    """All instances move one bar. It notes how far each episode had come when it was reset."""

    opened, place, frame, resets_at = 0, 0.0, 0, []

    def __init__(self):
        type(self).opened += 1

    def __setattr__(self, name, value):
        if name == "frame" and value == 0:
            self.resets_at.append(self.frame)
        target = type(self) if name in ("place", "frame") else None
        setattr(target, name, value) if target else super().__setattr__(name, value)


@registered
class Unseeded(Seen):
    def reset(self, *, seed=None, options=None):
        return super().reset()


@registered
class Argued(Seen):
    def __init__(self, task):
        self.task = task


@registered
class Given(Argued):
    """It observes what the test hands it."""

    value = None

    def observation(self):
        return self.value


@registered
class Faulty(Seen):
    def __init__(self, fault):
        self.fault = fault
        if fault == "constructor":
            raise ConnectionError("no robot")

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        return result[0] if self.fault == "old reset" else result

    def step(self, action):
        seen, reward, *rest = super().step(action)
        if self.fault == "exception":
            raise RuntimeError("the gripper jammed")
        return {
            "old step": (seen, reward, False, {}),
            "shape": (seen[:8], reward, *rest),
            "rewards": (seen, [1.0, 2.0], *rest),
        }[self.fault]


def make(name="Goal"):
    return gymnasium.make(f"{name}-v0", disable_env_checker=True)
