"""What the schema cannot check, tried before any job starts."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.tasks import TIERS, is_external


def check_runnable(configs: Sequence[Config], on_this_machine: bool) -> None:
    """Users' own environments are left to their runs: they may exist on the cluster only."""
    with _without_opengl():
        from drqv2_torchrl.augmentations import make_pipeline
        from drqv2_torchrl.hardware.device import choose_compute

        for config in configs:
            make_pipeline(config.aug, config.obs, config.image_size)
        for device in {config.device for config in configs}:
            if on_this_machine or not re.fullmatch(r"cuda(:\d+)?", device):
                choose_compute(device, "float32")
        for task, config in {config.env: config for config in configs}.items():
            if not is_external(task) and not any(task in tier for tier in TIERS.values()):
                from drqv2_torchrl.envs.control_suite import ControlSuite

                ControlSuite(config).close()


@contextmanager
def _without_opengl() -> Iterator[None]:
    """Each run chooses its own renderer, so it must inherit no variable that is set here."""
    before = dict(os.environ)
    os.environ["MUJOCO_GL"] = "off"
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
