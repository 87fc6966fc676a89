"""Runs on a user's task: one shared world, success rates, demonstrations and warm starts."""

import importlib
import json
import shutil

import gym_envs
import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict
from PIL import Image
from tiny_runs import ROOT, latest_state, learned, outcome, rows, run, tiny

from drqv2_torchrl import load_policy
from drqv2_torchrl.analysis import iqm
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import EnvShape, make_env
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluate import evaluate
from drqv2_torchrl.runs.demos import read_demos
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.system.seeding import Stream, derive_seed


def on(name, *overrides, agent="drqv2"):
    return tiny(agent, f"env=gym:gym_envs:{name}-v0", "train.frames=140", *overrides)


@pytest.mark.parametrize("name", ["OneRobot", "Unseeded"])
def test_training_is_the_same_with_evaluation_on_and_off(tmp_path, name):
    often = run(tmp_path / "often", on(name, "eval.every_frames=6", "eval.workers=auto"))
    never = run(tmp_path / "never", on(name, "eval.episodes=0"))
    assert (rows(often), learned(often)) == (rows(never), learned(never))
    assert [int(row["frame"]) for row in rows(often, "eval")] == [*range(0, 140, 6), 140]


def test_one_instance_is_opened_and_no_episode_is_cut_short(tmp_path, monkeypatch):
    for name, value in {"opened": 0, "frame": 0, "resets_at": []}.items():
        monkeypatch.setattr(gym_envs.OneRobot, name, value)
    run(tmp_path, on("OneRobot", "eval.every_frames=20"))
    assert gym_envs.OneRobot.opened == 1
    assert [frame for frame in gym_envs.OneRobot.resets_at if frame not in (0, 14)] == [2]


def test_evaluations_that_wait_for_an_episodes_end_survive_a_stop(tmp_path):
    settings = on("OneRobot", "eval.every_frames=4")
    run(tmp_path / "part", [*settings, "train.frames=76"])
    assert outcome(run(tmp_path / "part", settings)) == outcome(run(tmp_path / "whole", settings))


def test_a_run_is_refused_inputs_that_it_did_not_learn_from(tmp_path, monkeypatch):
    run(tmp_path, on("Seen", "train.frames=2"))
    monkeypatch.setattr(gym_envs.Seen, "observation_space", Dict(wrist=gym_envs.IMAGE))
    monkeypatch.setattr(gym_envs.Seen, "observation", lambda self: {"wrist": gym_envs.IMAGE.low})
    message = r"learned from \(images: observation .* now gives \(images: wrist"
    with pytest.raises(UserError, match=message):
        run(tmp_path, on("Seen"))
    with pytest.raises(UserError, match=message):
        evaluate(load_config(on("Seen")), tmp_path, "latest", [])


def test_arguments_are_stored_and_make_the_task_while_a_sources_seed_makes_no_method(
    tmp_path, capsys
):
    def settings(task, seed):
        start = f"init_from={tmp_path}/source_seed{seed}"
        return tiny("drqv2", "env=gym:gym_envs:Argued-v0", f"env_kwargs.task={task}", start)

    for seed in (1, 2):
        run(tmp_path / f"source_seed{seed}", on("Seen", "train.frames=2", "eval.episodes=0"))
    for task, seed in (("a", 1), ("a", 2), ("inf", 1)):
        run(
            tmp_path / f"runs/{task}{seed}",
            [*settings(task, seed), f"seed={seed}", "train.frames=2"],
        )
    assert RunFolder(tmp_path / "runs/inf1").read_config().env_kwargs == {"task": np.inf}
    capsys.readouterr()
    iqm.main([str(tmp_path / "runs"), "--json"])
    (method,) = json.loads(capsys.readouterr().out)
    assert method["runs"] == 3 and "gym:gym_envs:Argued-v0 task=a" in method["tasks"]


def starts_on_the_right(stream, *counters):
    return np.random.default_rng(derive_seed(1, stream, *counters)).uniform(-1, 1) > 0


def test_an_episode_succeeds_if_any_frame_says_so(tmp_path, capsys):
    settings = on("Goal", "eval.episodes=5")
    run(tmp_path, settings)
    expected = [starts_on_the_right(Stream.TRAIN_EPISODE, 0, episode) for episode in range(10)]
    assert [row["success"] == "1" for row in rows(tmp_path)] == expected
    assert {row["success"] for row in rows(tmp_path)} == {"0", "1"}
    for row in rows(tmp_path, "eval"):
        starts = [starts_on_the_right(Stream.EVAL_EPISODE, int(row["step"]), n) for n in range(5)]
        assert float(row["success"]) == np.mean(starts)

    evaluate(load_config(settings), tmp_path, "latest", [])
    score = json.loads(next(tmp_path.glob("evaluations/*.json")).read_text())
    assert score["successes"] == [starts_on_the_right(Stream.TEST_EPISODE, 0, n) for n in range(5)]
    output = capsys.readouterr().out
    assert f"success {score['success']:.0%}\nScores" in output
    assert "images: arm.wrist [16, 16, 3], front [16, 16, 3]\n  ignores   arm.place [1]" in output


def test_episodes_before_the_first_success_have_failed(tmp_path, monkeypatch):
    said = iter([{}] * 30 + [{"success": True}] + [{}] * 200)
    monkeypatch.setattr(gym_envs.Seen, "info", lambda self: next(said))
    run(tmp_path, on("Seen", "eval.episodes=0", "train.frames=56"))
    assert [row["success"] for row in rows(tmp_path)] == ["0", "0", "1", "0"]


def test_the_run_folder_shows_the_inputs_before_and_after_augmentation(tmp_path):
    run(tmp_path, on("Seen", "train.frames=2", "aug=[{name:flip,p:1}]", "frame_stack=1"))
    sheet = np.asarray(Image.open(tmp_path / "inputs.png"))
    observed, acting, *drawn = (row[:128, 96:224] for row in np.split(sheet, 6))
    assert np.array_equal(observed, acting) and np.mean(observed == 255) == 1 / 16
    assert all(np.array_equal(each, observed[:, ::-1]) for each in drawn)


def test_recorded_episodes_read_back_as_they_were_played(tmp_path):
    settings = tiny("drqv2", "env=quadruped_walk", "obs=both", "camera=[2,0]", "train.frames=2")
    config = load_config([*settings, "episode_frames=12"])
    folder = run(tmp_path / "run", [*settings, "episode_frames=12"])
    evaluate(config, folder, "latest", [], record=tmp_path / "demos")
    policy, env = load_policy(folder), make_env(config)
    (demo,) = read_demos(tmp_path / "demos", config, policy.shape)

    env.set_seed(derive_seed(1, Stream.TEST_EPISODE, 0, 0))
    current = env.reset()
    for step in demo:
        action = policy.normalised(current.select("pixels", "observation")[None])[0]
        assert torch.equal(step["pixels"], current["pixels"][-6:])
        current = env.step(current.set("action", action))["next"]
        torch.testing.assert_close(step["action"], action)
        for key in ("observation", "reward", "done", "terminated"):
            assert torch.equal(step["next", key], current[key])


def test_a_run_from_states_records_images_for_one_from_pixels(tmp_path):
    teacher = tiny("drqv2", "obs=state", "train.frames=2", "eval.video=true", "eval.video_size=16")
    evaluate(load_config(teacher), run(tmp_path / "a", teacher), "latest", [], tmp_path / "demos")
    student = tiny("drqv2", f"replay.demos={tmp_path / 'demos'}", "eval.episodes=0")
    whole = run(tmp_path / "whole", student)
    run(tmp_path / "part", [*student, "train.frames=100"])
    shutil.rmtree(tmp_path / "demos")  # The run has its own copy.
    assert outcome(run(tmp_path / "part", student)) == outcome(whole)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/carry")
    scripted = importlib.import_module("carry").demonstrate(0)
    arrays = {key: np.array(value) for key, value in scripted.items()}
    config = load_config(["env=gym:Carry-v0", "obs=both", "action_repeat=1"])

    def read(change=dict):
        np.savez(tmp_path / "first.npz", **change(arrays))
        return read_demos(tmp_path, config, EnvShape([9, 16, 16], [-1, -1], [1, 1], None, 2))[0]

    return read


@pytest.mark.parametrize(
    "change",
    [
        lambda a: {key.upper(): value for key, value in a.items()},
        lambda a: a | {"pixels": a["pixels"].transpose(0, 3, 1, 2) / 255},
        lambda a: a | {"reward": a["reward"][:, None], "terminated": 0 * a["reward"]},
    ],
)
def test_demonstrations_read_alike_however_they_were_saved(read, change):
    assert (read(change) == read()).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a | {"action": 2 * a["action"]}, r"action\[0, 0\] is -2, outside .* -1 and 1"),
        (lambda a: a | {"action": a["action"][:, :1]}, r"action is shaped \[\d+, 1\], not"),
        (lambda a: a | {"pixels": a["pixels"][1:]}, "one after the last"),
        (lambda a: a | {"pixels": np.stack([a["pixels"]] * 2, 1)}, "2 images a step"),
        (lambda a: a | {"pixels": a["pixels"] / 1}, "pixels: its values run from 0 to 255"),
        (lambda a: a | {"observation": a["observation"].T}, "observation is shaped"),
        (lambda a: a | {"reward": a["reward"] * np.nan}, "reward must hold finite numbers"),
        (lambda a: a | {"reward": a["reward"].astype(object)}, "Object arrays cannot be loaded"),
        (lambda a: a | {"terminated": a["reward"] == 0}, "before its last step"),
        (lambda a: a | {"action_repeat": 2}, "this run has action_repeat=1"),
        (lambda a: a | {"terminal": True}, "no array terminal. Nearest: terminated"),
        (lambda a: {key: a[key] for key in ("action", "reward")}, "it has no pixels"),
    ],
)
def test_wrong_demonstrations_are_refused_by_name(read, change, message):
    with pytest.raises(UserError, match=f"first.npz: .*{message}"):
        read(change)


@pytest.mark.parametrize("key", ["replay.demos", "init_from"])
def test_a_refused_run_leaves_no_folder(tmp_path, key):
    with pytest.raises(UserError, match=f"{key}={tmp_path} (holds no|is neither)"):
        run(tmp_path / "run", on("Seen", f"{key}={tmp_path}"))
    assert not (tmp_path / "run").exists()


def first_weights(folder, *overrides, agent="drqv2"):
    run(folder, tiny(agent, "train.frames=2", "eval.episodes=0", *overrides))
    return latest_state(folder)["agent"]["learner"]["networks"]


def test_a_run_starts_from_the_layers_that_fit(tmp_path, capsys):
    source = run(tmp_path / "source", tiny("drqv2", "train.frames=80", "eval.episodes=0"))
    given = latest_state(source)["agent"]["learner"]["networks"]
    taken = first_weights(tmp_path / "a", f"init_from={source}", "env=cheetah_run", "obs=both")
    for name, weight in taken.items():
        theirs = given[name.replace("loss.target_", "").replace(".image", "")]
        is_left = any(part in name for part in (".first.", "actor.head.output"))
        assert torch.equal(weight, theirs) != is_left or name == "actor.std", name
    assert (
        "at frame 80: encoder fits; actor fits except head.first, head.output; "
        "critic fits except heads.0.first, heads.1.first"
    ) in capsys.readouterr().out
    with pytest.raises(UserError, match="none of its layers fits"):
        first_weights(tmp_path / "b", f"init_from={source}", agent="mrq")


@pytest.mark.parametrize(("env", "is_kept"), [("cartpole_two_poles", True), ("cup_catch", False)])
def test_a_started_run_keeps_its_own_scenes_mean_image_without_its_source(tmp_path, env, is_kept):
    source = run(tmp_path / "source", tiny("mrq", "train.frames=60", "eval.episodes=0"))
    mean = load_policy(source).encoder[0].offset
    start = f"init_from={source}/checkpoints/frame_0000000060.safetensors"
    first_weights(tmp_path / "run", start, f"env={env}", agent="mrq")
    shutil.rmtree(source)
    first_weights(tmp_path / "run", start, f"env={env}", "train.frames=60", agent="mrq")
    assert torch.equal(load_policy(tmp_path / "run").encoder[0].offset, mean) == is_kept


@pytest.mark.parametrize(
    ("agent", "key", "name"),
    [
        ("rad_sac", "agent.temperature.initial", "loss.log_temperature"),
        ("rad_ppo", "agent.initial_std", "actor.log_std"),
    ],
)
def test_a_started_run_explores_by_its_own_settings(tmp_path, agent, key, name):
    first_weights(tmp_path / "source", agent=agent)
    taken = first_weights(tmp_path / "run", f"init_from={tmp_path}/source", f"{key}=3", agent=agent)
    assert taken[name].exp().item() == pytest.approx(3)


def test_a_run_starts_from_one_of_format_1(tmp_path):
    source = ROOT / "tests/runs/format_1/rad_sac"
    stored = latest_state(source)["agent"]["learner"]["networks"]
    with pytest.raises(UserError, match=r"its weights need agent.conv_strides=\[3,3\]"):
        first_weights(tmp_path / "a", f"init_from={source}", agent="rad_sac")
    taken = first_weights(
        tmp_path, f"init_from={source}", "agent.conv_strides=[3,3]", agent="rad_sac"
    )
    assert torch.equal(taken["encoder.convs.0.weight"], stored["encoder.convs.0.weight"])
