"""Which images and numbers a run takes from an environment, and what it says of faulty ones."""

import re
from contextlib import closing
from pathlib import Path

import gym_envs
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st
from torchrl.envs import check_env_specs

from drqv2_torchrl.config.compose import for_hydra, load_config
from drqv2_torchrl.envs import has_one_instance, make_env, try_out
from drqv2_torchrl.envs.images import rgb_squares
from drqv2_torchrl.errors import UserError

RGB = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
GREY = RGB[..., [0, 0, 0]]


def config_of(name, *overrides):
    name = f"gym:gym_envs:{name}-v0" if name[0].isupper() else name
    return load_config(
        [f"env={name}", "image_size=16", "frame_stack=1", *map(for_hydra, overrides)]
    )


def opened(name, *overrides):
    return closing(make_env(config_of(name, *overrides)))


@pytest.fixture
def observing(monkeypatch):
    def first_observation(space, value, *overrides):
        monkeypatch.setattr(gym_envs.Given, "observation_space", space)
        monkeypatch.setattr(gym_envs.Given, "value", value)
        with opened("Given", "env_kwargs.task=a", *overrides) as env:
            return env.reset()

    return first_observation


@pytest.mark.parametrize("name", ["Seen", "Spectated", "factory:gym_envs.Spectated"])
def test_the_observation_is_seen_and_the_render_only_filmed(name):
    with opened(name) as env:
        pixels, source = env.reset()["pixels"], env.base_env
        assert np.array_equal(pixels.permute(1, 2, 0), source.adapter.env.unwrapped.observation())
        assert (source.draw(16) == 90).all() == (name == "Spectated")
        assert (source.reads, source.leaves_out) == ("images: observation [16, 16, 3]", [])


def test_stored_runs_keep_the_render_and_the_whole_observation():
    with opened("Goal", "camera=own", "obs=both") as env:
        first = env.reset()
    assert (first["pixels"] == 90).all() and first["observation"].shape == (1 + 2 * 16 * 16 * 3,)


@pytest.mark.parametrize(
    ("value", "low", "high", "expected"),
    [
        (RGB.transpose(2, 0, 1), 0, 255, [RGB]),
        (RGB[..., 0], 0, 255, [GREY]),
        (RGB[None, ..., 0], 0, 255, [GREY]),
        (RGB[..., :1] / np.float32(255), 0, 1, [GREY]),
        (RGB[..., 0] / 255, 0, 1, [GREY]),
        (RGB / 127.5 - 1, -1, 1, [RGB]),
        (RGB / 255, -np.inf, np.inf, [RGB]),
        (RGB / 255, -3e38, 3e38, [RGB]),
        (RGB[..., 0] / 51, 0, 5, [GREY]),
        (RGB / [1, 1, 51], 0, np.tile([255, 255, 5], (16, 16, 1)), [RGB]),
        (RGB.astype(np.int64), 0, 255, [RGB]),
        (RGB.repeat(2, 0).repeat(3, 1), 0, 255, [RGB]),
        (np.stack([RGB, GREY]), 0, 255, [RGB, GREY]),
        (RGB[..., [0, 1, 2, 0]], 0, 255, [RGB, GREY]),
    ],
)
def test_images_are_taken_as_they_come(observing, value, low, high, expected):
    pixels = observing(Box(low, high, value.shape, value.dtype), value)["pixels"]
    assert np.array_equal(pixels.permute(1, 2, 0), np.concatenate(expected, axis=-1))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 7), st.integers(8, 20), st.integers(8, 20), st.booleans())
def test_no_channel_is_lost(channels, height, width, is_first):
    levels = np.arange(1, channels + 1, dtype=np.uint8)
    image = np.tile(levels, (height, width, 1))
    squares = rgb_squares(image.transpose(2, 0, 1) if is_first else image, 12)
    assert squares.shape[:2] == (12, 12) and squares.shape[2] % 3 == 0
    assert list(dict.fromkeys(squares[5, 5])) == list(levels)


@pytest.mark.parametrize(
    ("value", "low", "high", "message"),
    [
        (RGB / 255, 0, 255, "would see black"),
        (RGB / 1, 0, 1, "run from 0 to 255, but black is 0 and white is 1"),
        (RGB * np.nan, 0, 1, "run from nan"),
    ],
)
def test_levels_that_do_not_fit_their_space_are_refused(observing, value, low, high, message):
    with pytest.raises(UserError, match=message):
        observing(Box(low, high, value.shape, value.dtype), value)


def test_recordings_are_converted_as_observed_images_are(monkeypatch):
    depth = RGB[..., :1] / np.float32(51)
    monkeypatch.setattr(gym_envs.Given, "observation_space", Box(0, 5, depth.shape))
    monkeypatch.setattr(gym_envs.Given, "value", depth)
    with opened("Given", "env_kwargs.task=a") as env:
        source = env.base_env
        assert all(np.array_equal(source.as_seen(each, 16), GREY) for each in (depth, GREY))
        with pytest.raises(ValueError, match="bounds of their own"):
            source.as_seen(depth[::2] / 5, 16)


def test_a_render_that_is_a_stub_is_not_filmed(monkeypatch):
    monkeypatch.setattr(gym_envs.Spectated, "render", lambda self: None)
    with opened("Spectated") as env:
        assert np.array_equal(env.base_env.draw(16), env.base_env.look(16))


@pytest.mark.parametrize(("said", "expected"), [({"task": True}, 1), ([True, False], -1)])
def test_success_that_is_not_one_number_stops_no_run(monkeypatch, said, expected):
    monkeypatch.setattr(gym_envs.Seen, "info", lambda self: {"is_success": said})
    with opened("Seen") as env:
        assert env.rollout(1)["next", "success"].item() == expected
        assert bool(env.base_env.leaves_out) == (expected < 0)


def test_the_state_is_all_that_is_neither_an_image_nor_text(observing):
    table = np.arange(100.0).reshape(10, 10)
    parts = Tuple([Box(0, 99, table.shape), gym_envs.IMAGE])
    space = Dict(a=Discrete(3), b=parts, mission=Text(9), success=gym_envs.UNIT)
    value = {"a": 1, "b": (table, RGB), "mission": "go", "success": [0.0]}
    assert observing(space, value, "obs=state")["observation"].tolist() == [0, 1, 0, *range(100)]
    with pytest.raises(UserError, match="no numbers besides images"):
        observing(gym_envs.IMAGE, RGB, "obs=both")


@pytest.mark.parametrize(
    ("camera", "brightest", "ignored"),
    [("auto", [51, 255], 0), ("front", [255], 1), ("0", [51], 1), ("[1,arm.wrist]", [255, 51], 0)],
)
def test_cameras_are_chosen_by_name_or_number(camera, brightest, ignored):
    with opened("Goal", "obs=both", f"camera={camera}") as env:
        check_env_specs(env)
        first, source = env.reset(), env.base_env
    assert [image.max() for image in first["pixels"].split(3)] == brightest
    assert source.reads.endswith("; state: arm.place [1]") and len(source.leaves_out) == ignored


@pytest.mark.parametrize("render", ["plain", "raycast"])
def test_a_suite_task_joins_its_cameras_and_its_state(render):
    def first(*overrides):
        with opened("cartpole_swingup", f"render={render}", *overrides) as env:
            env.set_seed(0)
            return env.reset()

    both = first("obs=both", "camera=[lookatcart,0]")
    expected = np.concatenate([first("camera=1")["pixels"], first()["pixels"]])
    assert np.array_equal(both["pixels"], expected) and (expected[:3] != expected[3:]).any()
    assert np.array_equal(both["observation"], first("obs=state")["observation"])


def test_a_manipulation_task_hides_its_objects_from_the_state_beside_images():
    with opened("lift_brick", "obs=both", "render=plain") as env:
        assert env.rollout(2)["pixels"].float().std() > 10
        camera, state = env.base_env.reads.split("; state: ")
    assert camera == "images: camera front_close"
    assert all(name.startswith("jaco_arm/") for name in state.split("], "))


@pytest.mark.parametrize(
    ("name", "override", "message"),
    [
        ("cartpole_swingup", "camera=2", r"no camera 2; it has 0 \(fixed\), 1 \(lookatcart\)"),
        ("cartpole_swingup", "camera=[0,0]", "each camera once"),
        ("cartpole_swingup", "env_kwargs.a=1", "env_kwargs is for gym: and factory:"),
        ("stack_3_bricks_random_order", "obs=pixels", "only with obs=state"),
        ("Goal", "camera=top", "no camera top; choose from arm.wrist, front, own"),
        ("Given", "env_kwargs.task=[nan]", "no nan"),
        ("Given", "seed=1", "missing a required argument: 'task'.\n.*env_kwargs.NAME"),
        ("factory:gym_envs.make", "env_kwargs.nme=Seen", r"unexpected keyword .*\n.*\(name\)"),
        ("factory:builtins.object", "seed=1", "must return one unbatched Gymnasium or TorchRL"),
        ("Seen", "camera=own", "renders none"),
    ],
)
def test_what_cannot_be_opened_is_refused(name, override, message):
    with pytest.raises(UserError, match=message):
        opened(name, override)


@pytest.mark.parametrize(
    ("fault", "message", "line"),
    [
        ("constructor", "ConnectionError: no robot", "raise ConnectionError"),
        ("exception", "RuntimeError: the gripper jammed", "raise RuntimeError"),
        ("old reset", r"must return \(observation, info\)", "def reset"),
        ("old step", "must return five values", "def step"),
        ("shape", r"declares observation \[16, 16, 3\], but gives uint8 \[8, 16, 3\]", "def step"),
        ("rewards", "the reward must be one number", "def step"),
    ],
)
def test_a_fault_names_the_environment_the_cause_and_the_users_line(fault, message, line):
    arguments = "Faulty", f"env_kwargs.fault='{fault}'"
    with (
        pytest.raises(UserError, match=f"Faulty-v0.*{message}") as raised,
        opened(*arguments) as env,
    ):
        try_out(config_of(*arguments), env.base_env, 16)
    number = int(re.findall(r"gym_envs.py, line (\d+)", str(raised.value))[-1])
    assert line in Path(gym_envs.__file__).read_text().splitlines()[number - 1]


@pytest.mark.parametrize(
    ("name", "override", "expected"),
    [
        ("Seen", "eval.workers=auto", True),
        ("factory:gym_envs.make", "eval.workers=0", True),
        ("Seen", "eval.workers=1", False),
        ("Seen", "train.num_envs=2", False),
        ("gym:Pendulum-v1", "eval.workers=auto", False),
        ("cheetah_run", "eval.workers=auto", False),
    ],
)
def test_instances_count_as_independent_only_where_that_is_known(name, override, expected):
    assert has_one_instance(config_of(name, override)) == expected
