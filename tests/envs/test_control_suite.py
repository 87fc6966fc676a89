"""dm_control tasks, with real physics and a real renderer."""

import functools
import importlib
import warnings
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import torch
from torchrl.envs import (
    CatFrames,
    DMControlEnv,
    GrayScale,
    PendulumEnv,
    TransformedEnv,
    check_env_specs,
)

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.config.tasks import TIERS
from drqv2_torchrl.envs import ActionRepeat, Render, make_env, opengl
from drqv2_torchrl.errors import UserError

CHEAP = {"render": "plain", "image_size": 32}


@functools.cache
def default_config():
    return load_config()


def opened(task, perturb=(), **settings):
    config = default_config().model_copy(update={"env": task, **settings})
    return closing(make_env(config, perturb=perturb))


def dm_control(module):
    opengl.prepare_import(needs_renderer=True)
    with warnings.catch_warnings():
        return importlib.import_module(f"dm_control.{module}")


def random_actions(env, steps):
    generator = torch.Generator().manual_seed(0)
    return torch.rand(steps, *env.action_spec.shape, generator=generator) * 2 - 1


def episode(env, seed, steps):
    env.set_seed(seed)
    actions = iter(random_actions(env, steps))
    return env.rollout(
        steps, lambda current: current.set("action", next(actions)), trust_policy=True
    )


def physics_of(env):
    return env.base_env._env.physics


@pytest.mark.parametrize(
    ("task", "camera"), [("cartpole_swingup", 0), ("quadruped_walk", 2), ("reach_duplo", None)]
)
def test_pixels_and_rewards_equal_dm_controls_own(task, camera):
    with opened(task) as env:
        ours, actions = episode(env, seed=5, steps=3), random_actions(env, 3)

    if camera is None:
        own = dm_control("manipulation").load("reach_duplo_vision", seed=5)
    else:
        own = dm_control("suite").load(*task.split("_"), task_kwargs={"random": 5})

    def picture(time_step):
        if camera is None:
            return time_step.observation["front_close"][0].transpose(2, 0, 1)
        return own.physics.render(84, 84, camera).transpose(2, 0, 1)

    spec = own.action_spec()
    assert (spec.minimum == -spec.maximum).all() == (task != "quadruped_walk")
    frames = [picture(own.reset())] * 3
    for step, action in zip(ours, actions.double().numpy(), strict=True):
        np.testing.assert_array_equal(step["pixels"], np.concatenate(frames[-3:]))
        scaled = spec.minimum + (action + 1) / 2 * (spec.maximum - spec.minimum)
        first, second = own.step(scaled), own.step(scaled)
        frames.append(picture(second))
        np.testing.assert_array_equal(step["next", "pixels"], np.concatenate(frames[-3:]))
        assert step["next", "reward"].item() == np.float32(first.reward + second.reward)
    own.physics.free()


@pytest.mark.parametrize("task", ["cartpole_swingup", "reach_duplo"])
def test_it_is_torchrls_environment_under_three_transforms(task):
    with opened(task, **CHEAP) as env:
        assert isinstance(env, TransformedEnv) and isinstance(env.base_env, DMControlEnv)
        kinds = (ActionRepeat, Render, CatFrames)
        assert all(isinstance(*pair) for pair in zip(env.transform, kinds, strict=True))


def test_the_transforms_give_the_same_on_a_stock_environment():
    with opened("cartpole_swingup", image_size=32) as env:
        ours = episode(env, seed=0, steps=3)
    stock = DMControlEnv("cartpole", "swingup")
    with closing(TransformedEnv(stock, ActionRepeat(2))) as env:
        env.append_transform(Render(lambda size: stock.physics.render(size, size, 0), 32))
        stock.task.random.seed(0)
        actions = iter(ours["action"].double())
        theirs = env.rollout(3, lambda now: now.set("action", next(actions)), trust_policy=True)
    stock.physics.free()
    assert torch.equal(theirs["next", "pixels"], ours["next", "pixels"][:, -3:])
    torch.testing.assert_close(theirs["next", "reward"], ours["next", "reward"])


def test_a_repeat_hands_on_the_state_of_an_environment_that_keeps_none():
    def played(frames, steps):
        env = TransformedEnv(PendulumEnv(), ActionRepeat(frames))
        env.set_seed(0)
        return env.rollout(steps, lambda now: now.set("action", torch.ones(1)), trust_policy=True)

    singly, repeated = played(1, 6)["next"], played(3, 2)["next"]
    torch.testing.assert_close(repeated["th"], singly["th"][2::3])
    torch.testing.assert_close(repeated["reward"], singly["reward"].view(2, 3, 1).sum(1))


@pytest.mark.parametrize("task", ["cartpole_swingup", "reach_duplo"])
def test_a_step_renders_once(task):
    with opened(task, action_repeat=4, **CHEAP) as env:
        current = env.reset()
        import mujoco  # only now that a renderer is chosen

        with mock.patch("mujoco.mjr_render", wraps=mujoco.mjr_render) as render:
            env.rollout(3, auto_reset=False, tensordict=current)
    assert render.call_count == 3


@pytest.mark.parametrize(
    ("task", "limit", "frames", "steps"),
    [
        ("cartpole_balance", None, 1000, 34),
        ("cartpole_balance", 70, 70, 3),
        ("reach_duplo", None, 250, 9),
    ],
)
def test_a_repeat_stops_at_the_time_limit_which_is_no_termination(task, limit, frames, steps):
    with opened(task, obs="state", action_repeat=30, episode_frames=limit) as env:
        env.base_env.play = mock.Mock(wraps=env.base_env.play)
        played = episode(env, seed=0, steps=100)["next"]
        assert env.base_env.play.call_count == frames
    assert played["truncated"][:, 0].tolist() == [False] * (steps - 1) + [True]
    assert not played["terminated"].any()


@pytest.mark.parametrize("task", [task for tasks in TIERS.values() for task in tasks])
def test_every_task_opens_and_steps(task):
    with opened(task, **CHEAP) as env:
        step = episode(env, seed=0, steps=1)[0]["next"]
        assert env.episode_frames == (250 if task == "reach_duplo" else 1000)
    assert (step["pixels"].shape, step["pixels"].dtype) == ((9, 32, 32), torch.uint8)
    assert step["pixels"].float().std() > 5
    assert 0 <= step["reward"] <= 2


@pytest.mark.parametrize(
    ("task", "obs"),
    [
        ("finger_turn_hard", "pixels"),
        ("reach_duplo", "pixels"),
        ("point_mass_hard", "state"),
        ("quadruped_walk", "state"),
    ],
)
def test_an_episode_depends_only_on_its_seed(task, obs):
    with opened(task, obs=obs, **CHEAP) as fresh, opened(task, obs=obs, **CHEAP) as used:
        other = episode(used, seed=1, steps=4)
        expected = episode(fresh, seed=2, steps=4)
        assert (episode(used, seed=2, steps=4) == expected).all()
        assert not (other == expected).all()


@pytest.mark.parametrize("task", ["reacher_easy", "reach_duplo"])
def test_without_set_seed_the_settings_seed_decides(task):
    with opened(task, seed=3, **CHEAP) as env:
        assert torch.equal(env.reset()["pixels"], episode(env, seed=3, steps=1)["pixels"][0])


@pytest.mark.parametrize("obs", ["pixels", "state"])
def test_specs_describe_what_it_returns(obs):
    with opened("cup_catch", obs=obs, **CHEAP) as env:
        check_env_specs(env)


def test_a_diverged_episode_is_truncated_and_the_next_is_sound(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log file
    with opened("cartpole_swingup", obs="state") as env:
        expected, current = episode(env, seed=0, steps=3), env.reset()
        physics_of(env).data.qvel[:] = 1e20
        step = env.rand_step(current)["next"]
        flags = [step[key].item() for key in ("diverged", "done", "truncated", "terminated")]
        assert flags == [True, True, True, False]
        assert step["observation"].isfinite().all()
        assert (episode(env, seed=0, steps=3) == expected).all()


@pytest.mark.parametrize("kind", ["colors", "lighting", "camera"])
@pytest.mark.parametrize("task", ["cartpole_swingup", "walker_walk"])
def test_a_perturbation_is_seeded_and_changes_only_pixels(task, kind):
    with opened(task, **CHEAP) as clean, opened(task, [kind], **CHEAP) as perturbed:
        first = episode(perturbed, seed=1, steps=2)
        episode(perturbed, seed=2, steps=1)
        assert (episode(perturbed, seed=1, steps=2) == first).all()
        plain = episode(clean, seed=1, steps=2)
        np.testing.assert_array_equal(physics_of(perturbed).state(), physics_of(clean).state())
    assert torch.equal(first["next", "reward"], plain["next", "reward"])
    difference = (first["next", "pixels"][-1].float() - plain["next", "pixels"][-1]).abs()
    assert (difference.view(3, -1).mean(1) > 0.5).all()  # in each frame, the episode's first too


@pytest.mark.parametrize("task", ["cartpole_swingup", "walker_walk"])
def test_fast_rendering_is_within_a_grey_level_on_average(task):
    with opened(task) as exact, opened(task, render="fast") as fast:
        one, other = (
            episode(env, seed=0, steps=2)["next", "pixels"].float() for env in (exact, fast)
        )
    assert 0 < (one - other).abs().mean() < 1


def test_an_unknown_task_is_refused_with_the_nearest_names():
    with pytest.raises(UserError, match="cheetah_run"):
        opened("cheeta_run")


def test_the_stack_is_torchrls_also_after_an_inserted_transform():
    rollouts = []
    for is_stock in (False, True):
        env = make_env(load_config(["image_size=16", "render=plain", "episode_frames=8"]))
        if is_stock:
            env.transform.pop()
            env.append_transform(CatFrames(N=3, dim=-3, in_keys=["pixels"], padding="same"))
        env.insert_transform(2, GrayScale())
        env.set_seed(0)
        torch.manual_seed(0)
        rollouts.append(env.rollout(7, break_when_any_done=False)["next", "pixels"])
    assert rollouts[0].shape == (7, 3, 16, 16) and torch.equal(*rollouts)
