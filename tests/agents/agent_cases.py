"""Small agents, made-up data, and comparisons with the plain versions in tests/reference."""

import functools
from unittest import mock

import pytest
import torch
from machine import needs_gpu
from tensordict import TensorDict
from tiny_runs import SVEA

from drqv2_torchrl.agents import Workplace, make_agent
from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import EnvShape
from drqv2_torchrl.system.device import Compute

ACTION_DIM, STATE_DIM, FEATURES, HIDDEN = 3, 7, 12, 32
SMALL = (
    *("image_size=20", "agent.batch_size=8", "replay.capacity=200"),
    *(f"agent.feature_dim={FEATURES}", f"agent.hidden_dim={HIDDEN}"),
)
OFF_POLICY = ["agent=drqv2", "agent.base=sac", "agent=drq", "agent=rad_sac"]
PIXELS_ONLY = ["agent=curl", "agent=sac_ae", "agent=svea"]

DEVICES = ["cpu", pytest.param("cuda:0", marks=needs_gpu)]

_load_config = functools.cache(load_config)


@pytest.fixture(autouse=True)
def repeatable():
    """Import this to seed a module's tests and to keep a GPU to deterministic, true float32."""
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        assert torch.get_float32_matmul_precision() == "highest"
        yield


def prepared(*overrides, device="cpu", dtype=torch.float32, size=SMALL):
    """An agent that is ready to train. SVEA's YAML is on the search path."""
    config = _load_config((*size, *overrides), SVEA / "conf")
    side = make_pipeline(config.aug, config.obs, config.image_size).render_size(config.image_size)
    observation = [9, side, side] if config.sees_pixels else [STATE_DIM]
    beside = STATE_DIM if config.obs == "both" else None
    shape = EnvShape(observation, [-1.0] * ACTION_DIM, [1.0] * ACTION_DIM, None, beside)
    agent = make_agent(config, shape)
    agent.prepare(Workplace(Compute(torch.device(device), dtype)))
    return agent


def observations(agent, *batch):
    shape = (*batch, *agent.shape.observation)
    if agent.config.obs == "state":
        return torch.randn(shape)
    pixels = torch.randint(256, shape, dtype=torch.uint8)
    if agent.config.obs == "pixels":
        return pixels
    return TensorDict(pixels=pixels, observation=torch.randn(*batch, STATE_DIM), batch_size=batch)


def entries_of(agent, seen):
    return dict(seen) if agent.key == "both" else {agent.key: seen}


def demo(agent, steps, reward=7.0):
    """An episode whose reward no played step has."""
    seen, last = observations(agent, steps + 1), torch.arange(steps)[:, None] == steps - 1
    following = {"reward": torch.full((steps, 1), reward), "done": last, "terminated": last & False}
    following |= entries_of(agent, seen[1:])
    entries = {"action": torch.zeros(steps, ACTION_DIM), "next": following}
    return TensorDict(entries | entries_of(agent, seen[:-1]), [steps])


def replay_batch(agent):
    """As the storage gives it, before augmentation."""
    size, key = agent.settings.batch_size, agent.key
    entries = {
        key: observations(agent, size),
        "action": torch.rand(size, ACTION_DIM) * 2 - 1,
        ("next", key): observations(agent, size),
        ("next", "reward"): torch.rand(size, 1),
        ("next", "discount"): torch.tensor([0.97, 0.0, 0.99, 0.98]).repeat(size // 4)[:, None],
    }
    return TensorDict(entries, [size]).to(agent.replay.storage.device)


def learn_from(agent, batch):
    """One update by way of the agent's own buffer and its transforms, on this stored batch."""
    storage = agent.replay.storage
    with (
        mock.patch.object(type(storage), "__len__", lambda self: len(batch)),
        mock.patch.object(storage, "count", len(batch)),
        mock.patch.object(storage, "get", lambda index: batch.clone()),
    ):
        agent.learn()
    agent.updates += 1


@torch.no_grad()
def play(agent, steps, ends=None):
    """Drive `agent` as the training loop does, and return the `[environments, time]` transitions.

    `ends` maps (environment, time) to "terminated", "truncated" or "diverged".
    """
    envs = agent.config.train.num_envs
    played, current = [], observations(agent, envs)
    for time in range(steps // envs):
        action = agent.act(current, time * envs)
        if not agent.on_policy:
            agent.launch_updates(time * envs)
        kinds = [(ends or {}).get((env, time)) for env in range(envs)]
        done = torch.tensor([kind is not None for kind in kinds])
        seen = observations(agent, envs)
        following = {
            **entries_of(agent, seen),
            "reward": torch.rand(envs, 1),
            "done": done[:, None],
            **{
                end: torch.tensor([[k == end] for k in kinds]) for end in ("terminated", "diverged")
            },
        }
        step = {**entries_of(agent, current), "action": action, "next": following}
        played.append(TensorDict(step, [envs]))
        agent.store(played[-1])
        if agent.on_policy:
            agent.launch_updates(time * envs)
        current = seen.clone()
        current[done] = observations(agent, int(done.sum()))
    return torch.stack(played, dim=1)


def relative_error(result, expected):
    """In the 1-norm, where the odd weight whose Adam step flips sign counts for little."""
    return ((result - expected).abs().sum() / expected.abs().sum().clamp(min=1e-30)).item()


class Twins:
    """Every weight of an agent, paired with a plain agent's and made equal to it.

    `plain_optimisers` lists, under the name of each of the agent's, the plain ones that it equals.
    """

    def __init__(self, agent, plain_parts, plain_optimisers):
        self._agent, self._optimisers = agent, plain_optimisers
        self._ours, self._plain = dict(agent.named_parameters()), {}
        for prefix, weights in plain_parts.items():
            names = [name for name in self._ours if f"{name}.".startswith(f"{prefix}.")]
            self._plain |= zip(names, weights, strict=True)
        assert self._plain.keys() == self._ours.keys()
        with torch.no_grad():
            # Zero biases and targets that equal their networks would hide mix-ups.
            for weight in self._plain.values():
                if weight.ndim:
                    weight += 0.2 * torch.randn(weight.shape).to(weight) / weight[0].numel() ** 0.5
        self.make_equal()

    @torch.no_grad()
    def make_equal(self):
        for name, weight in self._ours.items():
            weight.copy_(_laid_out_as_ours(name, self._plain[name]))
        self._before = {name: weight.clone() for name, weight in self._ours.items()}

    @torch.no_grad()
    def errors(self):
        """Per weight: of its change since `make_equal`, and of Adam's running gradient moments."""
        errors = {}
        for name, plain in self._plain.items():
            before, expected = self._before[name], _laid_out_as_ours(name, plain)
            errors[name, "change"] = relative_error(self._ours[name] - before, expected - before)
        for optimiser, plain_optimisers in self._optimisers.items():
            ours = getattr(self._agent, optimiser).state
            plain_adam = {w: s for each in plain_optimisers for w, s in each.state.items()}
            for name, plain in self._plain.items():
                assert (self._ours[name] in ours) == (plain in plain_adam), (optimiser, name)
                for moment in ("exp_avg", "exp_avg_sq") if plain in plain_adam else ():
                    expected = _laid_out_as_ours(name, plain_adam[plain][moment])
                    found = ours[self._ours[name]][moment]
                    errors[optimiser, name, moment] = relative_error(found, expected)
        return errors

    def assert_same_step(self):
        """Then start level again, since Adam would magnify rounding from one step to the next."""
        assert {key: error for key, error in self.errors().items() if not error < 0.02} == {}
        self.make_equal()


def _laid_out_as_ours(name, tensor):
    """The package flattens the encoder's 32 channels last."""
    if name.endswith(("trunk.linear.weight", "encoder.1.0.weight")):
        return tensor.unflatten(1, (32, -1)).transpose(1, 2).flatten(1)
    if "decoder.linear" in name:
        return tensor.unflatten(0, (32, -1)).transpose(0, 1).flatten(0, 1)
    return tensor
