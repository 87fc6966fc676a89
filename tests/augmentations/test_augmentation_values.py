"""Given a draw, each augmentation computes what an independent implementation does."""

import colorsys
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import TensorDict
from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer

from drqv2_torchrl.augmentations import AUGMENTATIONS, ColorJitter, RandomConv, RandomCrop
from tests.reference import augmentations as plain_augmentations

IMAGE_NAMES = [name for name, kind in AUGMENTATIONS.items() if kind.observes == "pixels"]
STATE_NAMES = [name for name in AUGMENTATIONS if name not in IMAGE_NAMES]
ROUNDED = {"shift_bilinear", "grayscale", "random_conv", "color_jitter"}
NEED_UINT8 = ["cutout_color", "random_conv", "color_jitter"]
SHARE_DRAW = {"translate", "amplitude_scale", "gaussian_noise"}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def noise_images(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def copies_of_one_observation(name, count):
    one = torch.randn(5) if name in STATE_NAMES else noise_images(6, 40, 40)
    return one.expand(count, *one.shape).clone()


def assert_matches_numpy(name, observations, **parameters):
    augmentation = AUGMENTATIONS[name](**parameters)
    before = observations.clone()
    draw = augmentation.draw(observations)
    result = augmentation.apply_draw(observations, draw)
    arrays = [part.numpy() for part in draw]
    expected = plain_augmentations.augment(name, before.numpy(), arrays, **parameters)

    assert torch.equal(observations, before)
    assert result.dtype == observations.dtype
    assert result.shape == expected.shape == augmentation.for_acting(observations).shape
    error = np.abs(result.numpy().astype(float) - expected)
    # Values that fall on a half may round either way.
    assert error.max() <= (1 if name in ROUNDED else 0)
    assert error.sum() <= 3 + 0.01 * error.size


@pytest.mark.parametrize("name", IMAGE_NAMES)
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    batch=st.integers(1, 9),
    frames=st.integers(1, 4),
    height=st.integers(1, 40),
    width=st.integers(1, 40),
    channels_last=st.booleans(),
    seed=st.integers(0, 2**16),
)
def test_any_shape_matches_numpy(name, batch, frames, height, width, channels_last, seed):
    torch.manual_seed(seed)
    extra = 16 if name == "crop" else 0
    width = height if name == "rotate" else width
    # Leaving out a first sample gives a view that does not begin where its storage does.
    images = noise_images(batch + 1, 3 * frames, height + extra, width + extra)[1:]
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert_matches_numpy(name, images.contiguous(memory_format=layout))


@pytest.mark.parametrize("name", IMAGE_NAMES)
def test_a_batch_of_several_chunks_matches_numpy(name):
    assert_matches_numpy(name, noise_images(41 if name == "grayscale" else 19, 9, 84, 84))


@pytest.mark.parametrize("name", STATE_NAMES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_states_match_numpy(name, dtype):
    assert_matches_numpy(name, torch.randn(7, 5, dtype=dtype))


@pytest.mark.parametrize("size", [0, 1, 7])
@pytest.mark.parametrize(
    ("name", "key"),
    [("shift", "pad"), ("shift_bilinear", "pad"), ("crop", "margin"), ("translate", "margin")],
)
def test_other_distances_match_numpy(name, key, size):
    assert_matches_numpy(name, noise_images(16, 3, 12, 9), **{key: size})


def test_color_jitter_matches_colorsys():
    # Grays, primaries and tied channels are where HSV formulas branch.
    corners = torch.tensor(list(itertools.product([0, 1, 128, 254, 255], repeat=3))).byte()
    colors = torch.cat([corners, noise_images(100, 3)])
    images = colors.T[None, :, None].expand(12, -1, -1, -1)
    jitter = ColorJitter()
    draw = jitter.draw(images)
    for result, shift, *scales in zip(jitter.apply_draw(images, draw), *draw, strict=True):
        saturation_scale, value_scale = map(float, scales)
        expected = [
            colorsys.hsv_to_rgb(
                (h + float(shift)) % 1, min(s * saturation_scale, 1), min(v * value_scale, 255)
            )
            for h, s, v in itertools.starmap(colorsys.rgb_to_hsv, colors.tolist())
        ]
        np.testing.assert_allclose(result[:, 0].T, expected, rtol=0, atol=0.51)


def test_random_conv_is_torchs_convolution_about_mid_gray():
    images = noise_images(1, 3, 9, 11)
    (kernels,) = draw = RandomConv().draw(images)
    expected = (F.conv2d(images - 128.0, kernels[0], padding=1) + 128).clamp(0, 255)
    assert (RandomConv().apply_draw(images, draw) - expected).abs().max() < 0.51


@pytest.mark.parametrize("name", IMAGE_NAMES)
def test_frames_of_a_stack_share_the_draw(name):
    stacks = noise_images(32, 3, 24, 24).repeat(1, 3, 1, 1)
    result = AUGMENTATIONS[name]()(TensorDict(pixels=stacks, batch_size=[32]))["pixels"]
    first, *others = result.split(3, dim=1)
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_samples_differ_and_the_next_observation_shares_the_draw_where_specified(name):
    augmentation = AUGMENTATIONS[name]()
    key = "observation" if name in STATE_NAMES else "pixels"
    same = copies_of_one_observation(name, 48)
    batch = augmentation(TensorDict({key: same, ("next", key): same}, [48]))
    for result in (batch[key], batch["next", key]):
        assert (result != result[0]).any()
    assert torch.equal(batch[key], batch["next", key]) == (name in SHARE_DRAW)


@pytest.mark.parametrize("batch_size", [(), (0,), (2, 3)])
@pytest.mark.parametrize("name", ["shift", "grayscale", "cutout_color", "random_conv"])
def test_any_leading_dimensions(name, batch_size):
    batch = TensorDict(pixels=noise_images(*batch_size, 3, 8, 8), batch_size=batch_size)
    assert AUGMENTATIONS[name]()(batch)["pixels"].shape == (*batch_size, 3, 8, 8)


@pytest.mark.parametrize("name", [name for name in IMAGE_NAMES if name not in NEED_UINT8])
def test_float_images_get_the_same_values_unrounded(name):
    augmentation = AUGMENTATIONS[name]()
    images = noise_images(16, 6, 20, 20)
    draw = augmentation.draw(images)
    floats = images / 255
    result = augmentation.apply_draw(floats, draw)
    assert result.dtype == torch.float32
    assert torch.equal(floats, images / 255)
    assert (255 * result - augmentation.apply_draw(images, draw)).abs().max() < 0.51


@pytest.mark.parametrize(
    ("name", "images", "message"),
    [
        *[(name, torch.zeros(2, 3, 8, 8), "needs uint8") for name in NEED_UINT8],
        ("grayscale", torch.zeros(2, 4, 8, 8), "RGB frames, but got 4 channels"),
        ("rotate", torch.zeros(2, 3, 8, 9), "square images, but got 8×9"),
        ("crop", torch.zeros(2, 3, 16, 30), "leaves nothing of 16×30"),
    ],
)
def test_unfit_images_are_refused(name, images, message):
    with pytest.raises((TypeError, ValueError), match=message):
        AUGMENTATIONS[name]()(TensorDict(pixels=images, batch_size=[2]))


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_acting_is_centred_or_unchanged(name):
    observations = copies_of_one_observation(name, 1)
    expected = observations.numpy()
    if offset := {"crop": 8, "translate": 4}.get(name):
        expected = plain_augmentations.augment(name, expected, [np.array([offset])] * 2)
    np.testing.assert_array_equal(AUGMENTATIONS[name]().for_acting(observations), expected)


def test_a_stock_replay_buffer_augments_both_observations_and_keeps_its_contents():
    renders = noise_images(4, 3, 24, 24)
    buffer = TensorDictReplayBuffer(storage=LazyTensorStorage(4), transform=RandomCrop())
    buffer.extend(TensorDict({"pixels": renders, ("next", "pixels"): renders}, [4]))
    batch = buffer.sample(5)
    assert batch["pixels"].shape == batch["next", "pixels"].shape == (5, 3, 8, 8)
    assert torch.equal(buffer.storage[:]["pixels"], renders)


def test_a_tensordict_without_the_observation_is_refused():
    with pytest.raises(KeyError, match="RandomCrop found none of"):
        RandomCrop()(TensorDict(observation=torch.zeros(2, 3), batch_size=[2]))
