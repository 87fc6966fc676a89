"""Draw a task's frame stack under each image augmentation."""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from drqv2_torchrl.augmentations import AUGMENTATIONS
from drqv2_torchrl.augmentations.appearance import split_frames
from drqv2_torchrl.augmentations.base import OccasionalAugmentation
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.envs import make_env
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import PIXELS

_DRAWS = 2
_WARM_UP_STEPS = 12  # random actions, so that the stacked frames differ
_COLUMNS = 3
_FRAME_GAP, _PANEL_GAP, _TITLE_HEIGHT = 3, 18, 26  # pixels
_DPI = 100


def render_stack(config: Config, side: int) -> Tensor:
    """The same moment of the task at any render size."""
    env = make_env(config, render_size=side)
    try:
        env.set_seed(config.seed)
        torch.manual_seed(config.seed)
        return env.rollout(_WARM_UP_STEPS)["next", PIXELS][-1]
    finally:
        env.close()


def augmented_stacks(
    stack_of_side: Callable[[int], Tensor], image_size: int, seed: int
) -> dict[str, Tensor]:
    """Under each title, a few draws of one augmentation as `[draws, C, H, W]`."""
    panels = {"none": stack_of_side(image_size)[None]}
    for name, kind in AUGMENTATIONS.items():
        if kind.observes != "pixels":
            continue
        # At their usual probability, most draws would show nothing.
        augmentation, title = (
            (kind(p=1), f"{name} (p = 1)")
            if issubclass(kind, OccasionalAugmentation)
            else (kind(), name)
        )
        stacks = stack_of_side(augmentation.render_size(image_size)).expand(_DRAWS, -1, -1, -1)
        torch.manual_seed(seed + len(panels))
        panels[title] = augmentation.apply_draw(stacks, augmentation.draw(stacks))
    return panels


def lay_out(panels: Mapping[str, Tensor]) -> Figure:
    """A panel per title, with a row per draw and a column per frame, pixel for pixel."""
    frames = max(stacks.shape[1] for stacks in panels.values()) // 3
    cell = max(stacks.shape[-1] for stacks in panels.values()) + _FRAME_GAP
    panel_width, panel_height = frames * cell + _PANEL_GAP, _DRAWS * cell + _TITLE_HEIGHT
    width = _COLUMNS * panel_width + _PANEL_GAP
    height = -(-len(panels) // _COLUMNS) * panel_height
    figure = Figure(figsize=(width / _DPI, height / _DPI), dpi=_DPI)
    for index, (title, stacks) in enumerate(panels.items()):
        left = _PANEL_GAP + index % _COLUMNS * panel_width
        top = height - index // _COLUMNS * panel_height - _TITLE_HEIGHT
        figure.text(left / width, (top + 2 * _FRAME_GAP) / height, title)
        step = stacks.shape[-1] + _FRAME_GAP
        for row, stack in enumerate(split_frames(stacks).movedim(2, -1).numpy()):
            for column, frame in enumerate(stack):
                figure.figimage(frame, left + column * step, top - (row + 1) * step)
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="cheetah_run", help="the task (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the scene and the draws")
    parser.add_argument("--out", type=Path, required=True, metavar="PNG")
    options = parser.parse_args(arguments)
    if options.out.suffix.lower() != ".png":
        parser.error(f"--out {options.out} must end in .png")
    try:
        config = load_config([f"env='{options.env}'", f"seed={options.seed}"])
        stack_of_side = cache(partial(render_stack, config))
        figure = lay_out(augmented_stacks(stack_of_side, config.image_size, config.seed))
        options.out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(options.out, dpi=_DPI, pil_kwargs={"optimize": True})
    except (UserError, OSError) as failure:
        sys.exit(f"error: {failure}")
    print(f"wrote {options.out}")


if __name__ == "__main__":
    main()
