"""Run folders of format 1 open whole. The stored ones must never be regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from tiny_runs import rows

from drqv2_torchrl import load_policy
from drqv2_torchrl.agents import AgentContext, make_agent
from drqv2_torchrl.analysis import iqm
from drqv2_torchrl.commands.train import train
from drqv2_torchrl.config.method import with_overrides
from drqv2_torchrl.hardware.device import choose_compute
from drqv2_torchrl.runs.checkpoints import Checkpoints
from drqv2_torchrl.runs.folder import RunFolder

STORED = Path(__file__).with_name("format_1")
AGENTS = ["drqv2", "rad_sac", "rad_ppo"]


def fingerprint(folder):
    """What the stored policies do, and what the agent holds once it is loaded."""
    found = {}
    for which in ("latest", "best"):
        policy = load_policy(folder, which)
        blank = policy.blank_observations(1)
        pattern = (torch.arange(blank.numel()) * 7 % 256).byte().view_as(blank)
        found[which] = policy(pattern).item()
    agent = make_agent(AgentContext(policy.config, policy.shape, choose_compute("cpu", "float32")))
    checkpoints = Checkpoints(folder / "checkpoints")
    agent.load(checkpoints.load_latest("agent"), checkpoints.replay_folder)
    state = agent.learner.state_dict()
    parts = {
        "networks": state["networks"].values(),
        "adam": [moment for moments in state["adam"].values() for moment in moments.values()],
    }
    if hasattr(agent, "replay"):
        parts |= {str(key): [value] for key, value in agent.replay.storage[:].items(True, True)}
    else:
        parts["rollout"] = agent.with_advantages().values()
    return found | {k: sum(t.double().abs().sum().item() for t in v) for k, v in parts.items()}


@pytest.mark.parametrize("agent", AGENTS)
def test_it_loads_what_was_stored(agent):
    expected = json.loads((STORED / "expected.json").read_text())[agent]
    assert fingerprint(STORED / agent) == pytest.approx(expected, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("agent", AGENTS)
def test_it_resumes(tmp_path, agent):
    folder = shutil.copytree(STORED / agent, tmp_path / agent)
    stored, before = RunFolder(folder).read_config(), rows(folder)
    train(with_overrides(stored, {"train": {"frames": 400}}, ["train.frames"]), folder)
    assert len(before) == 4 and rows(folder)[:4] == before and len(rows(folder)) >= 7
    assert [row["frame"] for row in rows(folder, "eval")] == ["0", "200", "230", "400"]


def test_the_analysis_reads_it(capsys):
    iqm.main([str(STORED), "--json"])
    scores = sorted(method["iqm"] for method in json.loads(capsys.readouterr().out))
    last = sorted(float(rows(STORED / agent, "eval")[-1]["episode_return"]) for agent in AGENTS)
    assert scores == pytest.approx(last, abs=0.01)
