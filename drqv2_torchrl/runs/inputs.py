"""inputs.png: what the agent sees, before and after augmentation."""

from pathlib import Path

import torch
from PIL import Image, ImageDraw
from tensordict import TensorDict
from torch import Tensor

from drqv2_torchrl.augmentations import AugmentationPipeline
from drqv2_torchrl.keys import PIXELS
from drqv2_torchrl.system.files import atomic
from drqv2_torchrl.system.seeding import generators_kept

_DRAWS = 4
_SMALLEST_SHOWN = 128
_GAP, _LABEL_WIDTH = 4, 96


def draw_inputs(path: Path, stack: Tensor, augmentation: AugmentationPipeline) -> None:
    """A column for each image of the `[3 × images, H, W]` stack, enlarged without smoothing."""
    stacks = stack.repeat(_DRAWS, 1, 1, 1)
    rows = {"observed": stack, "when acting": augmentation.for_acting(stacks)[0]}
    batch = TensorDict({PIXELS: stacks}, [_DRAWS])
    with generators_kept(torch.device("cpu")), torch.no_grad():
        for each in augmentation.transforms:
            batch = each(batch) if each.observes == "pixels" else batch
    drawn = batch[PIXELS]
    rows |= {f"augmented {number}": each for number, each in enumerate(drawn, start=1)}

    side = max(row.shape[-1] for row in rows.values())
    zoom = -(-_SMALLEST_SHOWN // side)
    cell = side * zoom + _GAP
    sheet = Image.new("RGB", (_LABEL_WIDTH + len(stack) // 3 * cell, len(rows) * cell), "white")
    for line, (label, row) in enumerate(rows.items()):
        ImageDraw.Draw(sheet).text((_GAP, line * cell + _GAP), label, "black")
        enlarged = row.repeat_interleave(zoom, 1).repeat_interleave(zoom, 2).byte()
        for column, image in enumerate(enlarged.unflatten(0, (-1, 3)).movedim(1, -1).numpy()):
            sheet.paste(Image.fromarray(image), (_LABEL_WIDTH + column * cell, line * cell))
    with atomic(path) as partial:
        sheet.save(partial, "PNG")
