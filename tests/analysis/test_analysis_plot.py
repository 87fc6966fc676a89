from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex

from drqv2_torchrl.analysis import figures, plot, stats
from drqv2_torchrl.analysis.comparison import Axis, summarise
from drqv2_torchrl.analysis.run_plot import plot_run
from drqv2_torchrl.analysis.runs import Curve, Run


@pytest.fixture
def draw(monkeypatch, tmp_path):
    """The figures that the command would save, by name."""

    def run(*args):
        drawn = {}
        monkeypatch.setattr(figures, "save", lambda figure, path: drawn.update({path.stem: figure}))
        plot.main([*map(str, args), "--out", str(tmp_path / "out"), "--resamples", "100"])
        return drawn

    return run


def test_every_figure_is_written_whatever_the_names(tmp_path, make_curves):
    curves = {(r"_a $\bad{$", "cheetah_run", seed): {0: 0, 10: seed} for seed in (1, 2)}
    plot.main([str(make_curves(curves)), "--out", str(tmp_path / "out"), "--resamples", "100"])
    for name in plot.FIGURE_NAMES:
        assert (tmp_path / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / "out" / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_a_method_keeps_its_name_and_colour(make_curves, draw):
    curves = {
        ("A", "walker_run", 1): {0: 0, 10: 1},
        ("_B", "walker_run", 1): {0: 0, 10: 2},
        ("_B", "cheetah_run", 1): {0: 0, 10: 2},
    }
    drawn = draw(make_curves(curves))
    assert [text.get_text() for text in drawn["curves"].legends[0].get_texts()] == ["A", "_B"]
    last_lines = [axes.lines[-1] for figure in drawn.values() for axes in figure.axes]
    assert {to_hex(line.get_color()) for line in last_lines} == {to_hex(figures.COLOURS[1])}
    assert drawn["iqm_curve"].axes[0].get_title() == "walker_run"


def test_a_band_covers_only_what_every_run_covers():
    def run(frames, returns):
        return Run("task", "1", Curve(np.array(frames), np.array(returns)), Path())

    runs = [run([0.0, 10, 30], [0.0, 100, 300]), run([5.0, 20], [10.0, 40])]
    band = summarise([runs], Axis(), stats.mean, stats.Bootstrap(100))
    assert band.x.tolist() == [5, 10, 20]
    assert band.estimate.value.tolist() == [30, 60, 120]


def test_curves_against_hours_are_cut_at_the_frame(make_run, draw):
    drawn = draw(make_run("a", [0, 10, 30]), "--x", "hours", "--frame", 1500)
    (line,) = drawn["iqm_curve"].axes[0].lines
    assert line.get_xdata() * 3600 == pytest.approx([0, 60, 90])
    assert line.get_ydata() == pytest.approx([0, 10, 20])


def test_hours_need_times(tmp_path, make_curves, refusal):
    path = make_curves({("A", "cheetah_run", 1): {0: 0, 10: 1}})
    assert "no run has one" in refusal(path, "--x", "hours", "--out", tmp_path, main=plot.main)


def test_single_seeds_are_drawn_on_request(make_curves, draw):
    path = make_curves({("A", "cheetah_run", seed): {0: 0, 10: seed} for seed in (1, 2, 6)})
    for options, ends in (([], [3]), (["--seeds"], [1, 2, 6, 3])):
        lines = draw(path, *options)["curves"].axes[0].lines
        assert [line.get_ydata()[-1] for line in lines] == pytest.approx(ends)


def test_without_a_common_task_only_task_curves_are_drawn(make_curves, draw, capsys):
    curves = {("A", "cheetah_run", 1): {10: 1}, ("B", "walker_run", 1): {10: 1}}
    assert list(draw(make_curves(curves))) == ["curves"]
    assert "no task has results for every method" in capsys.readouterr().err


def test_one_run_is_drawn_from_whichever_log_it_has(make_run):
    run = make_run("a", [])
    assert plot_run(run) is None
    (run / "train.csv").write_text("frame,step,episode_return,seconds\n1000,500,3,1\n")
    assert plot_run(run).read_bytes().startswith(b"\x89PNG")
    assert plot_run(make_run("b", [1, 2]), run / "b.png").read_bytes().startswith(b"\x89PNG")


def test_another_metric_is_drawn_and_named(write, draw):
    path = write("reach.csv", "seed,frame,success\n1,0,0\n1,10,0.6\n2,0,0\n2,10,0.8\n")
    (axes,) = draw(path, "--metric", "success")["curves"].axes
    assert axes.get_ylabel() == "Success rate"
    assert axes.lines[0].get_ydata() == pytest.approx([0, 0.7])
