import csv
import io
import subprocess
import sys
from pathlib import Path

import pytest

from drqv2_torchrl.analysis import iqm

SCRIPTS = Path(__file__).parents[2] / "analysis"


def line(end, score):
    return {0: 0, end: score}


def notes(record):
    return " ".join(record["notes"])


def test_a_short_run_is_left_out_not_extrapolated(make_curves, report, refusal):
    path = make_curves(
        {("A", "cheetah_run", 1): line(1000, 100), ("A", "cheetah_run", 2): line(2000, 800)}
    )
    record = report(path, "--frame", 1500)["A"]
    assert (record["runs"], record["iqm"]) == (1, 600)
    assert "cheetah_run seed 1 (frame 0 to 1,000)" in notes(record)
    assert "from frame 0 to 2,000" in refusal(path, "--frame", 2041)


def test_by_default_each_task_is_scored_at_its_last_common_frame(make_curves, report):
    curves = {
        ("A", "cheetah_run", 1): line(3000, 300),
        ("A", "cheetah_run", 2): line(3000, 300),
        ("A", "cheetah_run", "crashed"): line(100, 1),
        ("B", "cheetah_run", 1): line(2000, 50),
        ("A", "cup_catch", 1): line(1000, 200),
        ("B", "cup_catch", 1): line(1000, 50),
        ("just started", "cup_catch", 1): {0: 0},
    }
    found = report(make_curves(curves))
    assert list(found) == ["A", "B"]
    assert found["A"]["iqm"] == 200
    assert found["A"]["tasks"] == {
        "cheetah_run": {"frame": 2000, "runs": 2},
        "cup_catch": {"frame": 1000, "runs": 1},
    }
    assert "seed crashed" in notes(found["A"])
    assert "just started on cup_catch seed 1" in notes(found["A"])


def test_methods_are_compared_on_their_common_tasks(make_curves, report, refusal):
    curves = {
        ("A", "cheetah_run", 1): line(10, 100),
        ("A", "cup_catch", 1): line(10, 1000),
        ("B", "cheetah_run", 1): line(10, 200),
    }
    found = report(make_curves(curves))
    assert found["A"]["iqm"] == 100
    assert found["B"]["improvement_over"]["A"]["probability"] == 1
    assert "not every method has them: cup_catch" in notes(found["A"])

    path = make_curves(curves | {("C", "walker_run", 1): line(10, 1)})
    assert "no task has results for every method" in refusal(path)
    assert report(path, "--tasks", "easy")["A"]["iqm"] == 1000
    assert report(path, "--method", "A", "--rename", "A", "Ours")["Ours"]["iqm"] == 550


def test_one_seed_gives_no_interval_and_says_why(make_curves, report):
    curves = {("A", task, 1): line(10, 5) for task in ("cheetah_run", "cup_catch")}
    record = report(make_curves(curves))["A"]
    assert (record["ci_low"], record["ci_high"]) == (None, None)
    assert "one seed per task" in notes(record)

    record = report(make_curves(curves | {("A", "cup_catch", 2): line(10, 50)}))["A"]
    assert record["ci_low"] < record["ci_high"]
    assert "one seed: A on cheetah_run" in notes(record)


def test_an_interval_does_not_depend_on_order_or_company(make_curves, report):
    curves = {("A", "cheetah_run", seed): line(10, seed**3) for seed in range(8)}
    alone = report(make_curves(curves))["A"]
    shuffled = {("B", "cheetah_run", 1): line(10, 1)} | dict(reversed(curves.items()))
    together = report(make_curves(shuffled))["A"]
    assert (alone["ci_low"], alone["ci_high"]) == (together["ci_low"], together["ci_high"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--tasks", "cheetah_rnu"], "cheetah_rnu"),
        (["--method", "Z"], "no method 'Z'; found 'A', 'B'"),
        (["--rename", "A", "B"], "the same name"),
        (["--frame", "soon"], "not a frame count"),
        (["--frame", "500.000"], "not a frame count"),
        (["--resamples", "0"], "must be between"),
        (["--target", "nan"], "invalid number"),
        (["--metric", "success"], "has no success column"),
        (["--reach", "1,000"], "invalid scores"),
        (["--reach", "walker_run=5"], "no runs of 'walker_run'"),
        (["--reach", "5", "--frame", "1,2"], "takes one --frame"),
    ],
)
def test_bad_options_are_refused(make_curves, refusal, options, cause):
    path = make_curves({(name, "cheetah_run", 1): line(10, 1) for name in "AB"})
    assert cause in refusal(path, *options)


@pytest.mark.parametrize("frame", ["1500000", "1,500,000", "1_500_000", "1.5e6", "1500k", "1.5M"])
def test_frames_are_typed_in_many_ways(make_curves, report, frame):
    path = make_curves({("A", "cheetah_run", 1): line(2_000_000, 1)})
    assert report(path, "--frame", frame)["A"]["frame"] == 1_500_000


@pytest.fixture
def printed(make_curves, capsys):
    def run(name, output_format):
        path = make_curves({(n, "cheetah_run", 1): line(10, s) for n, s in ((name, 7), ("B", 1))})
        iqm.main([str(path), "--format", output_format])
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("output_format", "name", "expected"),
    [
        ("table", "a_b", "a_b        1  7.00  7.00    7.00          993.00"),
        ("latex", r"[a_b] 5% & $\x", r"{[}a\_b{]} 5\% \& \$\textbackslash{}x &"),
        ("markdown", "_a_b|*c* <i>", r"| \_a_b\|\*c\* \<i\> |"),
    ],
)
def test_names_stay_text(printed, output_format, name, expected):
    assert expected in printed(name, output_format)


def test_csv_holds_no_formula(printed):
    first, second = csv.DictReader(io.StringIO(printed("=SUM(1,2)", "csv")))
    assert (first["method"], first["iqm"], first["ci_low"]) == ("'=SUM(1,2)", "7.0", "")
    assert (first["improvement_over:B"], second["improvement_over:B"]) == ("1.0", "")


@pytest.mark.parametrize("script", [["iqm.py"], ["plot.py", "--out", "figures"]])
def test_scripts_run_without_torch_or_mujoco(tmp_path, make_run, script):
    run = make_run("a", [0, 1])
    command = [sys.executable, "-X", "importtime", SCRIPTS / script[0], run, *script[1:]]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {row.split("|")[-1].strip() for row in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "torchrl", "mujoco", "dm_control"}
