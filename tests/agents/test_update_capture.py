"""An update can be captured in a CUDA graph, and gives the same result from there."""

import inspect

import pytest
import torch
from agent_cases import (
    OFF_POLICY,
    make_context,
    make_learner,
    needs_gpu,
    play,
    relative_error,
    repeatable,  # noqa: F401
    replay_batch,
)
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from drqv2_torchrl.agents import OffPolicyAgent
from drqv2_torchrl.agents.off_policy_learner import OffPolicyLearner
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.replay import WindowStorage, make_replay_buffer


class OffTheHost(TorchDispatchMode):
    """Fails where an operation touches a host tensor. Meta tensors fail where they are read."""

    operations = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), function
        self.operations += 1
        return result


@pytest.fixture
def meta_as_gpu(monkeypatch):
    """Autocast and fused Adam refuse the meta device by name; neither looks at a value."""
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda kind, *a, **k: autocast("cpu", *a, **k))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda kind: False)
    monkeypatch.setattr(
        inspect.getmodule(torch.optim.Adam), "_device_dtype_check_for_fused", lambda *a, **k: None
    )


@pytest.mark.parametrize("overrides", [*OFF_POLICY, "agent=rad_sac obs=state"])
def test_sampling_and_updating_never_involve_the_host(overrides, meta_as_gpu):
    context = make_context(*overrides.split(), device="meta")
    policy = Policy(context.config, context.shape)
    learner = OffPolicyLearner(policy, context.compute)
    agent = OffPolicyAgent(make_context(*overrides.split()))
    play(agent, context, 6)
    filled = agent.replay.storage
    channels, *sides = context.shape.observation
    renders = torch.empty(
        (50, channels // filled.frame_stack, *sides), dtype=policy.input_dtype, device="meta"
    )
    storage = WindowStorage(
        renders, 3, filled.frame_stack, filled.nstep, 0.99, filled.observation_key
    )
    storage.load_state_dict(filled.state_dict())
    replay = make_replay_buffer(storage, batch_size=8)

    learner.update(replay.sample())  # Adam makes its state before a capture
    with OffTheHost() as watcher:
        learner.update(replay.sample())
        policy.actor.explore(policy.features(replay.sample()[filled.observation_key]))
    assert watcher.operations > 100


@pytest.mark.parametrize("agent", ["agent=drqv2", "agent=drq"])
def test_each_loss_traces_as_one_graph(agent, monkeypatch):
    graphs, compile = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(
        torch, "compile", lambda f, **_: compile(f, fullgraph=True, backend=backend)
    )
    torch.compiler.reset()
    metrics = []
    for compiled in (False, True):
        torch.manual_seed(0)
        context = make_context(agent, f"train.compile={compiled}")
        policy, learner = make_learner(context)
        for sigma in (1.0, 0.5, 0.1):
            if agent == "agent=drqv2":
                policy.actor.std.fill_(sigma)
            learner.update(replay_batch(context))
        metrics.append(learner.take_metrics())
    assert len(graphs) == 2
    assert metrics[1] == pytest.approx(metrics[0], abs=1e-3)


@needs_gpu
@pytest.mark.parametrize("storage", ["gpu", "ram"])
@pytest.mark.parametrize(
    ("overrides", "dtype"),
    [
        ("agent=drqv2", torch.float32),
        ("agent=drqv2", torch.bfloat16),
        ("agent=drq", torch.float32),
        ("agent=rad_sac obs=state", torch.float32),
    ],
    ids=str,
)
def test_cuda_graphs_give_the_eager_result(overrides, dtype, storage, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: replays.append(replay(self)))

    def train(graphs):
        # The replay grows, then wraps, and σ falls, all long after the captures.
        context = make_context(
            *overrides.split(),
            *("replay.capacity=30", f"replay.storage={storage}", f"train.cuda_graphs={graphs}"),
            *("train.seed_frames=0", "agent.random_steps=4", "agent.update_every_steps=1"),
            "agent.noise.steps=30",
            device="cuda:0",
            dtype=dtype,
        )
        torch.manual_seed(0)
        agent = OffPolicyAgent(context)
        assert agent.replay.storage.device.type == {"gpu": "cuda", "ram": "cpu"}[storage]
        weights = dict(agent.learner.loss.named_parameters())
        before = {name: weight.detach().clone() for name, weight in weights.items()}
        actions = play(agent, context, 40, ends={(0, 17): "terminated"})["action"]
        changes = {name: weight.detach() - before[name] for name, weight in weights.items()}
        return actions, changes, agent.learner.take_metrics()

    eager_actions, eager_changes, eager_metrics = train(graphs=False)
    assert not replays
    actions, changes, metrics = train(graphs=True)
    assert len(replays) > 60
    errors = {name: relative_error(changes[name], eager_changes[name]) for name in changes}
    assert {name: error for name, error in errors.items() if not error < 0.02} == {}
    torch.testing.assert_close(actions, eager_actions, atol=5e-3, rtol=0)
    assert metrics == pytest.approx(eager_metrics, abs=5e-3)
