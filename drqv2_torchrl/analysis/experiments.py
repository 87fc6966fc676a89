"""Group other projects' runs into methods. A shared name is not proof of one experiment."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from drqv2_torchrl.analysis.names import PIXELS, STATES, counted_name, experiment_of, observation_in
from drqv2_torchrl.analysis.notes import Notes
from drqv2_torchrl.analysis.runs import Method, Run, grouped
from drqv2_torchrl.config.method import as_typed

Part = tuple[list[str], list[Run]]
"""Some of a name's runs, with what sets them apart from the others."""

_CHOSEN_SEED = re.compile(r"\d{1,3}|\d+00")  # Others are drawn at random.


def file_methods(runs: Sequence[Run], taken: set[str], notes: Notes) -> list[Method]:
    _number_the_seeds(runs, notes)
    _read_observations(runs)
    by_name = grouped(runs, lambda run: run.method)
    short = {key: key.name if isinstance(key, Path) else key for key in by_name}
    uses, methods = Counter(short.values()), []
    for key, members in by_name.items():
        name = short[key] if uses[short[key]] == 1 else str(key)
        name = f"{name} (curve file)" if name in taken else name
        parts = list(_experiments(members))
        for labels, part in parts:
            label = f"{name} ({', '.join(labels)})" if labels else name
            methods.append(Method(label, part, shared_name=name if len(parts) > 1 else None))
    return methods


def _number_the_seeds(runs: Sequence[Run], notes: Notes) -> None:
    """Runs named sac_1, sac_2 and sac_3 are seeds, but nstep_1 and nstep_3 are not."""
    families: dict[tuple[Path, str], list[tuple[Run, int]]] = {}
    for run in (run for run in runs if not run.seed and isinstance(run.method, Path)):
        path = Path(run.method)
        if counted := counted_name(path.name):
            families.setdefault((path.parent / counted[0], run.task), []).append((run, counted[1]))
    for (method, _), members in families.items():
        numbers = sorted({number for _, number in members})
        if len(numbers) > 1 and numbers[0] <= 1 and numbers[-1] - numbers[0] < len(numbers):
            notes.add("The numbers that end runs' names are read as seeds", [method.name])
            for run, number in members:
                run.method, run.seed = method, str(number)
    for number, run in enumerate((run for run in runs if not run.seed), start=1):
        run.seed = f"unnamed {number}"


def _read_observations(runs: Sequence[Run]) -> None:
    """Where a method's file marks some tasks as visual, its others are from states."""
    for (source, _), members in grouped(runs, lambda run: (run.source, run.method)).items():
        marked = {run.observes for run in members} - {None}
        location = source.resolve()
        rest = {PIXELS: STATES, STATES: PIXELS}[str(*marked)] if len(marked) == 1 else None
        rest = rest or observation_in(location.name) or observation_in(location.parent.name)
        for run in members:
            run.observes = run.observes or rest


def _experiments(runs: list[Run]) -> Iterator[Part]:
    """Split by the first thing that differs, for as long as the runs cannot be one experiment."""
    groups = _by_settings(runs)
    if len(groups) == 1 and len({run.observes for run in runs} - {None}) > 1:
        groups = grouped(runs, lambda run: run.observes or "other")
    if len(groups) == 1 and _contradict(runs):
        groups = _by_place(runs)
    if len(groups) == 1:
        yield [], runs
        return
    for label, members in groups.items():
        yield from (([label, *labels], part) for labels, part in _experiments(members))


def _by_settings(runs: list[Run]) -> dict[str, list[Run]]:
    """Only settings that differ within a task count, since others may follow from the task."""
    differing: set[str] = set()
    configured = (run for run in runs if run.foreign_config is not None)
    for members in grouped(configured, lambda run: run.task).values():
        first, *others = (run.foreign_config or {} for run in members)
        differing.update(k for each in others for k in first | each if first.get(k) != each.get(k))
    return grouped(
        runs, lambda run: as_typed({k: (run.foreign_config or {}).get(k) for k in differing})
    )


def _contradict(runs: list[Run]) -> bool:
    if len({run.source for run in runs}) == 1:
        return False
    has_many_folders = len({experiment_of(run.source.resolve().parent) for run in runs}) > 1
    if has_many_folders and len({run.layout for run in runs}) > 1:
        return True
    for members in grouped(runs, lambda run: run.task).values():
        if len({run.layout for run in members}) > 1:
            return True
        # Two experiments would share chosen seeds. With random ones, only the place can tell.
        drawn = {run.seed: run for run in members if not _CHOSEN_SEED.fullmatch(run.seed)}
        places = (Path(str(_place(run)).replace(seed, "")) for seed, run in drawn.items())
        if len({*map(experiment_of, places)}) > 1:
            return True
        for same_seed in grouped(members, lambda run: run.seed).values():
            ordered = sorted(same_seed, key=lambda run: run.curve.end)
            if any(not a.curve.begins(b.curve) for a, b in itertools.pairwise(ordered)):
                return True
    return False


def _place(run: Run) -> Path:
    """A folder with a config says more about its run than that folder's name does."""
    location = run.source.resolve()
    if run.foreign_config is not None:
        return location.parent
    return location.with_name(re.sub(r"\.\w+(\.gz)?$", "", location.name))


def _by_place(runs: list[Run]) -> dict[str, list[Run]]:
    """By the outermost folder or file name that differs in more than its task, seed or time."""
    ways: list[Callable[[Run], Path]] = [lambda run: experiment_of(_place(run))]
    if all(run.foreign_config is None for run in runs):  # Else a seed was simply run again.
        ways.append(lambda run: run.source.resolve())
    for way in ways:
        parts = {run: way(run).parts for run in runs}
        for depth in range(max(map(len, parts.values()))):
            labels = {run: (*own, own[-1])[min(depth, len(own))] for run, own in parts.items()}
            if len(groups := grouped(runs, labels.__getitem__)) > 1:
                return groups
    return {"": runs}
