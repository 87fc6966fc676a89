"""Hand a sweep's unfinished jobs to a Hydra launcher.

This takes the place of Hydra's sweeper, which launches finished jobs too and ends at the first
failure.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import hydra.version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.types import HydraContext, TaskFunction

from drqv2_torchrl.config.tasks import CONF_DIR
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.short_errors import cause_of
from drqv2_torchrl.sweeps.checks import check_runnable
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.local import local_task
from drqv2_torchrl.sweeps.plan import Plan, plan_sweep
from drqv2_torchrl.sweeps.report import print_end, print_runs, print_start
from drqv2_torchrl.sweeps.slurm import SlurmTask, hand_cpus_to_srun

_SLURM_GOES_ON = "Jobs that were submitted go on: `squeue` shows them and `scancel` stops them."


def run_sweep(arguments: Sequence[str], config_dir: str | None = None) -> bool:
    """Returns whether every run is finished."""
    loader = config_loader(config_dir)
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
    print_runs(plan_sweep(config_loader(config_dir), arguments))


def config_loader(config_dir: str | None = None) -> ConfigLoader:
    """As `hydra.main` would set it up, with `--config-dir` if that was given."""
    hydra.version.setbase("1.3")
    JobRuntime().set("name", "drqv2")
    search_path = create_config_search_path(str(CONF_DIR))
    if config_dir:
        if not Path(config_dir).is_dir():
            raise UserError(f"--config-dir {config_dir} is not a folder")
        url = f"file://{Path(config_dir).absolute()}"
        search_path.prepend("command-line", url, anchor=SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(search_path)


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
