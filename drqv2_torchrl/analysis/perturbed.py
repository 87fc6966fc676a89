"""`--perturbed`: the scores that `mode=eval` stored, with each visual change as a method."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drqv2_torchrl.analysis.names import Metric
from drqv2_torchrl.analysis.notes import Notes
from drqv2_torchrl.analysis.runs import Curve, Method, Run
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.layout import RunPaths

# The best policy is left out, since it was picked by its score.
_SCORE_FILE = re.compile(r"(?:latest|checkpoint)_frame(\d+)_seed\d+_(\d+)episodes_(.+)\.json")


def under_changes(methods: Sequence[Method], metric: Metric, notes: Notes) -> list[Method]:
    if not (metric.is_return or metric.is_success):
        raise UserError(f"--perturbed has the return and success, not {metric.name}")
    found, field = [], "mean" if metric.is_return else "success"
    for method in methods:
        curves = {run: _curves(run, field) for run in method.runs}
        unscored = (f"{method.name} on {run}" for run, each in curves.items() if not each)
        notes.add("Left out, as mode=eval has not scored them", unscored)
        for change in set().union(*curves.values()):
            runs = [_scored(r, each[change]) for r, each in curves.items() if change in each]
            found.append(Method(f"{method.name}, {change}", runs, method.overrides, change=change))
    if not found:
        raise UserError("--perturbed: no run has scores yet; mode=eval with perturb= writes them")
    return sorted(found, key=lambda method: (method.change != "clean", method.change))


def _scored(run: Run, scores: Curve) -> Run:
    """A score from before a run's end must not set the frame for all the others."""
    is_finished = run.is_finished and scores.nearly_reaches(run.curve.end)
    return replace(run, curve=scores, is_finished=is_finished)


def _curves(run: Run, field: str) -> dict[str, Curve]:
    """By change. Of several scores for one frame, that from the most episodes counts."""
    files = RunPaths(run.source).evaluations.glob("*.json") if run.config else ()
    names = ((_SCORE_FILE.fullmatch(file.name), file) for file in files)
    scores: dict[str, dict[int, float]] = {}
    for _, file, frame, change in sorted((int(m[2]), f, int(m[1]), m[3]) for m, f in names if m):
        try:
            if (score := json.loads(file.read_bytes()).get(field)) is not None:
                scores.setdefault(change, {})[frame] = float(score)
        except ValueError, TypeError, AttributeError:
            raise UserError(f"{file} is damaged; delete it, and score the run again") from None
    return {
        change: Curve.from_rows(*np.array(list(by_frame.items()), float).T)
        for change, by_frame in scores.items()
    }
