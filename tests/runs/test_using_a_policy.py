"""Scoring, loading and exporting what a run has learned."""

import json
import shutil
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import onnxruntime
import pytest
import torch
from hydra.types import RunMode
from omegaconf import OmegaConf
from tiny_runs import ROOT, command, rows, run, tiny

from drqv2_torchrl import load_policy
from drqv2_torchrl.config.compose import config_loader, for_hydra, load_config
from drqv2_torchrl.config.schema import Command
from drqv2_torchrl.config.validation import validate
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluate import evaluate, summarise
from drqv2_torchrl.evaluation.player import Player
from drqv2_torchrl.export import export

WITHOUT_THE_PACKAGE = """
import sys
for name in ("drqv2_torchrl", "torchrl", "tensordict"):
    sys.modules[name] = None
import numpy as np, onnxruntime, torch

observations = np.load("observations.npy")
program = torch.export.load("export/policy_latest.pt2").module()
session = onnxruntime.InferenceSession("export/policy_latest.onnx")
for name, act in {
    "pt2": lambda batch: program(torch.from_numpy(batch)).detach().numpy(),
    "onnx": lambda batch: session.run(["actions"], {"observations": batch})[0],
}.items():
    np.save(name, np.concatenate([act(observations[:1]), act(observations[1:])]))
"""


@pytest.mark.parametrize(
    "settings",
    [
        tiny("drqv2", "env=quadruped_walk"),
        tiny("rad_sac", "aug=translate"),
        tiny("rad_ppo"),
        tiny("mrq"),
        tiny("drq", "env=gym:Pendulum-v1", "obs=state"),
    ],
    ids=lambda settings: settings[0],
)
def test_exported_policies_act_alike_without_the_package(tmp_path, settings):
    run(tmp_path, [*settings, "train.frames=100", "eval.episodes=0"])
    export(tmp_path, "latest")
    policy = load_policy(tmp_path)
    observations = policy.blank_observations(40).random_(256)
    if observations.is_floating_point():
        observations = observations / 128 - 1
    np.save(tmp_path / "observations.npy", observations.numpy())
    subprocess.run([sys.executable, "-c", WITHOUT_THE_PACKAGE], cwd=tmp_path, check=True)

    expected = policy(observations).numpy()
    assert expected.std(0).max() > 1e-3  # so that a constant would not pass
    for name in ("pt2", "onnx"):
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), expected, atol=1e-4, rtol=0)


def test_a_policy_of_images_and_a_state_is_exported_from_any_kept_checkpoint(tmp_path):
    settings = ["obs=both", "aug=[crop,amplitude_scale]", "checkpoint.every_frames=60"]
    run(tmp_path, tiny("rad_sac", *settings, "train.frames=100", "eval.episodes=0"))
    export(tmp_path, 60)
    policy = load_policy(tmp_path, 60)
    seen = policy.blank_observations(3)
    seen = {"pixels": seen["pixels"].random_(256), "observation": seen["observation"].normal_()}
    program = torch.export.load(tmp_path / "export/policy_frame60.pt2").module()
    session = onnxruntime.InferenceSession(tmp_path / "export/policy_frame60.onnx")
    (from_onnx,) = session.run(["actions"], {key: part.numpy() for key, part in seen.items()})
    for actions in (program(seen).detach(), from_onnx):
        np.testing.assert_allclose(actions, policy(seen), atol=1e-4)
    assert policy.frame == 60 and not torch.equal(policy(seen), load_policy(tmp_path)(seen))
    with pytest.raises(UserError, match="no checkpoint of frame 80, but keeps 60, 100"):
        load_policy(tmp_path, 80)


@pytest.mark.parametrize("typed", ["50000", "50k", "a b/checkpoints/frame_0000050000.safetensors"])
def test_a_checkpoint_is_named_by_its_frame_or_its_file(typed):
    overrides = ["mode=eval", for_hydra(f"policy={typed}")]
    composed = config_loader().load_configuration("config", overrides, RunMode.RUN)
    command = OmegaConf.to_container(OmegaConf.masked_copy(composed, list(Command.model_fields)))
    assert validate(Command, command).policy == 50_000


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    other = ROOT / "tests/runs/format_1/drqv2/checkpoints/frame_0000000230.safetensors"
    with pytest.raises(UserError, match="give its own run as run_dir"):
        load_config(["mode=eval", f"run_dir={tmp_path}", f"policy={other}"])


def test_a_policy_acts_within_the_tasks_own_bounds(tmp_path):
    policy = load_policy(run(tmp_path, tiny("drqv2", "env=quadruped_walk", "train.frames=2")))
    observations = policy.blank_observations(1)
    for bias, bound in ((-30.0, [-1, -1, -0.8] * 4), (30.0, [1, 1.1, 0.8] * 4)):
        policy.actor.head.output.bias.fill_(bias)
        assert policy(observations)[0].tolist() == pytest.approx(bound)
    with pytest.raises(ValueError, match="uint8"):
        policy(observations / 255)


def test_the_best_policy_is_the_one_with_the_best_evaluation(tmp_path):
    run(tmp_path, tiny("drqv2", "eval.every_frames=50"))
    best = max(rows(tmp_path, "eval"), key=lambda row: float(row["episode_return"]))
    assert load_policy(tmp_path, "best").frame == int(best["frame"])


def test_eval_scores_and_films_without_the_replay(tmp_path):
    run(tmp_path, tiny("drqv2", "agent.lr=1e-2"))
    shutil.rmtree(tmp_path / "checkpoints/replay")
    options = ["eval.episodes=3", "eval.video=true", "eval.video_size=64", "policy=best"]
    options += ["background.floor=true"]
    result = command("mode=eval", f"run_dir={tmp_path}", "perturb=[colors,background]", *options)
    assert result.returncode == 0, result.stderr

    returns = set()
    for condition in ("clean", "colors", "background_floor"):
        (stem,) = tmp_path.glob(f"evaluations/best_frame*_seed1_3episodes_{condition}.json")
        score = json.loads(stem.with_suffix(".json").read_text())
        assert len(score["returns"]) == 3 and score["ci_low"] < score["mean"] < score["ci_high"]
        assert f"{condition}: mean return {score['mean']:.1f}" in result.stdout
        _, *images = imageio_ffmpeg.read_frames(stem.with_suffix(".mp4"))
        assert len(images) == 25 and images[0] != images[-1]
        returns.add(score["mean"])
    assert len(returns) == 3


def test_another_seed_plays_other_episodes_of_the_same_task_and_keeps_earlier_scores(
    tmp_path, monkeypatch
):
    settings = tiny("drqv2", "env=lqr_lqr_2_1", "obs=state", "train.frames=2")
    run(tmp_path, settings)
    stiffnesses, close = set(), Player.close

    def note_and_close(player):
        stiffnesses.add(tuple(player._env.base_env._env.physics.model.jnt_stiffness))
        close(player)

    monkeypatch.setattr(Player, "close", note_and_close)
    for seed in (1, 2):
        evaluate(load_config([*settings, f"seed={seed}"]), tmp_path, "latest", [])
    scores = [json.loads(file.read_text()) for file in sorted(tmp_path.glob("evaluations/*"))]
    assert [score["seed"] for score in scores] == [1, 2]
    assert scores[0]["mean"] != scores[1]["mean"] and len(stiffnesses) == 1


def test_the_interval_is_students():
    score = summarise([1.0, 2.0, 3.0])
    assert (score["ci_low"], score["ci_high"]) == pytest.approx((-0.4841, 4.4841), abs=1e-4)
    assert summarise([1.0])["ci_low"] is None


def test_a_diverged_episode_is_counted_and_reset(tmp_path, monkeypatch):
    from drqv2_torchrl.envs import opengl

    opengl.prepare_import(needs_renderer=True)
    from drqv2_torchrl.envs.control_suite import ControlSuite

    play, frames = ControlSuite.play, iter(range(10**6))

    def play_and_once_blow_up(self, action):
        if next(frames) == 2 + 70:  # The first step is a trial.
            self._env.physics.data.qvel[:] = torch.inf
        return play(self, action)

    monkeypatch.chdir(tmp_path)  # MuJoCo leaves a log in the working folder
    monkeypatch.setattr(ControlSuite, "play", play_and_once_blow_up)
    logged = rows(run(tmp_path / "run", tiny("drqv2", "eval.episodes=0", "train.frames=130")))
    assert [(row["episode_steps"], row["diverged_episodes"]) for row in logged] == [
        ("25", "0"),
        ("11", "1"),
        ("25", "1"),
    ]
