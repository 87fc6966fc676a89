"""One update of each agent, beside the plain float32 version and the matrix-multiply floor.

Ours includes sampling. The plain version is handed a batch that is already on the device.
"""

import functools
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from tensordict import TensorDict
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.fixtures import build_agent, fill, random_episode, update
from benchmarks.timing import Job, Row, compare, time_in_turns
from drqv2_torchrl.system.device import Compute
from tests.reference.drqv2 import PlainDrQv2, random_shift
from tests.reference.mrq import DR_Q, PlainMRQ
from tests.reference.ppo import PlainPPO
from tests.reference.sac import DRQ, RAD, PlainCURL, PlainSAC, PlainSACAE

CASES = (
    "env=quadruped_run",
    "env=quadruped_run train.compile=true",
    "env=cartpole_balance agent.batch_size=64 image_size=64",
    "env=humanoid_walk agent.batch_size=512",
    "env=humanoid_walk agent.batch_size=64 image_size=128",
    "env=cheetah_run agent=drq",
    "env=cheetah_run agent=rad_sac",
    "env=cheetah_run agent=rad_ppo",
    "env=cheetah_run agent=curl",
    "env=cheetah_run agent=sac_ae",
    "env=cheetah_run agent=mrq",
)
_PLAIN_SACS = {
    "drq": functools.partial(PlainSAC, **DRQ),
    "rad_sac": functools.partial(PlainSAC, **RAD),
    "curl": PlainCURL,
    "sac_ae": PlainSACAE,
}


def rows(compute: Compute) -> Iterator[Row]:
    for case in CASES:
        if "compile" in case and not compute.on_gpu:
            continue
        agent: Any = build_agent(case.split(), compute)
        make_jobs = _JOBS.get(type(agent).__name__, _off_policy_jobs)
        ours, plain = make_jobs(agent, compute.device)
        # An even number of calls, since SAC steps its actor on every other one.
        calls, warmup = (10, 8) if compute.on_gpu else (2, 2)
        row = compare(case, ours, plain, compute.device, rounds=5, calls=calls, warmup=warmup)
        with FlopCounterMode(display=False) as counter:
            plain(), plain()
        yield row._replace(floor_ms=counter.get_total_flops() / 2 / _flops_per_ms(compute))


@functools.cache
def _flops_per_ms(compute: Compute) -> float:
    side = 8192 if compute.on_gpu else 2048
    matrix = torch.randn(side, side, device=compute.device).to(compute.dtype)
    return 2 * side**3 / time_in_turns({"": lambda: matrix @ matrix}, compute.device, calls=3)[""]


def _off_policy_jobs(agent: Any, device: torch.device) -> tuple[Job, Job]:
    config, shape = agent.policy.config.agent, agent.policy.shape
    fill(agent.replay, random_episode(shape.observation, shape.action_dim), 2000)
    batch = agent.replay.storage[: config.batch_size].to(device)
    now, action, after = batch["pixels"], batch["action"], batch["next"]
    targets = (action, after["reward"], after["discount"])
    sizes, ours = (agent.seen_shape, shape.action_dim, device), functools.partial(update, agent)
    if config.name == "drqv2":
        drqv2 = PlainDrQv2(*sizes, feature_dim=config.feature_dim)
        return ours, lambda: drqv2.update(now, *targets, after["pixels"], 0)

    sac = _PLAIN_SACS[config.name](*sizes)

    def views(pixels: torch.Tensor) -> list[torch.Tensor]:
        if config.name == "drq":
            return [random_shift(pixels) for _ in range(config.views)]
        margin = (pixels.shape[-1] - agent.seen_shape[-1]) // 2  # A fixed crop is the cheapest.
        return [F.pad(pixels, [-margin] * 4).float()] * (agent.views or 1)

    return ours, lambda: sac.update(views(now), *targets, views(after["pixels"]))


def _mrq_jobs(agent: Any, device: torch.device) -> tuple[Job, Job]:
    """One update of each kind. Copying the targets is rare, and so left out."""
    shape, size = agent.shape, agent.settings.batch_size
    fill(agent.replay, random_episode(shape.observation, shape.action_dim), 2000)
    batch, steps = (each.storage[:size].to(device) for each in (agent.replay, agent.sequences))
    plain, after = PlainMRQ(agent.seen_shape, shape.action_dim, device, DR_Q), batch["next"]
    columns = [steps[key] for key in ("action", "reward", "terminated", "played")]

    def ours() -> None:
        agent.launch(agent.update_model, agent.sequences)
        agent.launch(agent.update)

    def plainly() -> None:
        stacks = random_shift(steps["pixels"].flatten(0, 1)).view(steps["pixels"].shape)
        plain.update_model(stacks, *columns, any_terminal=False)
        now, later = random_shift(batch["pixels"]), random_shift(after["pixels"])
        plain.update(now, batch["action"], after["reward"], after["discount"], later)

    return ours, plainly


def _ppo_jobs(agent: Any, device: torch.device) -> tuple[Job, Job]:
    config, seen, actions = agent.policy.config.agent, agent.seen_shape, agent.policy.shape
    size = config.batch_size
    columns = {key: torch.randn(size, 1) for key in ("log_prob", "advantage", "value_target")}
    pixels = torch.randint(256, (size, *seen), dtype=torch.uint8)
    entries = {"pixels": pixels, "action": torch.randn(size, actions.action_dim), **columns}
    batch = TensorDict(entries, size).to(device)
    names = ("lr", "clip", "value_weight", "entropy_weight", "max_grad_norm", "hidden_dim")
    plain = PlainPPO(seen, actions.action_dim, device, **config.model_dump(include=set(names)))
    arguments = (batch["pixels"], batch["action"], *(batch[key][:, 0] for key in columns))
    ours = agent.graphed(agent.learning(agent.update))
    return lambda: ours(batch), lambda: plain.update(*arguments)


_JOBS = {"PPO": _ppo_jobs, "MRQ": _mrq_jobs}
