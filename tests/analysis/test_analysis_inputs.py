import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drqv2_torchrl.analysis.importers import read_csv
from drqv2_torchrl.analysis.names import Metric

PLAIN = "task,seed,frame,return\ncup_catch,1,0,1.5\ncup_catch,1,20000,1234.25\n"
SAVED_OTHERWISE = {
    "semicolons": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "title": "My results, final\n\n" + PLAIN,
    "empty rows": PLAIN.replace("\n", "\n,,,\n\n"),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n").rstrip(),
    "case and spaces": PLAIN.upper().replace("RETURN", "Episode Reward").replace(",", " , "),
    "thousands": PLAIN.replace("20000,1234.25", '"20,000","1,234.25"'),
    "german": "env;seed;frame;score\ncup_catch;1;0;1,5\ncup_catch;1;20.000;1.234,25",
    "floats": PLAIN.replace("1,20000", "1.0,2.00E+04"),
    "joined twice": PLAIN + PLAIN,
    "unsorted": "seed,return,frame,task\n1,1234.25,20000,ball_in_cup_catch\n1,1.5,0,Cup-Catch\n",
    "steps too": "task,seed,step,frame,return\ncup_catch,1,0,0,1.5\ncup_catch,1,9,20000,1234.25\n",
}


@pytest.mark.parametrize("text", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_a_csv_saved_another_way_gives_the_same_run(tmp_path, text):
    path = tmp_path / "results.csv"
    path.write_bytes(text.encode())
    (run,) = read_csv(path, Metric())
    assert (run.task, run.seed) == ("cup_catch", "1")
    assert run.curve.frames.tolist() == [0, 20000]
    assert run.curve.scores.tolist() == [1.5, 1234.25]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(-(10**8), 10**8), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", "\u202f,", "'."]),
)
def test_numbers_survive_any_locale(tmp_path_factory, cents, marks):
    rows = [f"1;{i * 25_000:,};{value / 100:,.2f}" for i, value in enumerate(cents)]
    text = "\n".join(["seed;frame;return", *rows]).translate(str.maketrans(",.", marks))
    path = tmp_path_factory.mktemp("locale") / "cheetah_run.csv"
    path.write_text(text, encoding="utf-8")
    (run,) = read_csv(path, Metric())
    assert run.curve.frames.tolist() == [i * 25_000 for i in range(len(cents))]
    assert run.curve.scores.tolist() == [value / 100 for value in cents]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed,frame,loss\n1,0,3\n", "no return column"),
        ("seed,frame,return\n", "no row with a return"),
        ("seed,frame,return\n1,0,high\n", "line 2: return 'high' is not a number"),
        ("seed,frame,return\n1,0,1,5\n", "line 2: the header has 3 cells and this row 4"),
        ("seed,frame,return\n1,0.5,1\n", "not a whole number of frames"),
        ("seed,frame,return\n1,0,1\n,10,2\n", "line 3: seed '' is empty"),
        ("seed;frame;return\n1;0;1,234\n", "decimal mark or a thousands separator"),
        ("seed,frame,return,Return\n1,0,1,2\n", "two columns named"),
        ("seed,frame,return,lr\n1,0,1,a\n1,9,2,a\n1,0,3,b\n1,9,4,b\n", "lines 2 and 4"),
        ("seed,frame,return,né\n1,0,1,2\n", "not UTF-8"),
    ],
)
def test_a_bad_csv_is_refused_with_its_cause(tmp_path, refusal, text, cause):
    path = tmp_path / "cheetah_run.csv"
    path.write_bytes(text.encode("latin-1"))
    assert cause in refusal(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"[{", "not valid JSON"), (b"{}", "not a list"), (b'[{"xs": [1], "ys": []}]', "entry 1")],
)
def test_bad_json_is_refused_with_its_cause(tmp_path, refusal, content, cause):
    (tmp_path / "scores.json").write_bytes(content)
    assert cause in refusal(tmp_path / "scores.json")


def test_the_published_formats_are_compared_on_one_task(tmp_path, report):
    (tmp_path / "dmc_cup_catch.csv").write_text(
        ",agent,task,seed,frame,episode_reward,hour\n0,A,cup_catch,1,0,0,0\n1,A,cup_catch,1,8000,80,1\n"
    )
    (tmp_path / "bench.csv").write_text(
        "step,episode,episode_reward,env,seed,agent\n"
        "0,0,0,ball_in_cup_catch,1,B\n16000,16,400,ball_in_cup_catch,1,B\n"
    )
    bursts = {"xs": [3998, 4000, 7998, 8000], "ys": [0, 0, 100, 500]}
    scores = [{"task": "dmc_ball_in_cup_catch", "method": "C", "seed": 0, **bursts}]
    (tmp_path / "scores.json.gz").write_bytes(gzip.compress(json.dumps(scores).encode()))
    found = report(tmp_path, "--frame", "8k")
    assert {name: record["iqm"] for name, record in found.items()} == {"A": 80, "B": 200, "C": 300}
    assert any("Steps are read as frames" in note for note in found["B"]["notes"])


def test_files_named_after_tasks_take_their_folder_as_the_method(tmp_path, report):
    for folder in ("old/results", "new/results", "mine"):
        (tmp_path / folder).mkdir(parents=True)
        for task in ("Cheetah-Run", "walker_walk"):
            (tmp_path / folder / f"{task}.csv").write_text("seed,frame,return\n1,10,5\n")
    found = report(tmp_path)
    assert len(found) == 3
    assert list(found["mine"]["tasks"]) == ["cheetah_run", "walker_walk"]


def test_episodes_at_one_frame_are_one_evaluation(tmp_path, report):
    path = tmp_path / "cheetah_run.csv"
    path.write_text("seed,frame,episode,return\n1,0,1,0\n1,0,2,0\n1,10,1,100\n1,10,2,300\n")
    (record,) = report(path).values()
    assert (record["iqm"], record["runs"]) == (200, 1)


@pytest.mark.parametrize("unfinished", ["2", "2000,1000,", "2000,1000,7"])
def test_runs_still_training_are_read(tmp_path, make_run, report, unfinished):
    with (make_run("deep/down/a", [1, 20]) / "eval.csv").open("a") as log:
        log.write(unfinished)
    make_run("header_only", [], seed=2)
    (make_run("no_log", [], seed=3) / "eval.csv").unlink()
    (tmp_path / "budget.csv").write_text("item,price\ngpu,1\n")
    record = report(tmp_path)["drqv2"]
    assert (record["iqm"], record["runs"], record["frame"]) == (20, 1, 1000)
    [waiting] = [note for note in record["notes"] if note.startswith("No evaluation yet")]
    assert "header_only" in waiting and "no_log" in waiting


def test_a_log_saved_without_its_last_line_break_is_whole(make_run, iqms):
    run = make_run("a", [])
    (run / "eval.csv").write_text("frame,episode_return,episodes\n0,1,10\n1000,20,10")
    assert iqms(run) == {"drqv2": (20, 1)}


def test_a_run_with_a_damaged_log_is_not_passed_over(tmp_path, make_run, refusal, iqms):
    make_run("a", [0, 1])
    (make_run("b", [], env="cup_catch") / "eval.csv").write_text("junk\n0,1\n")
    assert "eval.csv has no frame" in refusal(tmp_path)
    assert iqms(tmp_path, "--tasks", "cheetah_run") == {"drqv2": (1, 1)}


def test_a_path_without_curves_is_refused(tmp_path, refusal):
    assert "no learning curves found" in refusal(tmp_path)
    assert "does not exist" in refusal(tmp_path / "typo")
