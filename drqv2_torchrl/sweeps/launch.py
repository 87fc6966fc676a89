"""Hand a sweep's unfinished jobs to a Hydra launcher.

This takes the place of Hydra's sweeper, which launches finished jobs too and ends at the first
failure.
"""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import hydra.version
from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.types import HydraContext, TaskFunction

from drqv2_torchrl.config.compose import config_loader
from drqv2_torchrl.config.method import (
    as_typed,
    changed_settings,
    is_operational,
    overridden_settings,
)
from drqv2_torchrl.config.validation import cause_of
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.launchers import SlurmTask, hand_cpus_to_srun, local_task
from drqv2_torchrl.sweeps.plan import Plan, check_runnable, plan_sweep
from drqv2_torchrl.system.terminal import say

_SLURM_GOES_ON = "Jobs that were submitted go on: `squeue` shows them and `scancel` stops them."


def run_sweep(arguments: Sequence[str], config_dir: str | None = None) -> bool:
    """Returns whether every run is finished."""
    loader = sweep_loader(config_dir)
    plan = plan_sweep(loader, arguments)
    pending = [job for job in plan.jobs if job.status != "finished"]
    if not pending:
        print_start(plan, pending)
        return True
    launcher = plan.composed.hydra.launcher
    on_slurm = launcher._target_.endswith(".SlurmLauncher")
    check_runnable(pending, plan.folder, on_this_machine=not on_slurm)
    plan.folder.mkdir(parents=True, exist_ok=True)
    print_start(plan, pending)
    for job in pending:
        job.forget_outcome()
    _pass_on_script_folder()
    try:
        if on_slurm:
            print(f"Waiting for Slurm; Ctrl-C only ends the wait. {_SLURM_GOES_ON}", flush=True)
            hand_cpus_to_srun(launcher)
            _launch(loader, plan, pending, SlurmTask(pending, launcher.signal_delay_s))
        else:
            with local_task(pending, launcher) as task:
                _launch(loader, plan, pending, task)
    finally:
        print_end(plan)
    return all(job.status == "finished" for job in pending)


def list_sweep(arguments: Sequence[str], config_dir: str | None = None) -> None:
    print_runs(plan_sweep(sweep_loader(config_dir), arguments))


def sweep_loader(config_dir: str | None = None) -> ConfigLoader:
    """As `hydra.main` would set it up, with `--config-dir` if that was given."""
    hydra.version.setbase("1.3")
    JobRuntime().set("name", "drqv2")
    return config_loader(config_dir)


def _launch(loader: ConfigLoader, plan: Plan, jobs: list[Job], task: TaskFunction) -> None:
    context = HydraContext(config_loader=loader, callbacks=Callbacks(plan.composed))
    launcher = Plugins.instance().instantiate_launcher(context, task, plan.composed)
    size = plan.composed.hydra.sweeper.max_batch_size
    launched = 0
    try:
        for batch in BasicSweeper.split_overrides_to_chunks([job.overrides for job in jobs], size):
            launcher.launch(batch, initial_job_idx=launched)
            launched += len(batch)
    except Exception as error:  # sbatch refused, say, or a job vanished
        raise UserError(f"the launcher gave up: {cause_of(error)}") from error


def _pass_on_script_folder() -> None:
    """Jobs then import what run.py can, wherever they start and with nothing installed."""
    folders = [str(Path(sys.path[0]).absolute()), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


def print_runs(plan: Plan) -> None:
    for job in plan.jobs:
        changes = as_typed(overridden_settings(job.config))
        say(f"{job.status:10}  {job.config.train.frames:>10,} frames  {job.name}  {changes}")


def print_start(plan: Plan, pending: list[Job]) -> None:
    done = len(plan.jobs) - len(pending)
    say(f"Sweep in {plan.folder}: {done} finished earlier, {len(pending)} to run")
    for job in pending:
        if earlier := _earlier_settings(job):
            say(
                f"note: {job.name} was started with {earlier}. It keeps what it has trained; "
                "another run_dir starts afresh.",
            )


def print_end(plan: Plan) -> None:
    counts = Counter(job.status for job in plan.jobs)
    say(f"Sweep in {plan.folder}: {', '.join(f'{n} {status}' for status, n in counts.items())}")
    for job in plan.jobs:
        if job.status == "failed":
            say(f"  failed  {job.name}: {' '.join(job.cause.split())}")
    if counts["failed"]:
        say("Each run's folder has its output.log.")
    if counts["finished"] < len(plan.jobs):
        say("The same command skips the finished runs and resumes the others.")


def _earlier_settings(job: Job) -> str:
    """Those that differ in the job's folder. Its device is whichever slot was free."""
    with suppress(UserError):  # no run yet, or a damaged one, which its job will report
        changes = changed_settings(RunFolder(job.folder).read_config(), job.config)
        changes.pop("device", None)
        if all(map(is_operational, changes)):  # otherwise its job will refuse the folder
            return ", ".join(f"{key}={old}" for key, (old, _) in changes.items())
    return ""
