"""The benchmark command runs and reports both sides. No time is judged here."""

import json
import subprocess
import sys

from tiny_runs import ROOT

from benchmarks import updates
from drqv2_torchrl.config.tasks import built_in
from drqv2_torchrl.system.device import choose_compute


def test_the_command_writes_its_rows(tmp_path):
    out = tmp_path / "benchmark.json"
    command = [sys.executable, "-m", "benchmarks", "--only", "sampling", "--json", out]
    printed = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    rows = json.loads(out.read_text())["rows"]
    assert len(rows) == 4
    assert all(row["case"] in printed and row["baseline_ms"] for row in rows)


def test_each_agents_update_has_a_plain_counterpart(monkeypatch):
    small = "image_size=48 agent.batch_size=4"
    cases = [f"agent={agent} {small}" for agent in built_in("agent")]
    monkeypatch.setattr(updates, "CASES", cases)
    monkeypatch.setattr(updates, "_flops_per_ms", lambda compute: 1.0)
    rows = list(updates.rows(choose_compute("cpu")))
    assert [row.case for row in rows] == cases
    assert all(row.floor_ms > 1e6 for row in rows)  # operations, at that rate
