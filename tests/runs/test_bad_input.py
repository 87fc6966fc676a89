"""What users get wrong is named in a line or two, and nothing is lost."""

import json
import resource
import shutil
import sys

import pytest
import torch
from machine import wait_until
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tiny_runs import command, contents, latest_state, outcome, rows, run, start, tiny

from drqv2_torchrl import cli
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.train import Trainer


@pytest.fixture
def refusal(monkeypatch, tmp_path, capsys):
    """The message with which the command exits."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Trainer, "run", lambda *_: pytest.fail("the run was not refused"))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["drqv2", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            cli.main()
        assert "Error executing" not in capsys.readouterr().err
        assert exit_.value.code.startswith("error: ") and exit_.value.code.count("\n") <= 1
        return exit_.value.code

    return call


@pytest.fixture(scope="module")
def finished_original(tmp_path_factory):
    return run(tmp_path_factory.mktemp("finished"), tiny())


@pytest.fixture
def finished(finished_original, tmp_path):
    return shutil.copytree(finished_original, tmp_path / "a run")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("env=cheetah_rnu", "Nearest: cheetah_run"),
        ("agent=drqv3", "agent=drqv3 is unknown; choose from curl, drq, drqv2"),
        ("agent.lrr=1", "unknown key agent.lrr; did you mean agent.lr?"),
        ("+train.frams=1", "unknown key train.frams; did you mean train.frames?"),
        ("batch_size=1", "did you mean agent.batch_size?"),
        ("task=cheetah_run", "did you mean env?"),
        ("agent=rad_ppo agent.nstep=1", "agent.nstep is a setting of another agent"),
        ("agent=drq agent.noise.steps=5", "agent.noise.steps is a setting of another agent"),
        ("agent.base=td3", "agent.base=td3: expected ddpg or sac"),
        ("agent.center_pixels=median", "'mean'"),
        ("agent=curl obs=state", "needs obs=pixels"),
        ("agent=sac_ae obs=state", "needs obs=pixels"),
        ("agent.name=rad_sac", "choose the agent with agent=rad_sac"),
        ("agent.family=rad_sac", "choose the agent with agent=rad_sac"),
        ("cheetah_run", "settings are key=value"),
        ("env=cheetah_run,walker_run", "add -m"),
        ("mode=eval perturb=colors,camera", "camera: write a list as 'perturb=[colors,camera]'"),
        ("-m sweep=small/easy", "sweep=small/easy is unknown; choose from small/ablation_base"),
        ("env=Pendulum-v1", "env=gym:"),
        ("train.frames=lots", "train.frames=lots: 'lots' is not a frame count"),
        ("agent.batch_size=0", "agent.batch_size=0"),
        ("agent.lr=fast", "agent.lr=fast"),
        ("agent.lr=nan", "agent.lr=nan"),
        ("train.frames=1.5", "train.frames=1.5"),
        ("agent=drq action_repeat=two", "action_repeat=two"),
        ("replay.capacity=5", "replay.capacity=5 is too small for one window"),
        ("agent.nstep=501", "agent.nstep=501 is longer than an episode of 500 steps"),
        ("image_size=10", "image_size=10"),
        ("device=tpu", "device=tpu"),
        (f"device=cuda:{torch.cuda.device_count()}", "CUDA devices"),
        ("device=cpu replay.storage=gpu", "replay.storage=gpu"),
        ("aug=[crop,translate]", "crop"),
        ("aug=[crop", "cannot read aug=[crop"),
        ("env=gym:CartPole-v1 obs=state", "discrete actions"),
        ("mode=eval", "needs run_dir"),
        ("resume=nowhere", "nowhere is not a run folder"),
        ("perturb=colors", "perturb"),
        ("policy=best", "policy=best"),
        ("run_dir=", "name is empty"),
        ("env=factory:tiny_runs.run", "missing a required argument"),
        ("run_dir=/dev/null/run", "cannot write to /dev/null/run"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(refusal, tmp_path, arguments, cause):
    assert cause in refusal(*arguments.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("override", "name"),
    [
        ("agent.nstep=2", "agent.nstep"),
        ("env=cheetah_run", "env"),
        ("agent=drq", "agent.name"),
        ("agent.base=sac", "agent.base"),
    ],
)
def test_a_stored_run_keeps_its_settings(refusal, finished, override, name):
    before = contents(finished)
    assert f"{name} is" in refusal(f"resume={finished}", override)
    assert "other settings" in refusal(*tiny("drqv2", override), f"run_dir={finished}")
    assert contents(finished) == before


def test_an_override_on_resuming_changes_only_what_it_names(finished):
    assert command(f"resume={finished}", "train.frames=420", "eval={episodes:2}").returncode == 0
    stored = RunFolder(finished).read_config().eval
    assert (stored.episodes, stored.every_frames) == (2, 200)


def test_a_replay_that_the_disk_cannot_hold_is_refused(refusal, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=10_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "the run needs about" in refusal(*tiny())


def test_a_missing_extra_is_named_before_anything_is_written(refusal, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "the wandb extra" in refusal(*tiny("drqv2", "log.wandb_project=x"))
    assert not list(tmp_path.iterdir())


def test_a_missing_dm_control_is_named_with_its_command(refusal, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dm_control", None)
    assert "pip install --no-deps" in refusal(*tiny("drqv2"))
    assert not list(tmp_path.iterdir())


def test_someone_elses_logs_are_not_overwritten(refusal, tmp_path):
    (tmp_path / "train.csv").write_text("mine")
    assert "already holds train.csv" in refusal(*tiny(), f"run_dir={tmp_path}")
    assert (tmp_path / "train.csv").read_text() == "mine"


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def edit(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


def make_newer(path):
    with safe_open(path, "pt") as file:
        header = file.metadata() | {"format_version": "99"}
    save_file({name: tensor.clone() for name, tensor in load_file(path).items()}, path, header)


@pytest.mark.parametrize(
    ("pattern", "harm", "cause"),
    [
        ("checkpoints/frame_*", cut_in_half, "truncated or damaged"),
        ("checkpoints/frame_*", make_newer, "newer format 99"),
        ("checkpoints/frame_*", lambda path: path.unlink(), "holds no checkpoint"),
        ("checkpoints/replay", shutil.rmtree, "can only be scored and exported"),
        ("run.json", edit('"run_id": "', '"run_id": "0'), "has the run_id in"),
        ("run.json", lambda path: path.write_text(json.dumps({"format_version": 9})), "format 9"),
        ("config.yaml", cut_in_half, "config.yaml is damaged"),
        ("config.yaml", edit("lr: 0.0001", "lr: 0.5"), "edited: the run has agent.lr=0.0001"),
        ("config.yaml", edit("nstep: 3", "nstep: 1"), "edited: the run has agent.nstep=3"),
    ],
)
def test_a_damaged_run_is_named_and_left_as_it_is(refusal, finished, pattern, harm, cause):
    for path in list(finished.glob(pattern)):
        harm(path)
    before = contents(finished)
    assert cause in refusal(f"resume={finished}", "train.frames=600")
    assert contents(finished) == before


def test_a_damaged_older_checkpoint_does_not_stop_the_run(finished):
    run(finished, tiny("drqv2", "train.frames=420", "checkpoint.keep=9"))
    cut_in_half(min(finished.glob("checkpoints/frame_*")))
    run(finished, tiny("drqv2", "train.frames=500", "checkpoint.keep=9"))
    assert latest_state(finished)["step"] == 250


def test_a_complete_run_is_left_as_it_is(finished):
    before = contents(finished)
    run(finished, tiny())
    assert contents(finished) == before


def test_natural_spellings_work(tmp_path):
    folder = tmp_path / "my runs (é), ${1}=[a]"
    settings = tiny("drqv2", "env=Ball-In-Cup_Catch", "train.frames=0.1k", "eval.episodes=0")
    result = command(*settings, f"run_dir={folder}")
    assert (result.returncode, result.stderr) == (0, "")
    assert rows(folder)[-1]["frame"] == "100"


def test_two_processes_never_share_a_folder(tmp_path):
    settings = tiny("drqv2", "train.frames=1e6")
    process = start(*settings, f"run_dir={tmp_path}")
    try:
        wait_until(lambda: rows(tmp_path), process)
        with pytest.raises(UserError, match="another process"):
            run(tmp_path, settings)
    finally:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("agent", ["drqv2", "rad_ppo"])
@pytest.mark.parametrize(("env", "cause"), [("NanTint", "a reward"), ("HugeTint", "a loss")])
def test_what_is_not_finite_leaves_the_last_good_checkpoint(tmp_path, agent, env, cause):
    settings = tiny(agent, f"env=factory:toy_envs.{env}", "checkpoint.every_frames=2")
    with pytest.raises(UserError, match=f"{cause}.* is not finite"):
        run(tmp_path, [*settings, "eval.episodes=0"])
    state = latest_state(tmp_path)
    assert 45 <= state["step"] < 100
    assert all(weight.isfinite().all() for weight in state["agent"]["learner"]["networks"].values())


def test_a_reward_that_is_not_finite_in_evaluation_is_named(tmp_path):
    with pytest.raises(UserError, match="a reward in evaluation is not finite"):
        run(tmp_path, tiny("drqv2", "env=factory:toy_envs.NanTint", "eval.episodes=10"))


def test_a_failed_write_leaves_the_last_good_checkpoint(tmp_path, finished_original):
    first = Checkpoints(RunFolder(run(tmp_path / "run", tiny("drqv2", "train.frames=20"))))
    room = first.latest().stat().st_size + 10_000  # too little once Adam has its moments

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    result = command(f"resume={tmp_path / 'run'}", "train.frames=400", preexec_fn=limit_files)
    assert result.returncode == 1
    assert "File too large" in result.stderr and result.stderr.count("\n") <= 2
    assert latest_state(tmp_path / "run")["step"] == 10
    train_rows, _, weights = outcome(run(tmp_path / "run", tiny()))
    assert (train_rows, weights) == outcome(finished_original)[::2]
