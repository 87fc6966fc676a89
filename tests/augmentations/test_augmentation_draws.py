"""The random parameters have the distributions that the methods state."""

import math

import pytest
import torch
from scipy import stats

from drqv2_torchrl.augmentations import AUGMENTATIONS

SAMPLES = 20_000
SIGNIFICANCE = 1e-4


def draws(name, shape=(9, 84, 84), **parameters):
    torch.manual_seed(0)
    return AUGMENTATIONS[name](**parameters).draw(torch.zeros(()).expand(SAMPLES, *shape))


def assert_equally_likely(values, count):
    """Each of 0 to `count - 1` occurs, about as often as the others, and nothing else does."""
    counts = values.flatten().bincount()
    assert len(counts) == count
    assert counts.min() > 0
    assert stats.chisquare(counts.numpy()).pvalue > SIGNIFICANCE


def assert_follows(values, distribution):
    assert stats.kstest(values.flatten().numpy(), distribution.cdf).pvalue > SIGNIFICANCE


def assert_uncorrelated(*values):
    correlations = torch.stack(values).float().corrcoef() - torch.eye(len(values))
    assert correlations.abs().max() < 5 / math.sqrt(SAMPLES)


@pytest.mark.parametrize(("name", "per_axis"), [("shift", 9), ("crop", 17), ("translate", 9)])
def test_every_offset_occurs_equally_often(name, per_axis):
    top, left = draws(name)
    assert top.max() == left.max() == per_axis - 1
    assert_equally_likely(top * per_axis + left, per_axis**2)


def test_bilinear_offsets_are_uniform_within_four_pixels():
    top, left = draws("shift_bilinear")
    assert_follows(torch.cat([top, left]) - 4, stats.uniform(-4, 8))
    assert_uncorrelated(top, left)


def test_a_window_lies_anywhere_in_the_image():
    top, left, heights, widths = draws("window", shape=(9, 100, 50))
    assert (heights.unique().tolist(), widths.unique().tolist()) == ([84], [42])
    assert_equally_likely(top * 9 + left, 17 * 9)


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("grayscale", {}, [0.7, 0.3]),
        ("flip", {}, [0.8, 0.2]),
        ("flip", {"p": 0.9}, [0.1, 0.9]),
        ("rotate", {}, [0.7, 0.1, 0.1, 0.1]),
    ],
)
def test_occasional_changes_have_their_probability(name, parameters, expected):
    (choice,) = draws(name, **parameters)
    assert (choice.bincount() / SAMPLES).tolist() == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize("name", ["cutout", "cutout_color"])
def test_a_cutout_of_any_size_lies_anywhere_in_the_image(name):
    top, left, heights, widths, *_ = draws(name, shape=(9, 84, 64))
    assert_equally_likely((heights - 10) * 20 + widths - 10, 20 * 20)
    for side in (10, 29):
        assert_equally_likely(top[heights == side], 84 - side + 1)
        assert_equally_likely(left[widths == side], 64 - side + 1)
    assert_uncorrelated(top, left)


def test_a_cutout_is_no_larger_than_a_small_image():
    top, _, heights, *_ = draws("cutout", shape=(3, 16, 16))
    assert (top.min(), (top + heights).max()) == (0, 16)


def test_cutout_colors_are_uniform():
    colors = draws("cutout_color")[-1]
    assert_equally_likely(colors, 256)
    assert_uncorrelated(*colors.T)


def test_kernels_are_xavier_normal():
    (kernels,) = draws("random_conv")
    xavier = torch.stack(
        [torch.nn.init.xavier_normal_(torch.empty(3, 3, 3, 3)) for _ in range(500)]
    )
    assert stats.ks_2samp(kernels[:500].flatten(), xavier.flatten()).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(
    ("parameters", "reaches"),
    [({}, (0.5, 0.4, 0.4)), ({"hue": 0.1, "saturation": 0.2, "value": 0.3}, (0.1, 0.2, 0.3))],
)
def test_color_jitter_is_uniform_in_each_of_hsv(parameters, reaches):
    draw = draws("color_jitter", **parameters)
    for values, centre, reach in zip(draw, (0, 1, 1), reaches, strict=True):
        assert_follows(values, stats.uniform(centre - reach, 2 * reach))
    assert_uncorrelated(*draw)


@pytest.mark.parametrize(
    ("name", "parameters", "per_state", "distribution"),
    [
        ("amplitude_scale", {}, 1, stats.uniform(0.5, 1)),
        ("amplitude_scale", {"per_element": True, "low": 1, "high": 3}, 4, stats.uniform(1, 2)),
        ("gaussian_noise", {}, 4, stats.norm()),
        ("gaussian_noise", {"scale": 0.1}, 4, stats.norm(scale=0.1)),
    ],
)
def test_state_draws(name, parameters, per_state, distribution):
    (values,) = draws(name, shape=(4,), **parameters)
    assert values.shape == (SAMPLES, per_state)
    assert_follows(values, distribution)
    assert_uncorrelated(*values.T)
