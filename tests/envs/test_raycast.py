"""The ray caster beside a real OpenGL renderer."""

import copy
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from tiny_runs import ROOT, command, tiny

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import make_env, opengl
from drqv2_torchrl.errors import UserError

# Every shape, sites, a tendon, two kinds of light and of texture, glass, and a plane from behind.
SCENE = """
<mujoco>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".4 .6 .8" rgb2="0 0 0" width="64" height="384"/>
    <texture name="flat" type="2d" builtin="checker" rgb1=".1 .2 .3" width="60" height="90"/>
    <texture name="cube" builtin="flat" mark="cross" rgb1=".8 .2 .2" rgb2=".2 .8 .2" width="32"/>
    <material name="floor" texture="flat" texrepeat="2 3" reflectance=".3"/>
    <material name="ball" texture="cube" emission=".2"/>
  </asset>
  <worldbody>
    <light pos="1 0 4" dir="-.2 0 -1" diffuse=".5 .4 .3"/>
    <light pos="0 -2 3" dir="0 .5 -1" directional="true" diffuse=".1 .2 .3"/>
    <camera pos="0 -3 1.5" xyaxes="1 0 0 0 .4 1"/>
    <camera pos="1 -3 2" xyaxes="1 .3 0 0 .5 1" projection="orthographic" fovy="3"/>
    <camera pos="0 -2.5 -1" xyaxes="1 0 0 0 -.4 1"/>
    <geom type="plane" size="2 2 .25" material="floor"/>
    <geom type="sphere" size=".25" pos="-.7 0 .3" material="ball"/>
    <geom type="capsule" size=".1 .3" pos="0 .4 .3" euler="20 60 0" rgba=".9 .6 .2 1"/>
    <geom type="ellipsoid" size=".1 .2 .3" pos=".7 0 .5" euler="0 30 0" rgba=".2 .6 .9 1"/>
    <geom type="cylinder" size=".15 .2" pos=".4 -.6 .1" euler="30 0 0"/>
    <geom type="box" size=".1 .15 .2" pos="-.4 -.6 .2" euler="0 0 30" rgba=".3 .9 .3 1"/>
    <geom type="sphere" size=".3" pos="0 -.9 .6" rgba="1 0 0 .4"/>
    <geom type="box" size=".3 .05 .2" pos=".2 -1.4 .8" rgba="0 0 1 .5"/>
    <site name="a" size=".08" pos="-.6 0 1" rgba="1 1 0 1"/>
    <site name="b" type="box" size=".06 .06 .06" pos=".6 0 1.1"/>
    EXTRA
  </worldbody>
  <tendon><spatial width=".03" rgba="1 0 1 1"><site site="a"/><site site="b"/></spatial></tendon>
</mujoco>
"""


def physics_and_caster(camera=0, extra=""):
    opengl.prepare_import(needs_renderer=True)
    from dm_control.mujoco import Physics

    from drqv2_torchrl.raycast import RayCaster

    physics = Physics.from_xml_string(SCENE.replace("EXTRA", extra))
    return physics, RayCaster(physics.model.ptr, camera)


def source(task, render, perturb=()):
    env = make_env(load_config([f"env={task}", f"render={render}"]), perturb=perturb).base_env
    env.start(1)
    return env


def play(sources, frames, random):
    for _ in range(frames):
        action = random.uniform(sources[0].action_low, sources[0].action_high)
        for each in sources:
            each.play(action)


def error(ours, exact):
    return np.abs(ours - exact.astype(int)).mean()


@pytest.mark.parametrize(
    ("task", "perturb"),
    [
        *((task, ()) for task in ("cartpole_swingup", "cup_catch", "finger_turn_easy")),
        *((task, ()) for task in ("reacher_easy", "walker_walk", "quadruped_run")),
        ("cheetah_run", ("colors", "lighting", "camera")),
    ],
)
def test_it_is_within_three_quarters_of_a_grey_level(task, perturb):
    sources = [source(task, render, perturb) for render in ("raycast", "exact")]
    random = np.random.default_rng(0)
    for size in (84, 50, 84):
        play(sources, 30, random)
        assert error(*(each.draw(size) for each in sources)) < 0.75


def test_the_floor_is_right_far_from_the_start():
    sources = [source("humanoid_run", render) for render in ("raycast", "exact")]
    for each in sources:
        with each.physics.reset_context():
            each.physics.data.qpos[:2] = 83.3, -61.7
    assert error(*(each.draw(84) for each in sources)) < 0.75


@pytest.mark.parametrize("camera", [0, 1, 2])
def test_no_part_of_a_scene_with_everything_is_missing(camera):
    physics, caster = physics_and_caster(camera)
    ours, exact = caster.draw(physics.data.ptr, 96), physics.render(96, 96, camera)
    assert error(ours, exact) < 1
    # A missing shape or shadow would be lost in the mean, but not in that of its own patch.
    patches = (ours - exact.astype(int)).reshape(24, 4, 24, 4, 3).mean(axis=(1, 3))
    assert np.abs(patches).max() < 16


@pytest.mark.parametrize("task", ["cup_catch", "reacher_easy", "swimmer_swimmer6"])
def test_an_image_does_not_depend_on_those_before_it(task):
    from drqv2_torchrl.raycast import RayCaster

    env, random = source(task, "raycast", ("colors",)), np.random.default_rng(0)
    for turn in range(8):
        play([env], 5 * (turn % 3), random)
        if turn == 5:
            env.start(2)
        fresh = RayCaster(env.physics.model.ptr, 0).draw(env.physics.data.ptr, 60)
        assert np.array_equal(env.draw(60), fresh)


def test_a_copy_of_an_environment_draws_its_own_poses_and_colours():
    original = source("cartpole_swingup", "raycast")
    original.draw(40)
    sources = [copy.deepcopy(original), original]
    for each in sources:
        before = each.draw(40)
        each.physics.model.mat_rgba[:, 1] = 0
        play([each], 20, np.random.default_rng(0))
        assert error(each.draw(40), before) > 1
    assert np.array_equal(*(each.draw(40) for each in sources))


def test_as_many_lights_as_opengl_has_are_drawn():
    lights = '<light pos="0 0 3" diffuse=".05 .05 .05"/>' * 5
    physics, caster = physics_and_caster(extra=lights)
    assert error(caster.draw(physics.data.ptr, 64), physics.render(64, 64, 0)) < 1.5
    with pytest.raises(UserError, match="more than 8 lights"):
        physics_and_caster(extra=lights + "<light/>")


def test_the_sky_follows_a_camera_that_turns():
    physics, caster = physics_and_caster()
    caster.draw(physics.data.ptr, 40)
    physics.model.cam_quat[0] = 0.6, 0.8, 0, 0
    physics.forward()
    assert error(caster.draw(physics.data.ptr, 40), physics.render(40, 40, 0)) < 1


@pytest.mark.parametrize(
    ("task", "named"),
    [("reach_duplo", "the mesh 'jaco"), ("quadruped_escape", "height field 'ter")],
)
def test_a_task_that_it_cannot_draw_is_refused_by_name(task, named):
    with pytest.raises(UserError, match=named):
        source(task, "raycast")


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        ('<geom name="sea" type="plane" size="0 0 1"/>', "infinite plane 'sea'"),
        ('<geom type="box" size="1 1 1" material="floor"/>', "reflective box"),
        ('<site size="1" material="floor"/>', "2D texture on the sphere 'site 2'"),
        ('<light type="point"/>', "neither a spot nor directional"),
    ],
)
def test_so_is_any_other_part(extra, named):
    with pytest.raises(UserError, match=named):
        physics_and_caster(extra=extra)


def test_a_run_needs_no_opengl_and_is_scored_under_either_renderer(tmp_path, monkeypatch):
    settings = [*tiny("drqv2", "train.frames=60", "eval.video=true"), f"run_dir={tmp_path}"]
    with monkeypatch.context() as without_opengl:
        without_opengl.setenv("MUJOCO_GL", "absent")
        assert "MUJOCO_GL=absent gives no working OpenGL" in command(*settings).stderr
        without_opengl.setenv("MUJOCO_GL", "off")
        assert "with render=raycast" in command(*settings).stderr
        without_opengl.setenv("MUJOCO_GL", "egl")
        without_opengl.setenv("PYOPENGL_PLATFORM", "osmesa")  # With this, EGL cannot be imported.
        result = command(*settings, "render=raycast", "eval.workers=1")
    assert result.returncode == 0 and "the ray caster" in result.stdout, result.stderr
    assert list(tmp_path.glob("videos/*.mp4"))
    assert command("mode=eval", f"run_dir={tmp_path}", "render=exact").returncode == 0
    [score] = tmp_path.rglob("*_exact_clean.json")
    assert json.loads(score.read_text())["render"] == "exact"


def test_the_quick_preset_uses_it_wherever_it_can_draw():
    opengl.prepare_import(needs_renderer=True)
    from drqv2_torchrl.envs.control_suite import SUITE_TASKS

    for task in [*SUITE_TASKS, "reach_duplo"]:
        try:
            expected = "raycast" if source(task, "raycast").draw(8).any() else None
        except UserError:
            expected = "plain"
        assert load_config([f"env={task}", "preset=quick"]).render == expected, task


def test_runs_that_start_at_once_from_a_read_only_package_share_a_cache(tmp_path):
    physics, caster = physics_and_caster()
    expected = caster.draw(physics.data.ptr, 33).tobytes()
    for folder in ("drqv2_torchrl", "conf"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=lambda *_: ["__pycache__"])
    # A file in the folder's place stops root too, whom permissions do not.
    (tmp_path / "drqv2_torchrl/raycast/__pycache__").touch()
    script = (
        "import sys, mujoco; from drqv2_torchrl import raycast\n"
        "model = mujoco.MjModel.from_xml_string(sys.argv[1]); data = mujoco.MjData(model)\n"
        "mujoco.mj_forward(model, data); image = raycast.RayCaster(model, 0).draw(data, 33)\n"
        "sys.stdout.buffer.write(image.tobytes())\n"
        "sys.exit(len(raycast._kernel().stats.cache_hits))"
    )

    def start(threads):
        variables = {"MUJOCO_GL": "off", "XDG_CACHE_HOME": str(tmp_path / "cache")}
        return subprocess.Popen(
            [sys.executable, "-c", script, SCENE.replace("EXTRA", "")],
            env=os.environ | variables | {"NUMBA_NUM_THREADS": str(threads), "NUMBA_CACHE_DIR": ""},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    for run in [start(1), start(2)]:
        image, messages = run.communicate()
        assert image == expected and b"Compiling the ray caster" in messages
    later = start(3)
    assert later.communicate() == (expected, b"")
    assert later.returncode == 1  # the number of cache hits
