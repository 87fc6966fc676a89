"""`center_pixels=mean` standardises images by what the replay holds at the first update."""

import pytest
import torch
import torch.nn.functional as F
from agent_cases import play, prepared, repeatable  # noqa: F401

from drqv2_torchrl.networks import PixelEncoder


def test_the_encoder_sees_the_difference_from_the_mean_in_two_deviations():
    pixels = (torch.randint(200, (3, 9, 9)) + torch.randint(41, (500, 3, 9, 9))).byte()
    encoder = PixelEncoder((3, 9, 9), [2], center="mean")
    encoder.fit(pixels)
    differences = pixels - pixels.float().mean(0).round()
    [conv] = encoder.convs
    expected = F.conv2d(differences / (2 * differences.std()), conv.weight, conv.bias, 2).relu()
    torch.testing.assert_close(encoder(pixels), expected.permute(0, 2, 3, 1).flatten(1))


def test_a_scene_in_which_nothing_has_moved_stays_finite():
    encoder = PixelEncoder((3, 9, 9), [2], center="mean")
    encoder.fit(torch.full((10, 3, 9, 9), 7, dtype=torch.uint8))
    assert encoder(torch.full((1, 3, 9, 9), 255, dtype=torch.uint8)).abs().max() < 1000


@pytest.mark.parametrize(
    "agent", ["agent=drqv2", "agent=drq", "agent=mrq agent.target_every_updates=2"]
)
def test_every_encoder_is_fitted_once_and_the_policy_keeps_it(agent):
    settings = (
        "agent.center_pixels=mean agent.conv_strides=[2] train.seed_frames=40 action_repeat=2"
    )
    agent = prepared(*agent.split(), *settings.split())
    play(agent, 22)
    fitted = agent.policy.snapshot()
    play(agent, 24)
    [name] = [key for key in fitted if key.endswith("offset")]
    encoders = [each for each in agent.modules() if isinstance(each, PixelEncoder)]
    assert fitted[name].std() > 1
    assert all(torch.equal(each.offset, fitted[name]) for each in encoders)
