"""`mode=eval`: score a stored policy on episodes that training never used."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats

from drqv2_torchrl.agents import load_policy
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.config.schema import Config, Perturbation
from drqv2_torchrl.config.tasks import is_external
from drqv2_torchrl.envs import check_perturbable
from drqv2_torchrl.envs.opengl import choose_renderer
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.evaluation.evaluator import Evaluator, worker_count
from drqv2_torchrl.evaluation.player import Score, success_rate
from drqv2_torchrl.runs.layout import RunPaths, Snapshot
from drqv2_torchrl.system.files import write_text
from drqv2_torchrl.system.machine import usable_cores
from drqv2_torchrl.system.seeding import Stream
from drqv2_torchrl.system.terminal import say


def evaluate(
    config: Config,
    run_dir: Path,
    which: str | int,
    perturb: Sequence[Perturbation],
    record: Path | None = None,
) -> None:
    if config.eval.episodes == 0:
        raise UserError("eval.episodes is 0; mode=eval needs at least one, as in eval.episodes=10")
    check_perturbable(config, perturb)
    policy = load_policy(run_dir, which)
    choose_renderer(config)
    out = RunPaths(run_dir).evaluations
    out.mkdir(exist_ok=True)
    which = "checkpoint" if isinstance(which, int) else which
    name = f"{which}_frame{policy.frame}_seed{config.seed}_{config.eval.episodes}episodes"
    render = config.render if config.sees_pixels and not is_external(config.env) else None
    is_other_render = render not in (None, policy.config.render)
    if is_other_render:
        name += f"_{render}"
    # Each change alone, on the same episodes as the clean score.
    for kinds in [(), *((kind,) for kind in dict.fromkeys(perturb))]:
        condition = str(kinds[0]) if kinds else "clean"
        stem = out / f"{name}_{condition}"
        demos = record / f"frame{policy.frame}_seed{config.seed}" if record and not kinds else None
        scores = _play(config, policy, kinds, stem.with_suffix(".mp4"), demos)
        score = summarise([episode.episode_return for episode in scores])
        score |= {"frame": policy.frame, "seed": config.seed, "render": render}
        score["diverged"] = sum(episode.diverged for episode in scores)
        if (rate := success_rate(scores)) is not None:
            score |= {"success": rate, "successes": [bool(each.success) for each in scores]}
        write_text(stem.with_suffix(".json"), json.dumps(score, indent=2) + "\n")
        label = f"{condition}, render={render}" if is_other_render else condition
        say(f"{which} policy (frame {policy.frame:,}), {label}: {_words(score)}")
    say(f"Scores{' and videos' if config.records_video else ''} are in {out}")
    if record:
        say(f"The episodes are in {record}, for replay.demos")


def summarise(returns: Sequence[float]) -> dict[str, Any]:
    """The mean, with Student's 95% interval over episodes."""
    mean, low, high = float(np.mean(returns)), None, None
    if len(returns) > 1:
        margin = float(scipy.stats.t.ppf(0.975, len(returns) - 1) * scipy.stats.sem(returns))
        low, high = mean - margin, mean + margin
    return {"mean": mean, "ci_low": low, "ci_high": high, "returns": list(returns)}


def _words(score: dict[str, Any]) -> str:
    notes = "no interval from one episode"
    if score["ci_low"] is not None:
        notes = f"95% interval {score['ci_low']:.1f} to {score['ci_high']:.1f}"
    if score["diverged"]:
        notes += f"; {score['diverged']} diverged"
    words = f"mean return {score['mean']:.1f} over {len(score['returns'])} episodes ({notes})"
    return f"{words}, success {score['success']:.0%}" if "success" in score else words


def _play(
    config: Config, policy: Policy, perturb: Sequence[Perturbation], video: Path, demos: Path | None
) -> list[Score]:
    workers = worker_count(config, usable_cores() - 1)
    # The run's own seed stays in its environment: the lqr tasks draw their physics from it.
    as_trained = config.model_copy(update={"seed": policy.config.seed})
    evaluator = Evaluator(as_trained, policy.shape, workers if workers > 1 else 0, perturb)
    with closing(evaluator) as scorer:
        snapshot = Snapshot(step=0, seconds=0.0, weights=policy.snapshot())
        scorer.submit(snapshot, video, config.seed, Stream.TEST_EPISODE, demos)
        [(_, scores)] = scorer.results(drain=True)
    return scores
