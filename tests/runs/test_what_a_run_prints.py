"""What a run tells its user is true, fits the terminal, and may go unread."""

import fcntl
import os
import pty
import signal
import struct
import sys
import termios

import pytest
from machine import wait_until
from tiny_runs import learned, rows, run, start, tiny

from drqv2_torchrl import cli
from drqv2_torchrl.system.terminal import Progress


def test_the_bar_fits_80_columns_at_the_largest_budget(monkeypatch):
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with os.fdopen(writer, "w") as terminal:
        monkeypatch.setattr(sys, "stdout", terminal)
        progress = Progress(30_000_000)
        progress.start(12_345_678)
        progress.show_return("eval", 306.44)
        progress.show_return("train", -1283.4)
        progress._bar.start_t -= 1000
        progress.advance_to(12_355_678)
        progress.close()
        shown = b""
        while not shown.endswith(b"\n"):
            shown += os.read(reader, 10_000)
    line = shown.decode().split("\r")[-2].rstrip()
    os.close(reader)
    assert "| 12.4M/30.0M, 10.0 frames/s, 490:" in line
    assert line.endswith(" left, eval 306.4, train -1283")


def test_the_last_lines_give_the_return_and_the_files(tmp_path, capsys):
    run(tmp_path, tiny("drqv2", "eval.video=true", "eval.video_size=32"))
    printed, last = capsys.readouterr().out, float(rows(tmp_path, "eval")[-1]["episode_return"])
    assert f"return    {last:.1f} at the last evaluation" in printed
    for name in ("curve.png", "videos/frame_0000000400.mp4"):
        assert str(tmp_path / name) in printed and (tmp_path / name).exists()


@pytest.mark.parametrize(
    ("settings", "frames"),
    [
        (tiny("drqv2"), 42),
        (tiny("drqv2", "train.seed_frames=42"), 46),
        (tiny("rad_ppo"), 64),
        (tiny("rad_ppo", "train.seed_frames=66"), 128),
    ],
)
def test_a_budget_that_ends_before_the_first_update_is_named(tmp_path, capsys, settings, frames):
    for budget, learns in ((frames - 2, False), (frames, True)):
        run(tmp_path, [*settings, f"train.frames={budget}", "eval.episodes=0"])
        assert any("optimisers" in str(path) for path in learned(tmp_path)) == learns
        assert (f"train.frames below {frames}" in capsys.readouterr().out) != learns


@pytest.mark.parametrize(
    ("settings", "unused"),
    [
        (tiny("drqv2", "agent.base=sac"), "agent.noise.start=0.3 agent.noise.clip=0.01"),
        (tiny("drqv2"), "agent.temperature.initial=3 agent.temperature.lr=0.1"),
        (tiny("rad_ppo"), "replay.capacity=9"),
        (tiny("drqv2", "env=factory:toy_envs.Tint"), "render=fast"),
        (
            tiny("rad_sac", "obs=state"),
            "image_size=20 frame_stack=2 render=fast agent.conv_strides=[1] agent.feature_dim=3 "
            "agent.center_pixels=true agent.trunk_tanh=true agent.trunk_tau=1",
        ),
    ],
)
def test_settings_named_as_unused_change_nothing(tmp_path, capsys, monkeypatch, settings, unused):
    settings = [*settings, "train.frames=100", "eval.episodes=0"]
    changed = tmp_path / "changed"
    monkeypatch.setattr(sys, "argv", ["drqv2", *settings, *unused.split(), f"run_dir={changed}"])
    cli.main()
    printed = capsys.readouterr().out
    assert all(f"{item.partition('=')[0]} has no effect" in printed for item in unused.split())
    assert learned(changed) == learned(run(tmp_path / "usual", settings))


def test_ctrl_c_that_also_ends_the_reader_of_a_pipe_is_no_failure(tmp_path):
    process = start(*tiny("drqv2", "train.frames=1e6"), f"run_dir={tmp_path}")
    wait_until(lambda: rows(tmp_path), process)
    process.stdout.close()
    printed_in_vain = len(rows(tmp_path, "eval")) + 2
    wait_until(lambda: len(rows(tmp_path, "eval")) >= printed_in_vain)
    process.send_signal(signal.SIGINT)
    with process.stderr as errors:
        assert errors.read().startswith("Stopped and saved") and process.wait() == -signal.SIGINT
