"""Gymnasium's MuJoCo tasks show the robot, each instance in its own OpenGL context."""

import gc
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from torchrl.envs import GymWrapper

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import make_env
from drqv2_torchrl.errors import UserError

SMALL = {"width": 64, "height": 64}
for name, options in {
    "Free": {"camera_id": -1},
    "Placed": {"default_camera_config": {"distance": 3.0}},
}.items():
    entry_point = gymnasium.spec("HalfCheetah-v5").entry_point
    gymnasium.register(f"{name}Cheetah-v0", entry_point, kwargs=SMALL | options)


def wrapped_cheetah():
    env = gymnasium.make("HalfCheetah-v5", render_mode="rgb_array", **SMALL)
    return GymWrapper(env, from_pixels=True)


def opened(name):
    env = make_env(load_config(f"env={name}".split()))
    env.set_seed(0)
    env.reset()
    return env


def inner(env):
    return env.base_env.adapter.env.unwrapped


def share_of_the_robot(name, metres):
    """Of the picture, found by drawing it again with the robot made invisible."""
    with closing(opened(name)) as env:
        task = inner(env)
        task.set_state(task.data.qpos + metres * np.eye(task.model.nq)[0], task.data.qvel)
        shown = task.render().copy()
        task.model.geom_group[task.model.geom_bodyid > 0] = 5
        return (task.render() != shown).any(axis=-1).mean()


@pytest.mark.parametrize(
    "name", ["gym:HalfCheetah-v5", "gym:Walker2d-v5", f"factory:{__name__}:wrapped_cheetah"]
)
def test_the_robot_is_in_the_picture_after_it_has_moved(name):
    assert share_of_the_robot(name, metres=8) > 0.02


@pytest.mark.parametrize(
    "name", ["FreeCheetah-v0", "PlacedCheetah-v0", "HalfCheetah-v5 camera=own"]
)
def test_a_camera_that_was_asked_for_stays(name):
    assert share_of_the_robot(f"gym:{name}", metres=30) == 0


def test_a_models_cameras_are_chosen_by_name_or_number():
    small = "+env_kwargs={width:16,height:16} image_size=16 frame_stack=1"
    with closing(opened(f"gym:Swimmer-v5 camera=[track,0] {small}")) as env:
        by_name, by_number = env.reset()["pixels"].chunk(2)
        inner(env).mujoco_renderer.camera_id = -1
        assert np.array_equal(by_name, by_number)
        assert not np.array_equal(by_name.permute(1, 2, 0), inner(env).render())
    with pytest.raises(UserError, match="no camera side; choose from track"):
        opened(f"gym:Swimmer-v5 camera=side {small}")
    with pytest.raises(UserError, match="no camera track; choose from pixels"):
        opened(f"factory:{__name__}:wrapped_cheetah camera=track")  # It would repeat "pixels".


def test_instances_neither_draw_nor_free_in_one_anothers_context():
    with closing(opened("gym:Hopper-v5")) as first:
        alone = inner(first).render().copy()
        second = opened(f"factory:{__name__}:wrapped_cheetah")
        assert np.array_equal(inner(first).render(), alone)
        second.close()
        del second
        gc.collect()
        assert np.array_equal(inner(first).render(), alone)
