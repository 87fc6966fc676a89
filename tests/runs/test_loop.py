"""The loop does its work in the authors' order."""

import pytest
from tiny_runs import run, tiny

from drqv2_torchrl.agents import PPO, DrQv2
from drqv2_torchrl.envs.collecting import TrainingEnv
from drqv2_torchrl.evaluation.evaluator import Evaluator
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.logs import RunLog


@pytest.fixture
def events(monkeypatch):
    seen = []

    def record(kind, method, name):
        def recorded(*arguments, original=getattr(kind, method), **options):  # noqa: B008
            seen.append(name)
            result = original(*arguments, **options)
            seen.append(f"end of {name}")
            return result

        monkeypatch.setattr(kind, method, recorded)

    for agent in (DrQv2, PPO):
        for method in ("act", "update", "store"):
            record(agent, method, method)
    record(TrainingEnv, "_step", "step")
    record(RunLog, "write", "log")
    record(Evaluator, "submit", "evaluate")
    record(Checkpoints, "save", "save")
    return seen


@pytest.mark.parametrize(
    ("settings", "order"),
    [
        (["drqv2", "agent.update_every_steps=1"], "act update step store"),
        # An on-policy agent must not act before it has learned from the last step.
        (["rad_ppo", "agent.rollout_steps=5", "agent.epochs=1"], "act step store update"),
    ],
)
def test_no_part_hides_in_another(events, tmp_path, settings, order):
    due = ["eval.every_frames=50", "checkpoint.every_frames=50", "train.frames=52"]
    run(tmp_path, tiny(*settings, *due))
    starts = [index for index, event in enumerate(events) if event == "act"]
    names = [*order.split(), "log", "evaluate", "save", "log"]
    expected = [event for name in names for event in (name, f"end of {name}")]
    assert events[starts[24] : starts[25]] == expected
