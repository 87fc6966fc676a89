"""dm_control, a replay of whole stacks and a training loop, as they are usually written."""

import time
from collections import deque

import numpy as np
from dm_control import suite
from dm_control.suite.wrappers import action_scale

from tests.reference.drqv2 import PlainDrQv2


class PlainEnv:
    def __init__(self, name, episode_steps=500):
        domain, task = name.split("_", 1)
        self.env = action_scale.Wrapper(suite.load(domain, task), -1.0, 1.0)
        self.camera = 2 if domain == "quadruped" else 0
        self.action_dim = self.env.action_spec().shape[0]
        self.episode_steps = episode_steps

    def render(self):
        return self.env.physics.render(84, 84, self.camera).transpose(2, 0, 1).copy()

    def reset(self):
        self.env.reset()
        self.steps = 0
        self.frames = deque([self.render()] * 3, maxlen=3)
        return np.concatenate(self.frames)

    def step(self, action):
        reward = sum(self.env.step(action).reward or 0.0 for _ in range(2))
        self.steps += 1
        self.frames.append(self.render())
        return np.concatenate(self.frames), reward, self.steps == self.episode_steps


def play_episode(env, choose_action):
    """Arrays of the episode's observations, actions and rewards."""
    observations, actions, rewards, done = [env.reset()], [], [], False
    while not done:
        actions.append(choose_action(observations[-1]))
        observation, reward, done = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
    return np.stack(observations), np.stack(actions), np.array(rewards, np.float32)


def sample(episodes, batch_size=256, nstep=3, gamma=0.99):
    windows = []
    for _ in range(batch_size):
        observations, actions, rewards = episodes[np.random.randint(len(episodes))]
        t = np.random.randint(len(actions) - nstep + 1)
        reward = np.float32([sum(gamma**i * rewards[t + i] for i in range(nstep))])
        discount = np.float32([gamma**nstep])
        windows.append((observations[t], actions[t], reward, discount, observations[t + nstep]))
    return [np.stack(column) for column in zip(*windows, strict=True)]


def seconds_per_episode(name, device, episode_steps, count):
    """Train after one episode without updates, and time each further episode."""
    env = PlainEnv(name, episode_steps)
    agent = PlainDrQv2((9, 84, 84), env.action_dim, device, random_steps=0)
    episodes = []

    def act_and_learn(observation):
        action = agent.act(observation, 0, explore=True)
        if episodes and env.steps % 2 == 0:
            agent.update(*sample(episodes), 0)
        return action

    seconds = []
    for _ in range(count + 1):
        start = time.perf_counter()
        episodes.append(play_episode(env, act_and_learn))
        seconds.append(time.perf_counter() - start)
    return seconds[1:]
