"""Equal seeds give equal runs, however they are interrupted or evaluated."""

import os
import random
import shutil
import signal
import time

import psutil
import pytest
from machine import assert_ended, needs_gpu, wait_until
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tiny_runs import command, latest_state, learned, outcome, rows, run, start, tiny

from drqv2_torchrl import load_policy
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.evaluate import evaluate
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.system.processes import Interrupted, handled, stop_requests
from drqv2_torchrl.system.terminal import Progress

AGENTS = ["drqv2", "drq", "curl", "sac_ae", "mrq", "mrq_original", "rad_ppo"]
KILLED = [*AGENTS, "mrq with both, two cameras and demonstrations"]
KILLS = int(os.environ.get("KILLS", 2))


def test_the_seed_decides_the_run(tmp_path):
    first, again, other = (
        outcome(run(tmp_path / name, tiny("drqv2", f"seed={seed}")))
        for name, seed in (("first", 1), ("again", 1), ("other", 2))
    )
    assert first == again
    assert all(a != b for a, b in zip(first, other, strict=True))


@pytest.mark.parametrize("env", ["cartpole_swingup", "factory:toy_envs.Tint"])
def test_evaluation_does_not_change_training(tmp_path, env):
    often = run(tmp_path / "often", tiny("drqv2", f"env={env}", "eval.every_frames=70"))
    never = run(tmp_path / "never", tiny("drqv2", f"env={env}", "eval.episodes=0"))
    assert len(rows(often, "eval")) == 7
    assert (rows(often), learned(often)) == (rows(never), learned(never))


def test_workers_give_the_scores_of_evaluating_in_line(tmp_path):
    inline = run(tmp_path / "inline", tiny("drqv2", "eval.episodes=3"))
    workers = run(tmp_path / "workers", tiny("drqv2", "eval.episodes=3", "eval.workers=2"))
    assert outcome(inline) == outcome(workers)


def whole_and_killed(tmp_path, case, device):
    """A finished run, and the same one killed at random moments and then finished."""
    settings = tiny(case.split()[0], f"train.frames={400 + 200 * KILLS}", f"device={device}")
    settings += ["checkpoint.every_frames=14"]
    if "both" in case:
        settings += ["obs=both", "camera=[fixed,1]"]
        teacher = [*settings, "train.frames=2", "eval.episodes=2"]
        folder = run(tmp_path / "teacher", teacher)
        evaluate(load_config(teacher), folder, "latest", [], record=tmp_path / "demos")
        settings += [f"replay.demos={tmp_path / 'demos'}"]
    whole, killed = run(tmp_path / "whole", settings), tmp_path / "killed"
    moments, during_saves = random.Random(case), 0
    watching = EventAccumulator(str(killed / "tensorboard"))  # as a TensorBoard left running does
    for kill in range(KILLS):
        arguments = [f"resume={killed}"] if kill % 2 else [*settings, f"run_dir={killed}"]
        process, wanted = start(*arguments), len(rows(killed)) + 2
        wait_until(lambda wanted=wanted: len(rows(killed)) >= wanted, process)
        time.sleep(moments.uniform(0, 0.05))
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        watching.Reload()
        during_saves += any(killed.rglob("*.partial"))
    print(f"{during_saves} of {KILLS} kills left a half-written file")
    return whole, run(killed, settings), watching


@needs_gpu
@pytest.mark.parametrize("case", KILLED)
def test_a_run_that_is_killed_on_a_gpu_misses_no_episode_and_no_update(tmp_path, case):
    def counts(folder):
        steps = {path: value for path, value in learned(folder).items() if "step" in str(path)}
        assert steps
        return steps, [row["frame"] for table in ("train", "eval") for row in rows(folder, table)]

    whole, killed, _ = whole_and_killed(tmp_path, case, "cuda")
    assert counts(killed) == counts(whole)


@pytest.mark.parametrize("case", KILLED)
def test_a_killed_run_ends_as_if_never_interrupted(tmp_path, case):
    whole, killed, watching = whole_and_killed(tmp_path, case, "cpu")
    assert outcome(killed) == outcome(whole)
    assert not any(killed.rglob("*.partial"))
    assert not any(killed.rglob("*.kept*"))
    assert load_policy(killed, "best").frame == load_policy(whole, "best").frame
    for events in (watching, EventAccumulator(str(killed / "tensorboard"))):
        for table in ("train", "eval"):
            logged = [event.step for event in events.Reload().Tensors(f"{table}/episode_return")]
            assert logged == [int(row["frame"]) for row in rows(whole, table)]


@pytest.mark.parametrize(
    "overrides",
    [
        ["replay.capacity=1000000"],  # allocated for the budget, so it grows
        ["replay.storage=disk"],
        ["obs=state", "env=finger_turn_easy"],
        ["env=gym:InvertedPendulum-v5", "obs=state"],
        ["train.num_envs=2"],
        ["env=gym:gym_envs:Goal-v0", "obs=both", "train.num_envs=2"],
    ],
    ids=" ".join,
)
def test_a_moved_run_goes_on_to_a_larger_budget(tmp_path, overrides):
    settings = tiny("drqv2", "eval.episodes=0", *overrides)
    whole = run(tmp_path / "whole", settings)
    run(tmp_path / "part", [*settings, "train.frames=172"])  # in mid-episode
    moved = shutil.move(tmp_path / "part", tmp_path / "moved (1), $x")
    assert outcome(run(moved, settings)) == outcome(whole)


def test_a_smaller_budget_loses_nothing(tmp_path):
    settings = tiny("drqv2", "replay.capacity=1000000")
    run(tmp_path / "part", [*settings, "train.frames=300", "eval.episodes=0"])
    run(tmp_path / "part", [*settings, "train.frames=100"], budget_may_shrink=True)
    assert learned(run(tmp_path / "part", settings)) == learned(run(tmp_path / "whole", settings))


def test_only_resume_lowers_a_stored_budget(tmp_path, monkeypatch, capsys):
    first_command = tiny("drqv2", "train.frames=100", "eval.episodes=0")
    run(tmp_path, first_command)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Progress, "advance_to", lambda *_: signal.raise_signal(signal.SIGTERM))
        run(tmp_path, [*first_command, "train.frames=300"])
    assert rows(tmp_path)[-1]["frame"] == "100"
    assert rows(run(tmp_path, first_command))[-1]["frame"] == "300"
    assert "keeps the 300 frames" in capsys.readouterr().out
    run(tmp_path, first_command, budget_may_shrink=True)
    folder = RunFolder(tmp_path)
    assert folder.read_config().train.frames == 100 and folder.saved_frame() == 300


@pytest.mark.parametrize("agent", ["drqv2", "rad_ppo"])
def test_an_episode_that_cannot_be_replayed_is_dropped(tmp_path, agent):
    settings = tiny(agent, "env=factory:toy_envs.UnseededTint", "action_repeat=1")
    settings += ["agent.rollout_steps=100"] if agent == "rad_ppo" else []
    run(tmp_path, [*settings, "train.frames=30"])
    run(tmp_path, [*settings, "train.frames=70"])
    assert [(row["frame"], row["episode_steps"]) for row in rows(tmp_path)] == [
        ("20", "20"),
        ("50", "20"),
        ("70", "20"),
    ]
    stored = latest_state(tmp_path)["agent"]
    if agent == "rad_ppo":
        assert stored["rollout"]["done"].flatten().nonzero().flatten().tolist() == [19, 29, 49, 69]
    else:  # an episode of 20 steps has 18 windows of three, and the dropped one of 10 has 8
        assert max(end for _, end in stored["replay"]["windows"]["files"].values()) == 3 * 18 + 8


@pytest.mark.parametrize(
    ("stop", "status", "overrides"),
    [
        (signal.SIGINT, -signal.SIGINT, []),  # A shell shows 130, and leaves its loop.
        (signal.SIGTERM, 143, ["train.num_envs=2", "eval.workers=1"]),
    ],
    ids=["Ctrl-C", "SIGTERM with workers"],
)
def test_a_stopped_run_saves_and_loses_nothing(tmp_path, stop, status, overrides):
    settings, folder = tiny("drqv2", "eval.every_frames=100", *overrides), tmp_path / "stopped"
    process = start(*settings, "train.frames=1e6", f"run_dir={folder}")
    wait_until(lambda: len(rows(folder)) >= 3, process)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, stop)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == status and "Traceback" not in errors
    assert "Stopped and saved" in errors and "leaked" not in errors
    assert_ended(children)

    saved = 2 * latest_state(folder)["step"]
    assert saved >= int(rows(folder)[-1]["frame"])
    budget = f"train.frames={saved // 100 * 100 + 200}"
    assert command(f"resume={folder}", budget, "eval.workers=0").returncode == 0
    assert outcome(folder) == outcome(
        run(tmp_path / "whole", [*settings, budget, "eval.workers=0"])
    )


def test_only_a_hang_up_may_repeat_without_cutting_the_save_short():
    with (
        handled([signal.SIGHUP], print),  # Under nohup it would stay ignored.
        pytest.raises(Interrupted) as at_the_end,
        stop_requests() as is_requested,
    ):
        assert not is_requested()
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGHUP):
            signal.raise_signal(number)
        assert is_requested()
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert at_the_end.value.number == signal.SIGHUP


def test_the_two_signals_that_timeout_sends_are_one_request():
    saved = []
    with pytest.raises(Interrupted), stop_requests():
        for _ in ("to the command", "to its group"):
            signal.raise_signal(signal.SIGTERM)
        saved.append(True)
    assert saved


@pytest.mark.parametrize(
    ("overrides", "harm", "message"),
    [
        (["train.num_envs=2"], signal.SIGKILL, "environment worker"),
        (["train.num_envs=2", "train.worker_timeout_seconds=2"], signal.SIGSTOP, "environment"),
        (["eval.workers=1"], signal.SIGKILL, "evaluation worker died"),
        (["eval.workers=1", "train.worker_timeout_seconds=2"], signal.SIGSTOP, "gave no answer"),
    ],
)
def test_a_dead_or_stuck_worker_is_an_error(tmp_path, overrides, harm, message):
    process = start(*tiny("drqv2", "train.frames=1e6", *overrides), f"run_dir={tmp_path}")
    wait_until(lambda: rows(tmp_path), process)
    children = psutil.Process(process.pid).children()
    next(child for child in children if "spawn_main" in str(child.cmdline())).send_signal(harm)
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert message in errors.splitlines()[-1] and "Traceback" not in errors
    assert_ended(children)


def test_no_worker_outlives_a_killed_run(tmp_path):
    settings = tiny("drqv2", "train.frames=1e6", "train.num_envs=2", "eval.workers=1")
    process = start(*settings, f"run_dir={tmp_path}")
    wait_until(lambda: rows(tmp_path, "eval"), process)
    children = psutil.Process(process.pid).children(recursive=True)
    assert len(children) >= 3
    process.kill()
    process.communicate()
    assert_ended(children)


def test_old_checkpoints_and_segments_are_pruned(tmp_path):
    run(tmp_path, tiny("drqv2", "checkpoint.every_frames=20", "train.frames=800"))
    assert len(list(tmp_path.glob("checkpoints/frame_*"))) == 2
    spans = [file.stem.split("_")[1:] for file in tmp_path.glob("checkpoints/replay/renders_*")]
    stored = sum(int(end) - int(first) for first, end in spans)
    assert 70 <= stored <= 70 + 2 * 11  # the capacity, and a period's rows for each checkpoint


@needs_gpu
@pytest.mark.parametrize("agent", ["drqv2", "rad_ppo"])
def test_a_run_moves_between_devices(tmp_path, agent):
    for frames, device in ((130, "cuda"), (270, "cpu"), (400, "cuda")):
        run(tmp_path, tiny(agent, f"train.frames={frames}", f"device={device}"))
    assert [int(row["frame"]) for row in rows(tmp_path)] == list(range(50, 401, 50))
