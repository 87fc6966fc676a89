"""Stored runs of earlier formats, brought up to date as they are read. Imports no torch.

A new key is a line in `upgraded_settings`, and a renamed weight a line in `_RENAMED_WEIGHTS`.
"""

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from drqv2_torchrl.config.tasks import is_external
from drqv2_torchrl.config.user_code import BUILT_IN
from drqv2_torchrl.runs.layout import TABLES, Best, RunPaths, RunState
from drqv2_torchrl.runs.logs import csv_table, read_rows
from drqv2_torchrl.system.terminal import say

_RENAMED_WEIGHTS = {
    "target_critic.": "loss.target_critic.",
    "target_encoder.": "loss.target_encoder.",
    "log_temperature": "loss.log_temperature",
}

# In format 1, one off-policy agent had these flags. Each class now stands for some of their values.
_DRQV2 = {
    "views": 1,
    "actor_every_updates": 1,
    "target_encoder": False,
    "reencode_for_actor": False,
}
_DRQ = {"base": "sac", "target_encoder": True, "reencode_for_actor": True}
_CLASSES: dict[str, tuple[str, dict[str, Any]]] = {
    "drqv2": ("DrQv2", _DRQV2),
    "drq": ("DrQ", _DRQ),
    "rad_sac": ("SAC", _DRQ | {"views": 1}),
    "rad_ppo": ("PPO", {}),
}
_METRICS_BY_COUNT = {
    "rollout": {5: "loss_actor,loss_value,entropy,ratio_error,saturated_share"},
    "writer": {
        3: "loss_qvalue,q,target_q",
        2: "loss_actor,saturated_share",
        4: "loss_actor,saturated_share,temperature,entropy",
    },
}


def upgraded_settings(stored: Any) -> Any:
    """The contents of a config.yaml. What is not that passes through, to be refused by name."""
    if not (isinstance(stored, dict) and isinstance(stored.get("agent"), dict)):
        return stored
    # Runs from before `camera` keep what they learned from: render(), or all of the observation.
    camera = "own" if is_external(str(stored.get("env"))) else "auto"
    settings: Any = {"camera": camera, "env_kwargs": {}, "init_from": None} | stored
    if isinstance(stored.get("replay"), dict):
        settings["replay"] = {"demos": None, "demo_share": 0.25} | stored["replay"]
    if "_target_" not in stored["agent"] and str(stored["agent"].get("name")) in _CLASSES:
        settings["agent"] = _with_a_class(stored["agent"])
    return settings


def upgraded_state(state: Any, folder: RunPaths, read_best: Callable[[], Best | None]) -> RunState:
    """The contents of a checkpoint."""
    if "logs" in state:
        _take_in_logs_and_best(state, folder, read_best())
    if "adam" in state["agent"]["learner"]:
        _name_optimisers_and_metrics(state["agent"])
    return state


def upgraded_weights(learner: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's networks alone."""
    networks = learner["networks"]
    return (
        {_renamed(name): each for name, each in networks.items()} if "adam" in learner else networks
    )


def _with_a_class(agent: dict[str, Any]) -> dict[str, Any]:
    kind, implied = _CLASSES[agent["name"]]
    if any(agent.get(flag, value) != value for flag, value in implied.items()):
        kind, implied = "mixed.MixedSAC" if agent.get("base") == "sac" else "mixed.MixedDDPG", {}
    dropped = {*implied, "noise" if agent.get("base") == "sac" else "temperature"}
    kept = {key: value for key, value in agent.items() if key not in dropped}
    return {"_target_": BUILT_IN + kind, "family": agent["name"], **kept}


def _name_optimisers_and_metrics(agent: dict[str, Any]) -> None:
    old, kind = agent["learner"], "rollout" if "rollout" in agent else "writer"
    optimisers: dict[str, dict[str, Any]] = {}
    for name, moments in old["adam"].items():
        part = "critic" if name.startswith(("encoder.", "critic.")) else "actor"
        optimiser = "optimiser" if kind == "rollout" else f"{part}_optimiser"
        optimisers.setdefault(optimiser, {})[_renamed(name)] = moments
    agent["learner"] = {
        "networks": upgraded_weights(old),
        "optimisers": optimisers,
        "metrics": {_METRICS_BY_COUNT[kind][len(sums) - 1]: sums for sums in old["metrics"]},
    }
    agent["numbers"] = {"updates": agent.pop("updates")} if "updates" in agent else {}
    agent["sampler"] = {}


def _renamed(weight: str) -> str:
    for old, new in _RENAMED_WEIGHTS.items():
        if weight.startswith(old):
            return new + weight.removeprefix(old)
    return weight


def _take_in_logs_and_best(state: Any, folder: RunPaths, best_file: Best | None) -> None:
    """Format 1 left the logs' rows and the best policy to their own files."""
    mark, texts = state.pop("logs"), {}
    for name in TABLES:
        path = folder.table(name)
        if text := _unedited_table(path, mark):
            texts[name] = text
        elif text := _table_from_events(folder, name, state):
            texts[name] = text
            rows = text.count(b"\n") - 1
            say(f"note: {path} was changed; TensorBoard's events restore {rows} rows", sys.stderr)
    state["tables"] = texts
    policy = best_file and best_file["policy"]
    if policy and policy["frame"] <= state["policy"]["frame"]:
        state["best"] = best_file
    else:
        scores = [row["episode_return"] for row in read_rows(texts.get("eval", b""))]
        state["best"] = Best(score=max(scores), policy=None) if scores else None


def _unedited_table(path: Path, mark: dict[str, Any]) -> bytes | None:
    with suppress(FileNotFoundError, UnicodeDecodeError):
        # Reading it as text undoes what an editor changes merely by saving.
        text = path.read_text(encoding="utf-8-sig").encode()[: mark["sizes"][path.name]]
        if zlib.crc32(text) == mark["checksums"][path.name]:
            return text
    return None


def _table_from_events(folder: RunPaths, name: str, state: RunState) -> bytes:
    """The events hold the same rows, in float32."""
    last = state["step"] if name == "train" else state["evaluated_step"]
    unscored = [snapshot["step"] for snapshot in state["unscored"] if name == "eval"]
    rows = [
        row
        for row in _event_rows(folder.events, name)
        if last is not None and int(row["step"]) <= last and int(row["step"]) not in unscored
    ]
    columns = list(dict.fromkeys(["frame", *(key for row in rows for key in row)]))
    return csv_table(columns, rows) if rows else b""


def _event_rows(path: Path, table: str) -> Iterator[dict[str, str]]:
    # It is slow to import, and seldom needed.
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    for event in LegacyEventFileLoader(str(path)).Load() if path.is_file() else ():
        values = {value.tag: np.float32(value.simple_value) for value in event.summary.value}
        if f"{table}/step" in values:
            yield {"frame": str(event.step)} | {
                tag.partition("/")[2]: np.format_float_positional(value, trim="-")
                for tag, value in values.items()
            }
