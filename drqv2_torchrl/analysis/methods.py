"""Group runs into methods, and count each run once.

A method of run folders is a set of overrides on top of each task's own defaults. A run belongs to
every method that would have given it its settings: walker's default batch is 512, so a default
walker run is part of the default method and of `agent.batch_size=512` alike.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from drqv2_torchrl.analysis.experiments import file_methods
from drqv2_torchrl.analysis.notes import Notes
from drqv2_torchrl.analysis.runs import Method, Run
from drqv2_torchrl.config.method import (
    as_typed,
    default_settings,
    learning_settings,
    unused_settings,
)
from drqv2_torchrl.config.tasks import is_external, task_settings
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.layout import RunPaths

Settings = dict[str, Any]
# These choose a run's defaults, so they never show up as overrides. Other values are named.
FAMILY_DEFAULTS = {"preset": "paper", "obs": "pixels"}
_DECIDE_SEED_FRAMES = {"agent.random_steps", "action_repeat"}


def group_methods(runs: Sequence[Run], notes: Notes) -> list[Method]:
    """The methods in order of first appearance."""
    methods = _folder_methods([run for run in runs if run.config], notes)
    taken = {method.name for method in methods}
    methods += file_methods([run for run in runs if not run.config], taken, notes)
    position = {run: index for index, run in enumerate(runs)}
    methods.sort(key=lambda method: min(position[run] for run in method.runs))
    memberships = Counter(run for method in methods for run in method.runs)
    kind = (
        "Runs count for several methods where an override is their task's default or has no effect"
    )
    for run in (run for run, count in memberships.items() if count > 1):
        run.remarks.append((kind, run.task))
    return methods


@dataclass
class _Variant:
    """The runs of one task that have the same settings."""

    settings: Settings
    overrides: Settings
    unused: set[str]
    """Keys that would have given the same runs at any value."""
    runs: list[Run]

    def results_from(self, overrides: Settings) -> bool:
        overrides = _of_the_method(_without(overrides, self.unused), self.runs[0].task)
        return _includes(overrides, self.overrides) and _includes(self.settings, overrides)


def _without(settings: Settings, keys: set[str]) -> Settings:
    return {key: value for key, value in settings.items() if key not in keys}


def _includes(whole: Settings, part: Settings) -> bool:
    return all(key in whole and whole[key] == value for key, value in part.items())


def _folder_methods(runs: list[Run], notes: Notes) -> list[Method]:
    families: dict[str, dict[str, _Variant]] = {}
    unreadable = []
    for run in runs:
        assert run.config is not None
        try:
            defaults = default_settings(run.config)
            settings = defaults | _of_the_method(learning_settings(run.config), run.task)
        except UserError as error:
            run.fault = f"{RunPaths(run.source).config}: {error}"
            unreadable.append(Method(str(run.source), [run]))
            continue
        unused = set(unused_settings(settings, run.task))
        overrides = {k: v for k, v in settings.items() if not _includes(defaults, {k: v})}
        overrides = _without(overrides, unused | _derived(run.config, overrides, defaults))
        unusual = {k: settings[k] for k, v in FAMILY_DEFAULTS.items() if settings[k] != v}
        variants = families.setdefault(_label(settings["agent.name"], unusual), {})
        key = _label(run.task, overrides)
        variants.setdefault(key, _Variant(settings, overrides, unused, [])).runs.append(run)
    return unreadable + [
        method
        for family, variants in families.items()
        for method in _family_methods(family, list(variants.values()), notes)
    ]


def _of_the_method(settings: Settings, task: str) -> Settings:
    """An environment's arguments belong to its task, and a source's seed is one more seed."""
    kept = {key: value for key, value in settings.items() if not key.startswith("env_kwargs.")}
    if kept.get("camera") == "own" and not is_external(task):  # There it is the usual camera.
        del kept["camera"]
    for key in ("init_from", "replay.demos"):
        if isinstance(kept.get(key), str):
            kept[key] = re.sub(r"seed\d+", "seedN", kept[key])
    return kept


def _derived(config: Any, overrides: Settings, defaults: Settings) -> set[str]:
    """SAC's seed frames follow from other overrides, and then differ by task as the repeat does."""
    key = "train.seed_frames"
    causes = {k: overrides[k] for k in overrides.keys() & defaults.keys() & _DECIDE_SEED_FRAMES}
    follows = (
        key in overrides and causes and default_settings(config, causes)[key] == overrides[key]
    )
    return {key} if follows else set()


def _name_task_formulas(variants: list[_Variant]) -> None:
    """Values that all follow one entry of tasks.yaml are one override, as in the user's YAML."""
    tables = [task_settings(v.runs[0].task, v.settings.get("agent.family")) for v in variants]
    for key, name in itertools.product(variants[0].overrides, tables[0]):
        values = [variant.overrides.get(key) for variant in variants]
        if values == [t.get(name) for t in tables] and None not in values and len(set(values)) > 1:
            for variant in variants:
                variant.settings[key] = variant.overrides[key] = f"${{task:{name}}}"


def _family_methods(family: str, variants: list[_Variant], notes: Notes) -> list[Method]:
    _name_task_formulas(variants)
    sweeps = _find_sweeps(variants)
    common = {k: v for k, v in sweeps[0].items() if all(_includes(s, {k: v}) for s in sweeps)}
    if common:
        notes.add("Settings that all of an agent's runs have", [_label(family, common)])
    return [
        Method(
            _label(family, _without(sweep, set(common))),
            [run for variant in variants if variant.results_from(sweep) for run in variant.runs],
            sweep,
        )
        for sweep in sweeps
    ]


def _find_sweeps(variants: list[_Variant]) -> list[Settings]:
    """The sets of overrides behind `variants`, two being one where their union explains both."""

    def explained_by(overrides: Settings) -> set[int]:
        return {index for index, v in enumerate(variants) if v.results_from(overrides)}

    # Sorted, so that the order of the paths cannot change the grouping.
    distinct = {_label("", variant.overrides): variant.overrides for variant in variants}
    sweeps = {name: distinct[name] for name in sorted(distinct)}
    members = {name: explained_by(overrides) for name, overrides in sweeps.items()}
    for first, second in itertools.combinations(list(sweeps), 2):
        if first in sweeps and second in sweeps:
            union = sweeps[first] | sweeps[second]
            if all(variants[i].results_from(union) for i in members[first] | members[second]):
                sweeps[first], members[first] = union, explained_by(union)
                del sweeps[second]
    return list(sweeps.values())


def _label(prefix: str, settings: Settings) -> str:
    return f"{prefix} {as_typed(settings)}" if settings else prefix


def without_copies(method: Method, notes: Notes) -> Method:
    """Of a run's copies, keep the one that got furthest."""
    kept: dict[tuple[str, str], list[Run]] = {}
    for run in sorted(method.runs, key=lambda run: -run.curve.end):
        same_seed = kept.setdefault((run.task, run.seed), [])
        if any(_is_copy(run, other) for other in same_seed):
            notes.add("Runs that were found again count once", [run.source])
        else:
            same_seed.append(run)
    notes.add(
        "Different results for the same seed count as separate runs",
        (f"{run} in {run.source}" for runs in kept.values() if len(runs) > 1 for run in runs),
    )
    return replace(method, runs=[run for key in sorted(kept) for run in kept[key]])


def _is_copy(run: Run, longer: Run) -> bool:
    return (run.run_id is not None and run.run_id == longer.run_id) or run.curve.begins(
        longer.curve
    )
