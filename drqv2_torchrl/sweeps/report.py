"""What a sweep prints before and after its runs."""

from collections import Counter
from contextlib import suppress

from drqv2_torchrl.config.method import changed_settings
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.plan import Plan


def print_start(plan: Plan, pending: list[Job]) -> None:
    done = len(plan.jobs) - len(pending)
    print(f"Sweep in {plan.folder}: {done} finished earlier, {len(pending)} to run", flush=True)
    for job in pending:
        if earlier := _earlier_settings(job):
            print(
                f"note: {job.name} was started with {earlier}. It keeps what it has trained; "
                "another run_dir starts afresh.",
                flush=True,
            )


def print_end(plan: Plan) -> None:
    counts = Counter(job.status for job in plan.jobs)
    print(f"Sweep in {plan.folder}: {', '.join(f'{n} {status}' for status, n in counts.items())}")
    for job in plan.jobs:
        if job.status == "failed":
            print(f"  failed  {job.name}: {' '.join(job.cause.split())}")
    if counts["failed"]:
        print("Each run's folder has its output.log.")
    if counts["finished"] < len(plan.jobs):
        print("The same command skips the finished runs and resumes the others.")


def _earlier_settings(job: Job) -> str:
    """Those that differ in the job's folder. Its device is whichever slot was free."""
    with suppress(UserError):  # no run yet, or a damaged one, which its job will report
        changes = changed_settings(RunFolder(job.folder).read_config(), job.config)
        return ", ".join(f"{key}={old}" for key, (old, _) in changes.items() if key != "device")
    return ""
