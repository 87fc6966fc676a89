"""From the paths to the methods and tasks that were asked for. Only their faults are errors."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from drqv2_torchrl.analysis import names
from drqv2_torchrl.analysis.methods import group_methods, without_copies
from drqv2_torchrl.analysis.names import UNNAMED_TASK, Metric
from drqv2_torchrl.analysis.notes import Notes, listing
from drqv2_torchrl.analysis.runs import Method, Run, grouped
from drqv2_torchrl.analysis.sources import find_runs
from drqv2_torchrl.config.tasks import TIERS, is_external
from drqv2_torchrl.errors import UserError


def load_methods(
    paths: Sequence[Path],
    metric: Metric,
    tasks: str | None,
    wanted: Sequence[str],
    renames: Sequence[Sequence[str]],
    notes: Notes,
) -> list[Method]:
    runs = find_runs(paths, metric, notes)
    asked = [name.strip() for name in tasks.strip(", ").split(",")] if tasks is not None else []
    if len(asked) == 1 and asked[0].lower() not in TIERS:
        _name_the_task(runs, asked[0], paths, notes)
    _spell_tasks_alike(runs)
    methods = group_methods(_real_runs(runs, asked, notes), notes)
    for name in [*wanted, *(old for old, _ in renames)]:
        if not any(name in (method.name, method.shared_name) for method in methods):
            found = listing((repr(method.name) for method in methods), 20)
            raise UserError(f"no method {name!r}; found {found}")
    if wanted:
        chosen = (m for name in wanted for m in methods if name in (m.name, m.shared_name))
        methods = list({method.name: method for method in chosen}.values())
    methods = _of_one_observation(methods, wanted, notes)
    if asked:
        methods = _keep_tasks(methods, asked, notes)
    for run in (run for method in methods for run in method.runs):
        if run.fault:
            raise UserError(f"{run.fault}.\n--tasks or --method can leave {run.task} out.")
        for kind, case in run.remarks:
            notes.add(kind, [case])
    methods = [without_copies(method, notes) for method in _renamed(methods, renames)]
    shared = Counter(method.shared_name for method in methods if method.shared_name)
    kind = "Experiments that share a name are kept apart; to pool some, --rename them alike"
    notes.add(kind, (name for name, count in shared.items() if count > 1))
    return methods


def _name_the_task(runs: list[Run], task: str, paths: Sequence[Path], notes: Notes) -> None:
    """A logger's export that is named on the command line is of the one task asked for."""
    with_tasks = {run.source for run in runs if run.task != UNNAMED_TASK}
    for run in (run for run in runs if run.source in paths and run.source not in with_tasks):
        run.task = names.read_task(task)[0]
        notes.add(f"Taken to be runs of {run.task}", [run.source])


def _spell_tasks_alike(runs: list[Run]) -> None:
    """Two `gym:` ids from different modules stay two tasks."""
    tasks = sorted({run.task for run in runs}, key=lambda t: (not is_external(t), -len(t), t))
    spellings = grouped(tasks, names.task_key)
    best = {t: t if is_external(t) else alike[0] for alike in spellings.values() for t in alike}
    for run in runs:
        run.task = best[run.task]


def _real_runs(runs: list[Run], asked: list[str], notes: Notes) -> list[Run]:
    asked_for = {names.read_task(name)[0] for name in asked}
    summaries = {
        run: run.task if names.is_summary(run.task) else f"seed {run.seed}"
        for run in runs
        if (names.is_summary(run.task) and run.task not in asked_for) or names.is_summary(run.seed)
    }
    if real := [run for run in runs if run not in summaries]:
        notes.add("Left out as summaries of other rows", summaries.values())
        runs = real
    # A row without a task is a fault of its file, not a run of another task.
    if named := [run for run in runs if run.task != UNNAMED_TASK]:
        unnamed = [run for run in runs if run.task == UNNAMED_TASK]
        kind = "Left out for want of a task; put it into the name of the file or of its runs"
        notes.add(kind, (f"{Path(r.method).name} in {r.source}" for r in unnamed if not r.fault))
        runs = named + [run for run in unnamed if run.fault]
    return runs


def _of_one_observation(methods: list[Method], wanted: Sequence[str], notes: Notes) -> list[Method]:
    """Of a name's pixel and state experiments, keep the kind that the user's own runs are."""
    own = {run.observes for method in methods for run in method.runs if run.config}
    if len(own) != 1:
        return methods
    kinds = {method.name: {run.observes for run in method.runs} for method in methods}
    matched = {method.shared_name for method in methods if kinds[method.name] == own} - {None}
    others = [
        method
        for method in methods
        if method.shared_name in matched and method.name not in wanted
        if not kinds[method.name] & {None, *own}
    ]
    kind = f"Left out, as the run folders learn from {listing(own)}; --method keeps them"
    notes.add(kind, (method.name for method in others))
    return [method for method in methods if method not in others]


def _keep_tasks(methods: list[Method], asked: list[str], notes: Notes) -> list[Method]:
    found = {run.task for method in methods for run in method.runs}
    wanted: set[tuple[str, str | None]] = set()
    for name in asked:
        task, observes = names.read_task(name)
        tier = TIERS.get(name.lower())
        alike = {each for each in found if names.task_key(each) == names.task_key(task)}
        if not (tasks := found.intersection(tier) if tier else ({task} & found or alike)):
            raise UserError(f"--tasks: no runs of {name!r}; found {listing(sorted(found), 24)}")
        notes.add("No runs of these tasks asked for", sorted(set(tier or ()) - found))
        wanted.update((each, observes) for each in tasks)
        wanted.update((each, "unknown") for each in tasks)
    for method in methods:
        method.runs = [
            run
            for run in method.runs
            if (run.task, None) in wanted or (run.task, run.observes or "unknown") in wanted
        ]
    notes.add("Left out for none of the tasks asked for", (m.name for m in methods if not m.runs))
    if not any(method.runs for method in methods):
        raise UserError(f"--tasks: no runs of {listing(asked)}")
    return [method for method in methods if method.runs]


def _renamed(methods: list[Method], renames: Sequence[Sequence[str]]) -> list[Method]:
    """Methods that are all given one new name become one."""
    new_names = {old: " ".join(new.split()) for old, new in renames}
    result: dict[str, Method] = {}
    unchanged = {m.name for m in methods if not {m.name, m.shared_name} & new_names.keys()}
    for method in methods:
        name = new_names.get(method.name, method.name)
        if method.shared_name in new_names and method.name not in new_names:
            name = name.replace(method.shared_name, new_names[method.shared_name], 1)
        if name != method.name and name in unchanged:
            raise UserError("--rename gives two methods the same name; to pool them, rename both")
        if name in result:
            pooled = list(dict.fromkeys([*result[name].runs, *method.runs]))
            result[name] = Method(name, pooled)
        else:
            result[name] = Method(name, method.runs, method.overrides, method.shared_name)
    return list(result.values())
