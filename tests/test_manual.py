"""The manual's commands and snippets run, at tiny budgets, and its links lead somewhere."""

import itertools
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_runs import ROOT, run, tiny

from drqv2_torchrl import cli
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.config.method import default_name
from drqv2_torchrl.config.tasks import TIERS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Installing and testing are what .ci/run does. The benchmark and the download have their own tests.
NOT_RUN = (
    *("conda env create", "pip install", "pytest", "tensorboard"),
    *("python -m benchmarks", "python analysis/download.py"),
)

BUDGET = "train.frames=48 eval.episodes=1 eval.workers=0 eval.video_size=32 device=cpu"
NEW_RUN = f"{BUDGET} episode_frames=24 train.seed_frames=32 agent.batch_size=4 agent.hidden_dim=16"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run_py(arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run.py", *arguments])
    cli.main()


def check_training_command(arguments, monkeypatch, capsys):
    overrides = [word for word in arguments if "=" in word]
    flags = [word for word in arguments if "=" not in word]
    if "-m" in flags:  # tests/sweeps launches some
        run_py([*overrides, "-m", "--cfg", "job"], monkeypatch)
        assert "unfinished" in capsys.readouterr().out
    elif flags or "RUN_DIR" in "".join(overrides):
        run_py([*overrides, *BUDGET.split(), *flags], monkeypatch)
    else:
        run_py([*overrides, *NEW_RUN.split()], monkeypatch)
        newest = max(Path().glob("runs/*/eval.csv"), key=lambda log: log.stat().st_mtime)
        assert newest.read_text().splitlines()[-1].startswith("48,")


def check_analysis_command(script, arguments, results):
    paths = list(itertools.takewhile(lambda word: not word.startswith("--"), arguments))
    options = itertools.takewhile(lambda word: word != ">", arguments[len(paths) :])
    subprocess.run([sys.executable, ROOT / script, results, *options], check=True)


@pytest.fixture
def results(tmp_path):
    """Curves that reach every task and frame that the manual asks for."""
    rows = [
        f"{task},{seed},{frame},{seed * frame / 10_000}\n"
        for task, seed, frame in itertools.product(TIERS["medium"], (1, 2), (0, 1_000_000))
    ]
    (tmp_path / "results.csv").write_text("task,seed,frame,return\n" + "".join(rows))
    return tmp_path / "results.csv"


# The augmentations' page is tested beside them.
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p.name != "augmentations.md" and blocks(p, "(?:sh|python)")],
    ids=lambda page: page.name,
)
def test_the_commands_and_snippets_run(page, results, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if "RUN_DIR" in page.read_text(encoding="utf-8"):
        run(tmp_path / "RUN_DIR", tiny("drqv2", "train.frames=20"))
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["python", "run.py", *arguments]:
                check_training_command(arguments, monkeypatch, capsys)
            case ["python", "analysis/iqm.py" | "analysis/plot.py" as script, *arguments]:
                check_analysis_command(script, arguments, results)
            case _:
                assert line.startswith(NOT_RUN)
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


def redraw(folder, *options):
    """Offline. Returns what it printed, and the figures' names."""
    offline = ["--published", folder / "published", "--source", (folder / "nowhere").as_uri()]
    command = [sys.executable, ROOT / "docs/results/redraw.py", folder, *offline, *options]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return printed, sorted(path.name for path in folder.glob("*.png"))


def test_the_results_are_redrawn_from_their_logs(tmp_path):
    printed, figures = redraw(tmp_path)
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert figures == sorted(re.findall(r"results/(\w+\.png)", manual))
    assert "The published curves are left out" in printed


def test_a_claim_is_drawn_from_its_own_runs_in_a_shared_folder(tmp_path):
    for setting, score in {"agent.nstep=3": 700, "agent.nstep=1": 300, "aug=none": 555}.items():
        for seed in (1, 2):
            config = load_config(["env=reacher_hard", "render=raycast", f"seed={seed}", setting])
            (folder := tmp_path / default_name(config)).mkdir()
            (folder / "config.yaml").write_text(config.model_dump_json())
            (folder / "eval.csv").write_text(f"frame,episode_return\n0,0\n3000000,{score}\n")
    options = "--full --claims ablation_nstep ablation_base --added render=raycast env=reacher_hard"
    printed, figures = redraw(tmp_path, "--runs", tmp_path, *options.split())
    assert figures == ["ablation_nstep.png"]
    assert "ablation_nstep: 2 of its 3" in printed and "ablation_base: 1 of its 2" in printed
    assert "700.0" in printed and "300.0" in printed and "555.0" not in printed
    assert str(tmp_path / "ablation_nstep.png") in printed and "curves.png" not in printed
    with pytest.raises(subprocess.CalledProcessError) as failure:
        redraw(tmp_path, "--runs", tmp_path, "--full", "--claims", "ablation_nstep")
    assert "after --added" in failure.value.stderr
