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
    from drqv2_torchrl.agents.policy import Policy
    from drqv2_torchrl.augmentations import make_pipeline
    from drqv2_torchrl.commands.room import bytes_to_come, check_room
    from drqv2_torchrl.envs.shape import EnvShape

    needed, policies = 0, {}
    for job in jobs:
        config, size = job.config, job.config.image_size
        kind = repr((config.agent, config.aug, config.obs, size, config.frame_stack))
        if kind not in policies:
            side = make_pipeline(config.aug, config.obs, size).render_size(size)
            stack = [3 * config.frame_stack, side, side]
            seen = stack if config.obs == "pixels" else [_GUESSED_STATE]
            bound = [1.0] * _GUESSED_ACTIONS
            policies[kind] = Policy(config, EnvShape(seen, bound, bound, None))
        needed += bytes_to_come(config, policies[kind], RunFolder(job.folder).saved_frame())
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
