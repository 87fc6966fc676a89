"""The tables beyond the aggregates: by task, for other metrics, and of time to a score."""

import csv
import io
import json

import pytest

from drqv2_torchrl.analysis import iqm


@pytest.fixture
def two_methods(make_curves):
    curves = {
        (name, task, seed): {0: 0, 200: level + 20 * seed}
        for name, level in (("a_1", 100), ("B", 500))
        for task in ("cheetah_run", "cup_catch")
        for seed in (1, 2, 3)
    }
    return make_curves(curves | {("B", "=walker", 1): {0: 0, 200: 8}})


@pytest.fixture
def printed(capsys):
    def run(*args):
        iqm.main([*map(str, args), "--resamples", "200"])
        return capsys.readouterr().out

    return run


def test_per_task_means_at_several_frames(two_methods, printed):
    options = two_methods, "--per-task", "--frame", "100,0.2k"
    records = json.loads(printed(*options, "--json"))
    assert [(r["method"], r["frame"], r["tasks"]["cup_catch"]["mean"]) for r in records] == [
        ("a_1", 100, 70),
        ("B", 100, 270),
        ("a_1", 200, 140),
        ("B", 200, 540),
    ]
    cell = records[2]["tasks"]["cup_catch"]
    assert (cell["ci_low"], cell["ci_high"]) == pytest.approx((90.3, 189.7), abs=6)  # Student's

    rows = list(csv.DictReader(io.StringIO(printed(*options, "--format", "csv"))))
    assert [(row["task"], row["frame"], row["mean:a_1"], row["mean:B"]) for row in rows[3:5]] == [
        ("'=walker", "200", "", "8.0"),
        ("cheetah_run", "200", "140.0", "540.0"),
    ]


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [
        ("table", "Task Frame a_1 B =walker 200 - 8.00 cheetah_run 200 140.00 ["),
        ("markdown", "| =walker | 200 | - | 8.00 | | cheetah_run | 200 | 140.00 ["),
        ("latex", r"& a\_1 & B \\ \midrule =walker & 200 & - & 8.00 \\ cheetah\_run & 200 & 140"),
    ],
)
def test_the_per_task_table_in_text(two_methods, printed, output_format, expected):
    text = " ".join(printed(two_methods, "--per-task", "--format", output_format).split())
    assert expected in text and "IQM of 2 tasks" in text


def test_per_task_needs_no_common_task(make_curves, report):
    curves = {("A", "cheetah_run", 1): {10: 1}, ("B", "walker_run", 1): {10: 2}}
    record = report(make_curves(curves), "--per-task")["B"]
    assert (record["iqm"], record["tasks"]["walker_run"]["mean"]) == (None, 2)


def test_frames_and_minutes_to_a_score_are_the_median_seeds(write, report, printed):
    seeds = {1: [0, 900, 100], 2: [0, 0, 800], 3: [0, 0, 700]}
    rows = [f"{s},{10 * i},{v},{s * i * 60}" for s in seeds for i, v in enumerate(seeds[s])]
    path = write("A/cup_catch.csv", "\n".join(["seed,frame,return,seconds", *rows]))

    def reach(*options):
        found = report(path, "--reach", *options)["A"]["tasks"]["cup_catch"]
        return found["reached"], found["frames"], found["minutes"]

    assert reach(800) == reach("5,Cup-Catch=800") == (2, 20, 4)
    assert reach(850) == reach(800, "--frame", 10) == (1, None, None)
    assert "cup_catch A 800 2 of 3 20 4.0" in " ".join(printed(path, "--reach", 800).split())


def test_success_and_other_columns(write, report, printed):
    path = write("reach.csv", "seed,step,is_success,loss\n1,10,TRUE,0.00123\n2,10,false,0.00123\n")
    [success] = report(path, "--metric", "success").values()
    assert [success[k] for k in ("iqm", "ci_low", "ci_high", "optimality_gap")] == [0.5, 0, 1, 0.5]
    text = printed(path, "--metric", "loss")
    assert "0.00123 [" in text and "gap" not in text
