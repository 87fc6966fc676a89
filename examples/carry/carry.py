"""A sparse task of your own. docs/environments.md walks through it.

A hand must pick up a puck, by touching it, and carry it to a goal. Only a camera sees the puck.
`python carry.py DIR` writes ten scripted demonstrations.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

SIDE, SPEED, GOAL = 32, 0.15, np.array([0.6, 0.0])
PIXELS = np.stack(np.meshgrid(*[np.linspace(-1.2, 1.2, SIDE)] * 2), axis=-1)


class Carry(gymnasium.Env):
    observation_space = Dict(camera=Box(0, 255, (SIDE, SIDE, 3), np.uint8), hand=Box(-1, 1, (2,)))
    action_space = Box(-1, 1, (2,))

    def __init__(self, radius=0.2):
        self.radius = radius

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # Drawing from this generator alone lets a run resume exactly.
        self.hand = self.np_random.uniform(-1, 1, 2)
        self.puck = self.np_random.uniform([-0.9, -0.9], [-0.3, 0.9])
        self.is_held = False
        return self.observe(), {}

    def step(self, action):
        self.hand = np.clip(self.hand + SPEED * action, -1, 1)
        self.is_held |= np.linalg.norm(self.hand - self.puck) < self.radius
        if self.is_held:
            self.puck = self.hand
        success = np.linalg.norm(self.puck - GOAL) < self.radius
        return self.observe(), 10.0 * success, success, False, {"success": success}

    def observe(self):
        places = (self.puck, GOAL, self.hand)  # red, green and blue
        distances = np.stack([np.linalg.norm(PIXELS - at, axis=-1) for at in places], axis=-1)
        camera = 255 * np.clip(3 - 3 * distances / self.radius, 0, 1)
        return {"camera": camera.astype(np.uint8), "hand": self.hand.astype(np.float32)}


gymnasium.register("Carry-v0", Carry, max_episode_steps=50)


def demonstrate(seed):
    env = Carry()
    seen, actions, rewards, terminated = [env.reset(seed=seed)[0]], [], [], False
    while not terminated:
        target = GOAL if env.is_held else env.puck
        actions.append(np.clip((target - env.hand) / SPEED, -1, 1))
        observation, reward, terminated, _, _ = env.step(actions[-1])
        seen.append(observation)
        rewards.append(reward)
    pixels, hands = ([each[key] for each in seen] for key in ("camera", "hand"))
    return {"pixels": pixels, "observation": hands, "action": actions, "reward": rewards}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for seed in range(10):
        np.savez_compressed(folder / f"{seed}.npz", **demonstrate(seed), terminated=True)
