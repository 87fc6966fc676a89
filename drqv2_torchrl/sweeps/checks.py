"""What the schema cannot check, tried before any job starts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from drqv2_torchrl.config.tasks import TIERS, is_external
from drqv2_torchrl.hardware.device_names import parse_device
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.sweeps.job import Job

# Only opening an environment tells these sizes, and they hardly matter for the disk.
_GUESSED_ACTIONS, _GUESSED_STATE = 8, 64


def check_runnable(jobs: Sequence[Job], folder: Path, on_this_machine: bool) -> None:
    """Users' own environments are left to their runs: they may exist on the cluster only."""
    configs = [job.config for job in jobs]
    with _without_opengl():
        from drqv2_torchrl.hardware.device import choose_compute

        for device in {config.device for config in configs}:
            if on_this_machine:
                choose_compute(device, "float32")
            else:
                parse_device(device)
        for task, config in {config.env: config for config in configs}.items():
            if not is_external(task) and not any(task in tier for tier in TIERS.values()):
                from drqv2_torchrl.envs.control_suite import ControlSuite

                ControlSuite(config).close()
        _check_room(jobs, folder)


def _check_room(jobs: Sequence[Job], folder: Path) -> None:
    from drqv2_torchrl.augmentations import make_pipeline
    from drqv2_torchrl.commands.room import bytes_to_come, check_room
    from drqv2_torchrl.envs.shape import EnvShape

    needed = 0
    for job in jobs:
        config = job.config
        side = make_pipeline(config.aug, config.obs, config.image_size).render_size(
            config.image_size
        )
        sizes = [3 * config.frame_stack, side, side] if config.obs == "pixels" else [_GUESSED_STATE]
        shape = EnvShape(sizes, [-1.0] * _GUESSED_ACTIONS, [1.0] * _GUESSED_ACTIONS, None)
        needed += bytes_to_come(config, shape, RunFolder(job.folder))
    cure = "launch fewer runs at a time and delete checkpoints/replay in those that have finished"
    check_room(folder, needed, f"the sweep of {len(jobs)} runs", cure)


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
