"""Which rows make one number: the experiments that are kept apart, and the frame compared."""

import pytest


def table(*rows, header="method,task,seed,frame,return"):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def one_run(seed, score, task="cheetah_run", **options):
    return table(("wm", task, seed, 10, score), **options)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"proprio.csv": one_run(1, 900), "vision.csv": one_run(2, 300)},
            {"wm (states)": (900, 1), "wm (pixels)": (300, 1)},
        ),
        (
            {"a.csv": one_run(1, 900), "b.csv": one_run(1, 300)},
            {"wm (a)": (900, 1), "wm (b)": (300, 1)},
        ),
        (
            {"a.csv": one_run(48213, 900), "b.csv": one_run(90311, 300)},
            {"wm (a)": (900, 1), "wm (b)": (300, 1)},
        ),
        (
            {"a.csv": one_run(1, 9), "b.csv": one_run(2, 3, header="agent,env,seed,step,reward")},
            {"wm (a)": (9, 1), "wm (b)": (3, 1)},
        ),
        (
            {
                f"{task}/{version}.csv": one_run(1, score, task)
                for task in ("cheetah_run", "cup_catch")
                for version, score in (("new", 900), ("old", 300))
            },
            {"wm (new)": (900, 2), "wm (old)": (300, 2)},
        ),
        ({"a.csv": one_run(1, 900), "b.csv": one_run(1, 300, "cup_catch")}, {"wm": (600, 2)}),
        ({"a.csv": one_run(1, 900), "more.csv": one_run(2, 300)}, {"wm": (600, 2)}),
        ({"a.csv": one_run(1000, 900), "b.csv": one_run(2000, 300)}, {"wm": (600, 2)}),
        ({"a4821.csv": one_run(4821, 900), "a9031.csv": one_run(9031, 300)}, {"wm": (600, 2)}),
        ({"a.csv": one_run(1, 900), "copy.csv": one_run(1, 900)}, {"wm": (900, 1)}),
    ],
)
def test_files_that_share_a_name_are_pooled_only_if_they_can_be_one(
    tmp_path, write, iqms, files, expected
):
    for name, text in files.items():
        write(name, text)
    assert iqms(tmp_path) == expected


def test_methods_renamed_alike_are_pooled(write, iqms):
    paths = write("a.csv", one_run(1, 900)), write("b.csv", one_run(1, 300))
    assert iqms(*paths, "--rename", "wm (a)", "X", "--rename", "wm (b)", "X") == {"X": (600, 2)}
    assert list(iqms(*paths, "--method", "wm", "--rename", "wm", "X")) == ["X (a)", "X (b)"]


def test_a_pixel_run_meets_the_visual_task(write, make_run, iqms, refusal):
    scores = {"walker_run": 900, "visual_walker_run": 600, "cheetah_run": 800}
    path = write("a.csv", table(*(("A", task, 1, 1000, score) for task, score in scores.items())))
    walker, cheetah = (make_run(env, [0, 5], env=env) for env in ("walker_run", "cheetah_run"))
    assert iqms(path, walker) == {"A (pixels)": (600, 1), "drqv2": (5, 1)}
    assert "no task has results for every method" in refusal(path, cheetah)
    assert iqms(path, "--tasks", "visual_walker_run") == {"A (pixels)": (600, 1)}
    assert iqms(path) == {"A (states)": (900, 1), "A (pixels)": (600, 1)}


def test_summary_rows_are_left_out_but_short_tasks_are_not(write, report):
    real = [("A", "cup_catch", 1, 1_000_000, 800), ("A", "mean_field_game", 1, 100, 600)]
    summaries = [("A", task, 1, 100, 80) for task in ("stats_normalized_mean", "Median", "all")]
    path = write("a.csv", table(*real, *summaries, ("A", "cup_catch", "std", 1_000_000, 3)))
    record = report(path)["A"]
    assert (record["iqm"], record["runs"]) == (700, 2)
    assert "stats_normalized_mean, median, all, seed std." in record["notes"][0]


@pytest.mark.parametrize("unfinished", [1, 3])
def test_unfinished_run_folders_do_not_move_the_frame(tmp_path, make_run, report, unfinished):
    make_run("done", range(0, 1100, 100), budget=10_000)
    for seed in range(2, 2 + unfinished):
        make_run(f"going{seed}", range(0, 1000, 100), seed=seed, budget=10_000)
    make_run("other task", range(6), env="cup_catch", budget=10_000)
    make_run("other method", range(6), budget=10_000, lr=0.5)
    make_run("extended", range(0, 1300, 100), seed=9, budget=20_000)
    [record] = report(tmp_path).values()
    assert (record["iqm"], record["runs"], record["frame"]) == (1000, 2, 10_000)
    assert all(name in " ".join(record["notes"]) for name in ("seed 2", "cup_catch", "lr=0.5"))


def test_while_no_run_has_finished_they_are_compared_where_they_stand(tmp_path, make_run, iqms):
    for seed in (1, 2):
        make_run(str(seed), [0, 10 * seed], seed=seed, budget=10_000)
    assert iqms(tmp_path) == {"drqv2": (15, 2)}


@pytest.mark.parametrize(
    ("ends", "frame", "runs"),
    [
        ([1000, 1000, 600], 1000, 2),
        ([1000, 1000, 950], 1000, 2),
        ([1000, 600], 1000, 1),
        ([1000, 700, 600], 1000, 1),
        ([2000, 1000, 1000, 1000], 1000, 4),
        ([1000, 995, 990], 990, 3),
        ([1000, 960, 930], 930, 3),
        ([1000, 0, 0], 1000, 1),
    ],
)
def test_in_a_file_the_finished_runs_are_those_that_agree(make_curves, report, ends, frame, runs):
    curves = {("A", "cup_catch", seed): {0: 0, end: end} for seed, end in enumerate(ends)}
    record = report(make_curves(curves))["A"]
    assert (record["frame"], record["runs"]) == (frame, runs)


def test_a_methods_other_tasks_show_where_its_runs_end(make_curves, report):
    ends = {"cup_catch": [1000, 600, 600], "cheetah_run": [1000, 1000]}
    curves = {("A", t, seed): {0: 0, end: 1} for t in ends for seed, end in enumerate(ends[t])}
    assert report(make_curves(curves))["A"]["frame"] == 1000


def test_a_run_whose_last_episode_is_long_has_finished(make_curves, report):
    curves = {("A", "pong", seed): {0: 0, 1000: 1} for seed in (1, 2)}
    curves["A", "pong", 3] = dict.fromkeys([100, 150, 260, 400, 590, 850], 9)
    assert report(make_curves(curves))["A"]["runs"] == 3


def test_a_last_score_within_two_percent_stands_for_the_frame(make_curves, report):
    ends = {1: 980_000, 2: 979_000, 3: 2_000_000}
    curves = {("A", "cup_catch", seed): {0: 0, end: 800} for seed, end in ends.items()}
    record = report(make_curves(curves), "--frame", "1M")["A"]
    assert (record["iqm"], record["runs"]) == (600, 2)
    assert "within 2% of the frame" in " ".join(record["notes"])
