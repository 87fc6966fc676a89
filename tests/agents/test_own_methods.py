"""Methods from outside the package get all that the built-in ones do, and clear errors."""

import json
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from agent_cases import learn_from, play, prepared, repeatable, replay_batch  # noqa: F401
from machine import wait_until
from tiny_runs import ROOT, SVEA, command, outcome, rows, run, start, tiny

from drqv2_torchrl import load_policy
from drqv2_torchrl.agents import DrQv2, make_agent, state
from drqv2_torchrl.analysis import iqm
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.device import Compute
from drqv2_torchrl.train import train


def target(name):
    return f"agent._target_=own_methods.{name}"


def methods(folder, capsys):
    capsys.readouterr()
    iqm.main([str(folder), "--json", "--resamples", "100"])
    return {each["method"]: each["runs"] for each in json.loads(capsys.readouterr().out)}


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("OwnNetworks", []),
        ("Predicting", ["loss_reward", "mean_reward"]),
        ("Replaying", ["loss_effort"]),
        ("Annealing", ["loss_entropy"]),
    ],
)
def test_its_state_and_metrics_need_no_further_code(name, columns, tmp_path):
    settings = tiny("rad_sac" if name == "Annealing" else "drqv2", target(name), "eval.episodes=0")
    # Only the budget then limits the replay, and the priorities' tree deepens as that grows.
    settings += ["train.frames=300", "replay.capacity=1000"]
    whole = run(tmp_path / "whole", settings)
    for frames in (30, 174):  # before its metrics have appeared, and after
        run(tmp_path / "part", [*settings, f"train.frames={frames}"])
    assert outcome(run(tmp_path / "part", settings)) == outcome(whole)
    assert all(float(row[column]) > 0 for row in rows(whole)[1:] for column in columns)
    assert not list(tmp_path.rglob("*.kept*"))


def test_the_loaded_policy_is_the_one_that_was_trained(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(
        "drqv2_torchrl.train.make_agent", lambda *parts: made.append(make_agent(*parts)) or made[0]
    )
    run(tmp_path, tiny("rad_sac", target("Annealing"), "train.frames=100"))
    live, loaded = made[0].policy.eval(), load_policy(tmp_path)
    pixels = torch.randint(256, (4, *live.shape.observation), dtype=torch.uint8)
    assert live.encoder.gain > 1 and torch.is_tensor(live.encoder.spread)
    assert torch.equal(loaded(pixels), live(pixels))
    exported = torch.export.export(loaded, (pixels,)).module()
    assert torch.equal(exported(pixels), live(pixels))


def test_a_tensor_in_two_places_stays_one_on_another_device():
    agent = prepared("agent=rad_sac", target("Annealing"))
    agent.rate = agent.critic_optimiser.param_groups[0]["lr"]
    state.adopt_tensors(agent)
    state.move(agent, torch.device("meta"))
    assert agent.weight.is_meta and agent.weight is agent.loss.weight
    assert agent.rate.is_meta and agent.rate is agent.critic_optimiser.param_groups[0]["lr"]


def test_ppo_has_the_same_hooks():
    agent = prepared("agent=rad_ppo", target("ScheduledPPO"))
    play(agent, 4)
    assert agent.loss.step == 3


def test_own_networks_act_in_evaluation_mode_and_learn_in_training_mode():
    agent = prepared(target("OwnNetworks"), "image_size=16", "agent.random_steps=0")
    norm = agent.encoder[-1]
    play(agent, 4)
    assert norm.num_batches_tracked == 0
    learn_from(agent, replay_batch(agent))
    assert norm.num_batches_tracked == 2


def test_own_networks_get_bfloat16_but_not_for_their_values():
    agent = prepared(target("OwnNetworks"), "image_size=16", dtype=torch.bfloat16)
    types = {}
    for name in ("encoder", "critic"):
        network = getattr(agent, name)
        network.register_forward_hook(lambda _, __, y, name=name: types.update({name: y.dtype}))
    learn_from(agent, replay_batch(agent))
    assert types == {"encoder": torch.bfloat16, "critic": torch.float32}


def test_an_agent_of_its_own_learns_and_is_analysed(tmp_path, capsys):
    (tmp_path / "conf/agent").mkdir(parents=True)
    (tmp_path / "conf/agent/imitating.yaml").write_text(
        "{name: imitating, _target_: own_methods.Imitating, batch_size: 64, discount: 0.9, "
        "reward_scale: 1, nstep: 1, random_steps: 100, update_every_steps: 1, sharpness: 20}"
    )
    settings = [
        "agent=imitating",
        "env=factory:toy_envs.Tint",
        "obs=state",
        "preset=quick",
        "action_repeat=1",
        "train.frames=600",
        "train.seed_frames=100",
        "eval.workers=0",
    ]
    for sharpness in (20, 0):
        config = load_config([*settings, f"agent.sharpness={sharpness}"], tmp_path / "conf")
        train(config, tmp_path / f"runs/{sharpness}")
    scores = [float(rows(tmp_path / f"runs/{n}", "eval")[-1]["episode_return"]) for n in (20, 0)]
    assert scores[0] > 16 > scores[1]
    labels = {f"imitating obs=state preset=quick agent.sharpness={n}": 1 for n in (20.0, 0.0)}
    assert methods(tmp_path / "runs", capsys) == labels


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("agent._target_=own_method.Predicting", "No module named 'own_method'"),
        (target("Missing"), "cannot load the class own_methods.Missing"),
        ("agent._target_=os.getcwd", "os.getcwd: it is a builtin"),
        ("agent._target_=drqv2_torchrl.__main__.main", "would run a program"),
        ("~agent._target_", "agent._target_ is missing"),
        (target("NoAgent"), "own_methods.NoAgent is not a subclass"),
        (target("OtherSettings"), "whose Settings is a subclass"),
        (
            f"{target('Predicting')} +agent.nsteps=1",
            "agent.nsteps: Predicting.Settings .* agent.nstep",
        ),
        (f"{target('Predicting')} agent.base=sac", "agent.base=sac"),
        (target("Unflattened"), r"encoder of Unflattened must turn \[B, 9, 16, 16\] into \[B, any"),
        (target("Unscaled"), r"encoder of Unscaled fails on \[B, 9, 16, 16\]"),
        (target("TooManyActions"), r"actor of .* into \[B, 1\], .* shape \[5, 2\]"),
        (target("BareActor"), "lacks explore, sample, std"),
        (target("FlatCritic"), r"critic of FlatCritic .* shape \[5\]"),
        (target("Untrained"), "no optimiser .* trains decoder.weight"),
        (target("Unsaved"), "decoder_optimiser trains weights that checkpoints would miss"),
        (target("Unreduced"), r"loss_each must be a tensor of shape \[\], not shape \[8, 1\]"),
        (target("Returning"), "may return only priorities"),
        (target("Unranked"), "update must return priorities"),
        (target("Signed"), r"\(a priority\) is not finite"),
        (target("Scheduling"), "would miss Scheduling.scheduler"),
        (target("Reassigning"), r"assigns self.actor, .* make_actor\(\)"),
        (target("Anonymous"), "not new lambdas"),
        (target("Ungraded"), r"self.learning\(update\)"),
        ("+agent.agent.name=x", "@package _global_"),
        (target("Shadowing"), "episode_return has the name of a run's own column"),
        (target("Unfinished"), "must define act, launch_updates, make_actor, setup, store"),
    ],
)
def test_a_mistake_is_named(override, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        run(tmp_path, [*tiny("drqv2", "eval.episodes=0"), *override.split()])


def test_a_field_is_not_rounded_to_fit_its_example(tmp_path):
    with pytest.raises(ValueError, match=r"keeps effort as torch.int64, not as floats"):
        run(tmp_path, tiny("drqv2", "eval.episodes=0", target("Rounding")))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Counting", "Counting assigns count inside a CUDA graph"),
        ("Averaging", "Averaging assigns mean inside a CUDA graph"),
        ("Decaying", "would miss an assigned learning rate"),
    ],
)
def test_what_a_cuda_graph_would_not_repeat_is_refused(name, cause, monkeypatch):
    sound, faulty = prepared(target("Predicting")), prepared(target(name))
    monkeypatch.setattr(Compute, "on_gpu", True)
    monkeypatch.setattr("drqv2_torchrl.agents.base.CudaGraphModule", lambda call, warmup: call)
    for _ in range(3):
        learn_from(sound, replay_batch(sound))
    with pytest.raises(UserError, match=cause):
        for _ in range(2):
            learn_from(faulty, replay_batch(faulty))


def test_changed_code_that_no_longer_fits_the_checkpoint_is_named(tmp_path, monkeypatch):
    settings = tiny("drqv2", target("OwnNetworks"), "eval.episodes=0")
    run(tmp_path, [*settings, "train.frames=10"])
    monkeypatch.setattr("own_methods.OwnNetworks.make_actor", DrQv2.make_actor)
    for use in (lambda: run(tmp_path, settings), lambda: load_policy(tmp_path)):
        with pytest.raises(UserError, match=r"actor.head.first.bias it has shape \[8\]"):
            use()


def test_a_new_setting_without_a_default_is_named(tmp_path, monkeypatch):
    run(tmp_path, tiny("drqv2", target("OwnNetworks"), "eval.episodes=0", "train.frames=10"))

    class Settings(DrQv2.Settings):
        extra: float

    monkeypatch.setattr("own_methods.OwnNetworks.Settings", Settings)
    with pytest.raises(UserError, match=r"no longer fits your code: agent.extra is missing"):
        load_policy(tmp_path)


@pytest.mark.parametrize("overrides", ["env=walker_walk", "env=humanoid_run preset=quick"])
def test_svea_inherits_the_task_settings_and_presets_of_drqv2(overrides):
    svea, drqv2 = (
        load_config([f"agent={name}", *overrides.split()], SVEA / "conf").model_dump()
        for name in ("svea", "drqv2")
    )
    drqv2["agent"] |= {"name": "svea", "_target_": "svea.SVEA", "strong_weight": 0.5}
    assert svea == drqv2


def test_a_copy_of_svea_sweeps_resumes_exports_and_is_analysed_from_any_folder(tmp_path, capsys):
    method, elsewhere = shutil.copytree(SVEA, tmp_path / "my method"), tmp_path / "elsewhere"
    elsewhere.mkdir()
    assert len((method / "svea.py").read_text().splitlines()) < 100
    settings = tiny("svea", "train.frames=600", "checkpoint.every_frames=14")
    runs, killed = tmp_path / "runs", tmp_path / "killed"

    def succeed(*arguments, cwd=elsewhere):
        result = command(*arguments, cwd=cwd)
        assert result.returncode == 0, result.stdout + result.stderr

    sweep = [*settings, "seed=1,2", f"run_dir={runs}", "hydra/launcher=joblib"]
    succeed("--config-dir", method / "conf", "-m", *sweep)
    [whole] = runs.glob("*_svea_*seed1")
    assert float(rows(whole)[-1]["strong_error"]) > 0

    process = start("--config-dir", "conf", *settings, f"run_dir={killed}", cwd=method)
    wait_until(lambda: len(rows(killed)) >= 3, process)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    succeed(f"resume={killed}", "eval.workers=1")
    assert outcome(killed) == outcome(whole)

    succeed("mode=export", f"run_dir={killed}")
    exported = torch.export.load(killed / "export/policy_latest.pt2").module()
    assert exported(torch.zeros(3, 9, 16, 16, dtype=torch.uint8)).shape == (3, 1)

    # Another experiment's file of the same name must not stand in for the run's own.
    (elsewhere / "svea.py").write_text("raise SystemExit('the wrong file')")
    succeed("mode=eval", f"run_dir={killed}")

    shutil.rmtree(method)
    result = command("mode=eval", f"run_dir={killed}", cwd=tmp_path)
    assert "cannot load the class svea.SVEA" in result.stderr and "damaged" not in result.stderr
    assert f"svea was in {method}" in result.stderr
    run(runs / "drqv2", tiny("drqv2", "train.frames=600"))
    analysis = [sys.executable, ROOT / "analysis/iqm.py", runs, "--json"]
    printed = subprocess.run(analysis, cwd=tmp_path, check=True, capture_output=True).stdout
    assert {each["method"]: each["runs"] for each in json.loads(printed)} == {"svea": 2, "drqv2": 1}
