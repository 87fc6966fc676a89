import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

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

    bootstrap = stats.Bootstrap()
    assert bootstrap.estimate(stats.iqm, [x, y])[1:] == pytest.approx(reference(pooled_iqm), abs=3)
    improvement = bootstrap.improvements({"x": [x], "y": [y]})["x", "y"]
    assert improvement[1:] == pytest.approx(reference(chance), abs=0.025)


def test_interval_covers_a_known_iqm():
    rng = np.random.default_rng(0)
    centres = np.linspace(300, 700, 5)  # symmetric, so the IQM is 500
    covered = []
    for trial in range(300):
        by_task = list(rng.normal(centres[:, None], 100, (5, 20)))
        _, low, high = stats.Bootstrap(500, trial).estimate(stats.iqm, by_task)
        covered.append(low <= 500 <= high)
    assert 0.91 <= np.mean(covered) <= 0.98


def test_the_seed_fixes_the_interval():
    by_task = [np.random.default_rng(0).normal(size=9)]
    first, again, other = (stats.Bootstrap(200, s).estimate(stats.iqm, by_task) for s in (1, 1, 2))
    assert first == again != other


def test_profile_weighs_tasks_equally():
    by_task = [np.array([10.0, 30.0]), np.array([10.0, 10.0, 10.0, 30.0])]
    profile = stats.Bootstrap(100).profile(by_task, np.array([0.0, 10.0, 30.0]))
    assert profile.value == pytest.approx([1, 0.375, 0])
