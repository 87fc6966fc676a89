"""Weights & Biases hears how a run really ended, and cannot keep it from resuming."""

import signal
from unittest.mock import Mock

import pytest
import wandb
from tiny_runs import command, rows, run, tiny

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.terminal import Progress

SETTINGS = tiny("drqv2", "log.wandb_project=test", "train.frames=100", "eval.episodes=0")


@pytest.fixture
def server(monkeypatch):
    """Its runs by id. One that is None was deleted."""
    runs = {}

    def init(id, **_):
        if runs.setdefault(id, Mock(spec=wandb.Run)) is None:
            raise wandb.errors.CommError("Run initialization has timed out after 90.0 sec.")
        return runs[id]

    monkeypatch.setattr(wandb, "init", init)
    return runs


def test_it_logs_offline(tmp_path):
    result = command(*tiny("drqv2", "log.wandb_project=test"), f"run_dir={tmp_path}")
    assert result.returncode == 0, result.stderr
    (record,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert b"eval/episode_return" in record.read_bytes()


def test_a_failed_run_is_marked_as_failed(tmp_path, server):
    with pytest.raises(UserError, match="not finite"):
        run(tmp_path, [*SETTINGS, "env=factory:toy_envs.NanTint", "train.frames=400"])
    (there,) = server.values()
    there.finish.assert_called_once_with(exit_code=1)
    there.mark_preempting.assert_not_called()


def test_a_stopped_run_is_marked_as_pre_empted_until_it_finishes(tmp_path, server, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "advance_to", lambda *_: signal.raise_signal(signal.SIGTERM))
        run(tmp_path, SETTINGS)
    run(tmp_path, SETTINGS)
    (there,) = server.values()
    there.mark_preempting.assert_called_once()
    assert [call.kwargs["exit_code"] for call in there.finish.call_args_list] == [1, 0]


def test_a_run_that_was_deleted_there_is_replaced_once_with_its_whole_log(tmp_path, server):
    run(tmp_path, SETTINGS)
    server.update(dict.fromkeys(server))
    for frames in (200, 300):
        run(tmp_path, [*SETTINGS, f"train.frames={frames}"])
    _, replacement = server.values()
    sent = [call.args[0]["frame"] for call in replacement.log.call_args_list]
    assert sent == [int(row["frame"]) for row in rows(tmp_path)]


def test_one_timeout_does_not_split_the_run(tmp_path, server, monkeypatch):
    run(tmp_path, SETTINGS)
    answers = [wandb.errors.CommError("timed out"), *server.values()]
    monkeypatch.setattr(wandb, "init", init := Mock(side_effect=answers))
    monkeypatch.setattr(wandb, "teardown", teardown := Mock())
    run(tmp_path, [*SETTINGS, "train.frames=120"])
    teardown.assert_called_once()
    assert [call.kwargs["id"] for call in init.call_args_list] == [*server, *server]
