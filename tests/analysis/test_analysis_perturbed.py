"""Scores under visual changes, tabulated over seeds."""

import json
import shutil

import pytest
import yaml
from tiny_runs import ROOT

from drqv2_torchrl.analysis import figures, iqm, plot


def scored_run(folder, seed, scores, **settings):
    stored = ROOT / "tests/runs/format_1/drqv2"
    (folder / "evaluations").mkdir(parents=True)
    shutil.copy(stored / "eval.csv", folder)
    config = yaml.safe_load((stored / "config.yaml").read_text()) | {"seed": seed} | settings
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    for name, mean in scores.items():
        (folder / f"evaluations/{name}.json").write_text(json.dumps({"mean": mean}))


def test_each_change_is_a_row_of_the_last_policies_scores(tmp_path, capsys):
    for seed in (1, 2):
        scores = {
            "latest_frame230_seed1_10episodes_clean": 800 + seed,
            "latest_frame230_seed1_10episodes_background_floor": 100 * seed,
            "latest_frame230_seed1_2episodes_background_floor": -1,
            "checkpoint_frame100_seed1_50episodes_clean": -1,
            "best_frame230_seed1_50episodes_clean": -1,
        }
        scored_run(tmp_path / str(seed), seed, scores)
    scored_run(tmp_path / "3", 3, {})
    iqm.main([str(tmp_path), "--perturbed", "--json"])
    rows = json.loads(capsys.readouterr().out)
    assert [(row["method"], row["mean"], row["runs"]) for row in rows] == [
        ("drqv2, clean", 801.5, 2),
        ("drqv2, background_floor", 150, 2),
    ]
    assert any("has not scored them" in note and "seed 3" in note for note in rows[0]["notes"])

    with pytest.raises(SystemExit):
        iqm.main([str(tmp_path / "3"), "--perturbed"])
    assert "no run has scores yet" in capsys.readouterr().err


def test_a_score_from_before_a_runs_end_does_not_displace_the_others(tmp_path, capsys):
    for seed, frame in enumerate([230, 230, 200]):
        scored_run(tmp_path / str(seed), seed, {f"latest_frame{frame}_seed1_9episodes_clean": seed})
    iqm.main([str(tmp_path), "--perturbed", "--json"])
    [row] = json.loads(capsys.readouterr().out)
    assert (row["frame"], row["runs"], row["mean"]) == (230, 2, 0.5)


@pytest.fixture
def two_methods(tmp_path):
    """The larger stack is worse on the plain scene and better under the other camera."""
    for stack, clean, camera in [(3, 900, 100), (4, 800, 500)]:
        for seed in (1, 2):
            name = "latest_frame230_seed1_10episodes"
            scores = {f"{name}_clean": clean + seed, f"{name}_camera": camera + seed}
            scored_run(tmp_path / f"runs/{stack}_{seed}", seed, scores, frame_stack=stack)
    return [str(tmp_path / "runs"), "--perturbed"]


def test_methods_are_compared_only_under_the_same_change(two_methods, capsys):
    iqm.main([*two_methods, "--json"])
    chances = [
        (row["method"], other, found["probability"])
        for row in json.loads(capsys.readouterr().out)
        for other, found in row["improvement_over"].items()
    ]
    assert chances == [
        ("drqv2, clean", "drqv2 frame_stack=4, clean", 1),
        ("drqv2 frame_stack=4, clean", "drqv2, clean", 0),
        ("drqv2, camera", "drqv2 frame_stack=4, camera", 0),
        ("drqv2 frame_stack=4, camera", "drqv2, camera", 1),
    ]
    iqm.main(two_methods)
    pairs = capsys.readouterr().out.partition("Probability\n")[2].partition("\n\n")[0]
    assert len(pairs.splitlines()) == 2


def test_each_change_has_its_own_panels_in_which_a_method_keeps_its_colour(
    two_methods, tmp_path, monkeypatch
):
    drawn = {}
    monkeypatch.setattr(figures, "save", lambda figure, path: drawn.update({path.stem: figure}))
    plot.main([*two_methods, "--out", str(tmp_path)])
    clean, camera = drawn["intervals"].axes[::4]
    assert (clean.get_ylabel(), camera.get_ylabel()) == ("clean", "camera")
    assert [bar.get_center()[0] for bar in camera.patches] == pytest.approx([101.5, 501.5])
    colours = [[bar.get_facecolor() for bar in axes.patches] for axes in (clean, camera)]
    assert colours[0] == colours[1] and len(set(colours[0])) == 2
