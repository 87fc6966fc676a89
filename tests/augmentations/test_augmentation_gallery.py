"""The gallery command and the manual's examples run."""

import re
import sys
import types
from pathlib import Path

import pytest
import torch
from matplotlib.image import imread
from tensordict import TensorDict

from drqv2_torchrl import gallery
from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.config.compose import load_config

MANUAL = (Path(__file__).parents[2] / "docs" / "augmentations.md").read_text(encoding="utf-8")


def test_the_gallery_has_a_changed_panel_for_each_image_augmentation():
    torch.manual_seed(0)
    render = torch.randint(256, (9, 48, 48), dtype=torch.uint8)
    panels = gallery.augmented_stacks(lambda side: render[:, :side, :side], 32, seed=0)
    (plain,) = panels.pop("none")
    assert len(panels) == 12
    assert not any(torch.equal(stacks[0], plain) for stacks in panels.values())


def test_the_gallery_command_draws_a_real_task(tmp_path):
    out = tmp_path / "new" / "gallery.png"
    gallery.main(["--env", "cartpole_swingup", "--out", str(out)])
    picture = imread(out)[..., :3]
    coloured = picture.max(axis=-1) - picture.min(axis=-1) > 0.05
    assert coloured.mean() > 0.2


def test_the_gallery_refuses_an_unknown_task(tmp_path):
    with pytest.raises(SystemExit, match="cheetah_run"):
        gallery.main(["--env", "cheetah_rum", "--out", str(tmp_path / "gallery.png")])


def test_the_manuals_examples_run(monkeypatch):
    module = types.ModuleType("my_augmentations")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for snippet in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(snippet, vars(module))

    settings = re.findall(r"'(aug=.*?)'", MANUAL)
    assert any("_target_" in setting for setting in settings)
    for setting in settings:
        pipeline = make_pipeline(load_config([setting]).aug, "pixels", 16)
        side = pipeline.render_size(16)
        batch = TensorDict(pixels=torch.zeros(2, 3, side, side, dtype=torch.uint8), batch_size=[2])
        assert pipeline(batch)["pixels"].shape == (2, 3, 16, 16)
