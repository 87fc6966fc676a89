import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.analysis import coverage
from drqv2_torchrl.analysis import stats

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
task_scores = st.lists(st.integers(0, 1200), min_size=2, max_size=7).map(
    lambda scores: np.array(scores, dtype=float)
)


@quick
@given(st.lists(task_scores, min_size=1, max_size=5))
def test_aggregates_follow_their_definitions(by_task):
    found = stats.Bootstrap(100).aggregates(by_task, target=1000)
    means = [task.mean() for task in by_task]
    assert {metric: estimate.value for metric, estimate in found.items()} == pytest.approx(
        {
            "iqm": scipy.stats.trim_mean(np.concatenate(by_task), 0.25),
            "mean": np.mean(means),
            "median": np.median(means),
            "optimality_gap": 1000 - np.mean([np.minimum(task, 1000).mean() for task in by_task]),
        },
        abs=1e-9,
    )


@quick
@given(st.lists(st.tuples(task_scores, task_scores), min_size=1, max_size=4))
def test_improvement_is_the_mean_mann_whitney_statistic(tasks):
    found = stats.Bootstrap(100).improvements(
        {"x": [x for x, _ in tasks], "y": [y for _, y in tasks]}
    )
    chances = [scipy.stats.mannwhitneyu(x, y).statistic / (len(x) * len(y)) for x, y in tasks]
    assert found["x", "y"].value == pytest.approx(np.mean(chances))
    assert found["y", "x"].low == pytest.approx(1 - found["x", "y"].high)


def test_runs_are_resampled_within_their_task():
    by_task = [np.full(3, 100.0), np.full(5, 900.0)]
    for estimate in stats.Bootstrap(200).aggregates(by_task, target=1000).values():
        assert estimate.low == pytest.approx(estimate.high)


def test_intervals_agree_with_scipy():
    rng = np.random.default_rng(0)
    x, y = rng.normal(500, 100, 12), rng.normal(450, 100, 9)

    def reference(statistic):
        result = scipy.stats.bootstrap((x, y), statistic, method="percentile", rng=rng)
        return tuple(result.confidence_interval)

    def pooled_iqm(x, y, axis):
        return scipy.stats.trim_mean(np.concatenate([x, y], axis), 0.25, axis)

    def chance(x, y, axis):
        return (x[..., :, None] > y[..., None, :]).mean((-1, -2))

    bootstrap = stats.Bootstrap(interval="percentile")
    assert bootstrap.estimate(stats.iqm, [x, y])[1:] == pytest.approx(reference(pooled_iqm), abs=3)
    improvement = bootstrap.improvements({"x": [x], "y": [y]})["x", "y"]
    assert improvement[1:] == pytest.approx(reference(chance), abs=0.025)


@pytest.mark.parametrize("shape", ["normal", "failing seeds", "uneven spread"])
def test_with_three_seeds_the_default_interval_holds_the_iqm_and_rliables_does_not(shape):
    student, percentile = (coverage(shape, 12, 3, kind, trials=400) for kind in stats.INTERVALS)
    assert student.share >= 0.93 > percentile.share
    assert student.width < 1.6


def test_the_interval_of_a_mean_is_students():
    scores = np.random.default_rng(0).normal(size=4)
    scores = np.concatenate([scores, -scores])  # without skew
    expected = scipy.stats.ttest_1samp(scores, 0).confidence_interval()
    assert stats.Bootstrap().estimate(stats.mean, [scores])[1:] == pytest.approx(expected, rel=0.03)


@quick
@given(st.lists(task_scores, min_size=1, max_size=4))
def test_the_default_interval_holds_rliables(by_task):
    wide, narrow = (stats.Bootstrap(100, 0, k).aggregates(by_task, 1000) for k in stats.INTERVALS)
    for metric, estimate in wide.items():
        assert estimate.low - 1e-9 <= narrow[metric].low <= narrow[metric].high
        assert narrow[metric].high <= estimate.high + 1e-9


def test_three_wins_of_three_leave_doubt():
    found = stats.Bootstrap(100).improvements({"x": [np.arange(3.0, 6)], "y": [np.arange(3.0)]})
    assert found["x", "y"].low < 0.5 < found["x", "y"].value == 1


def test_the_seed_fixes_the_interval():
    by_task = [np.random.default_rng(0).normal(size=9)]
    first, again, other = (stats.Bootstrap(200, s).estimate(stats.iqm, by_task) for s in (1, 1, 2))
    assert first == again != other


def test_profile_weighs_tasks_equally():
    by_task = [np.array([10.0, 30.0]), np.array([10.0, 10.0, 10.0, 30.0])]
    profile = stats.Bootstrap(100).profile(by_task, np.array([0.0, 10.0, 30.0]))
    assert profile.value == pytest.approx([1, 0.375, 0])
