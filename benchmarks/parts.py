"""Sampling, an environment step, acting and an evaluation episode."""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import torch

from benchmarks.fixtures import build_agent, fill, random_episode
from benchmarks.timing import Job, Row, compare, time_in_turns
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.config.tasks import TIERS
from drqv2_torchrl.envs import make_env
from drqv2_torchrl.evaluation.player import EpisodeOrder, Player
from drqv2_torchrl.replay import FadingWindowSampler, WindowStorage, make_replay_buffer
from drqv2_torchrl.system.device import Compute
from tests.reference import loop as plain_loop
from tests.reference.drqv2 import PlainDrQv2

TASKS = ("cartpole_balance", "quadruped_run", "humanoid_walk")
RAYCAST_TASKS = [task for tier in TIERS.values() for task in tier if task != "reach_duplo"]
_FORWARD_JOINTS = {"cheetah": 0, "hopper": 0, "humanoid": 0, "quadruped": 0, "walker": 1}


def sampling_rows(compute: Compute) -> Iterator[Row]:
    device = compute.device

    def filled(steps: int, side: int, make_sampler: Any = lambda storage: None) -> Any:
        renders = torch.zeros(steps, 3, side, side, dtype=torch.uint8, device=device)
        storage = WindowStorage(renders, action_dim=6)
        replay = make_replay_buffer(storage, make_sampler(storage))
        fill(replay, random_episode((9, side, side), 6), steps)
        return replay

    small, large = filled(10_000, 8), filled(1_000_000, 8)
    case = "1,000,000 steps of 8×8, batch 256"
    row = compare(case, lambda: large.sample(256), lambda: small.sample(256), device, calls=200)
    yield row._replace(baseline="10,000 steps")

    fading = functools.partial(FadingWindowSampler, fading=0.9999, floor=0.1)
    small, large = (_by_priority(filled(steps, 8, fading)) for steps in (30_000, 1_000_000))
    case = "The same by priority and age, and writing priorities"
    yield compare(case, large, small, device, calls=200)._replace(baseline="30,000 steps")

    replay, episode = filled(10_000, 84), random_episode((9, 84, 84), 6)
    stacks = np.concatenate([episode["pixels"], episode["pixels"][:1]])
    rest = episode["action"].numpy(), episode["next", "reward"].numpy()[:, 0]
    episodes = [(stacks.copy(), *rest) for _ in range(20)]
    for size in (64, 512):
        yield compare(
            f"10,000 steps of 84×84, batch {size}",
            lambda size=size: replay.sample(size),
            lambda size=size: [
                torch.as_tensor(part, device=device) for part in plain_loop.sample(episodes, size)
            ],
            device,
            calls=5,
        )


def env_step_rows(compute: Compute) -> Iterator[Row]:
    for task in TASKS:
        plain = plain_loop.PlainEnv(task)
        plain.reset()
        action = np.zeros(plain.action_dim, np.float32)
        yield compare(
            task, _stepper(task), lambda p=plain, a=action: p.step(a), compute.device, calls=10
        )


def render_rows(compute: Compute) -> Iterator[Row]:
    """The cheaper renders beside the exact one, with their error over a random rollout."""
    for task in TASKS:
        jobs, pixels = {}, {}
        for quality in ("exact", "fast", "plain"):
            env = make_env(load_config([f"env={task}", f"render={quality}"]))
            env.set_seed(0)
            torch.manual_seed(0)
            pixels[quality] = env.rollout(50)["pixels"].float()
            jobs[quality] = lambda env=env: env.base_env.draw(84)
        milliseconds = time_in_turns(jobs, compute.device, calls=10)
        for quality in ("fast", "plain"):
            error = (pixels[quality] - pixels["exact"]).abs().mean()
            case = f"{task}, render={quality} (mean error {error:.2f} grey levels)"
            yield Row(case, milliseconds[quality], milliseconds["exact"], "render=exact")


def raycast_rows(compute: Compute) -> Iterator[Row]:
    """CPU time and mean error beside OpenGL, in grey levels."""
    for task in RAYCAST_TASKS:
        errors: dict[int, list[float]] = {84: [], 64: []}
        seconds = []
        for sources in random_poses(task):
            for size in errors:
                (ours, our_time), (exact, its_time) = (_timed(each.draw, size) for each in sources)
                errors[size].append(np.abs(ours - exact.astype(int)).mean())
                seconds += [(our_time, its_time)] * (size == 84)
        shown = ", ".join(f"{np.mean(each):.2f} at {size}" for size, each in errors.items())
        worst = max(max(each) for each in errors.values())
        milliseconds = 1000 * np.median(seconds, axis=0)
        yield Row(f"{task} (error {shown}, worst {worst:.2f})", *milliseconds, "render=exact")


def random_poses(task: str) -> Iterator[list[Any]]:
    """Both renderers' sources, 20 times in an episode. A body that can travel crosses the floor."""
    configs = (load_config([f"env={task}", f"render={render}"]) for render in ("raycast", "exact"))
    sources, random = [make_env(config).base_env for config in configs], np.random.default_rng(0)
    low, high = sources[0].action_low, sources[0].action_high
    for source in sources:
        source.start(0)
    for _ in range(20):
        actions = random.uniform(low, high, (49, len(low)))
        for source in sources:
            if (joint := _FORWARD_JOINTS.get(task.partition("_")[0])) is not None:
                source.physics.data.qpos[joint] += source.physics.model.geom_size[0, 0] / 25
            for action in actions:
                source.play(action)
        yield sources


def _timed(draw: Callable[[int], np.ndarray], size: int) -> tuple[np.ndarray, float]:
    start = time.process_time()
    return draw(size), time.process_time() - start


def acting_rows(compute: Compute) -> Iterator[Row]:
    for task in (TASKS[0], TASKS[-1]):
        yield from _acting_rows(task, compute)


def _acting_rows(task: str, compute: Compute) -> Iterator[Row]:
    overrides = [f"env={task}", "agent.random_steps=0", "episode_frames=100"]
    agent, device = build_agent(overrides, compute), compute.device
    policy = agent.policy
    sizes = (policy.shape.observation, policy.shape.action_dim, device)
    plain = PlainDrQv2(*sizes, feature_dim=policy.config.agent.feature_dim, random_steps=0)
    observations = policy.blank_observations(1).random_(256)
    yield compare(
        f"one action, {task}",
        lambda: agent.act(observations, 0),
        lambda: plain.act(observations[0], 0, explore=True),
        device,
        calls=50,
        warmup=5,
    )
    plain_env, order = plain_loop.PlainEnv(task, 50), EpisodeOrder(policy.snapshot(), 0, None)
    with closing(Player(policy.config, policy.shape, ())) as player:
        yield compare(
            f"50 steps of evaluation, {task}",
            lambda: player.play(order),
            lambda: plain_loop.play_episode(plain_env, lambda seen: plain.act(seen, 0, False)),
            device,
            rounds=3,
        )


def _by_priority(replay: Any) -> Job:
    priorities = 1 + torch.rand(256, device=replay.storage.device)
    return lambda: replay.update_priority(replay.sample(256)["index"], priorities)


def _stepper(task: str) -> Job:
    env = make_env(load_config([f"env={task}"]))
    current = env.reset().set("action", env.action_spec.zero())
    return lambda: env.step(current.copy())
