"""What a sweep prints before and after its runs."""

from collections import Counter
from contextlib import suppress

from drqv2_torchrl.config.method import (
    as_typed,
    changed_settings,
    is_operational,
    overridden_settings,
)
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.plan import Plan
from drqv2_torchrl.terminal import say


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
