"""The manual's commands and snippets run, at tiny budgets, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest
from tiny_runs import ROOT, run, tiny

from drqv2_torchrl import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_ELSEWHERE = ("augmentations.md", "sweeps.md")  # beside the code that they describe

BUDGET = "train.frames=48 eval.episodes=1 eval.workers=0 eval.video_size=32 device=cpu"
NEW_RUN = f"{BUDGET} episode_frames=24 train.seed_frames=32 agent.batch_size=4 agent.hidden_dim=16"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in TESTED_ELSEWHERE], ids=lambda p: p.name
)
def test_the_commands_and_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "RUN_DIR" in page.read_text(encoding="utf-8"):
        run(tmp_path / "RUN_DIR", tiny("drqv2", "train.frames=20"))
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line, comments=True)
        if words[:2] == ["python", "run.py"] and "-m" not in words:
            budget = BUDGET if "RUN_DIR" in line else NEW_RUN
            overrides = [word for word in words[2:] if "=" in word] + budget.split()
            flags = [word for word in words[2:] if "=" not in word]
            monkeypatch.setattr(sys, "argv", ["run.py", *overrides, *flags])
            cli.main()
            if not flags and "RUN_DIR" not in line:
                newest = max(tmp_path.glob("runs/*/eval.csv"), key=lambda p: p.stat().st_mtime)
                assert newest.read_text().splitlines()[-1].startswith("48,")
    for snippet in blocks(page, "python"):
        exec(snippet, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_results_are_redrawn_from_their_logs(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/results/redraw.py", tmp_path], check=True)
    shown = re.findall(r"results/(\w+\.png)", (ROOT / "docs/results.md").read_text("utf-8"))
    assert sorted(path.name for path in tmp_path.glob("*.png")) == sorted(shown)
