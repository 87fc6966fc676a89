"""An update can be captured in a CUDA graph, and gives the same result from there."""

import contextlib
import inspect

import pytest
import torch
from agent_cases import (
    OFF_POLICY,
    PIXELS_ONLY,
    demo,
    learn_from,
    needs_gpu,
    observations,
    play,
    prepared,
    relative_error,
    repeatable,  # noqa: F401
    replay_batch,
)
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from drqv2_torchrl.agents import Agent, observed

PPO = ("agent.rollout_steps=20", "agent.epochs=3")  # in batches of 8, 8 and 4
MRQ = [
    f"{variant} agent.conv_strides=[2,2] agent.target_every_updates=5"
    for variant in ("agent=mrq agent.center_pixels=mean", "agent=mrq_original obs=state")
]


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
    # As on a GPU, weights then stay the objects that their optimisers know.
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    monkeypatch.setattr(torch, "autocast", lambda kind, *a, **k: autocast("cpu", *a, **k))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda kind: False)
    monkeypatch.setattr(
        inspect.getmodule(torch.optim.Adam), "_device_dtype_check_for_fused", lambda *a, **k: None
    )


@pytest.mark.parametrize(
    "overrides",
    [
        *(*OFF_POLICY, *PIXELS_ONLY, *MRQ),
        *("agent=rad_sac obs=state", "agent._target_=own_methods.Replaying"),
        *("agent=drq obs=both", f"{MRQ[0]} obs=both replay.demos=any"),
    ],
)
def test_sampling_and_updating_never_involve_the_host(overrides, meta_as_gpu, monkeypatch):
    filled = prepared(*overrides.split())
    play(filled, 8)
    monkeypatch.setattr(
        "drqv2_torchrl.agents.off_policy.allocate",
        lambda shape, dtype, *_: (torch.empty(shape, dtype=dtype, device="meta"), "gpu"),
    )
    agent = prepared(*overrides.split(), device="meta")
    for part in ("storage", "sampler"):
        getattr(agent.replay, part).load_state_dict(getattr(filled.replay, part).state_dict())
    if agent.config.replay.demos:
        agent.add_demos([demo(agent, 9)])

    agent.learn()  # Adam makes its state before a capture
    with OffTheHost() as watcher:  # No update is counted, so MR.Q starts a block again.
        agent.learn()
        agent.explore(observed(agent.replay.storage.get(torch.arange(2, device="meta")), agent.key))
    assert watcher.operations > 100


@pytest.mark.parametrize(("name", "count"), [("drqv2", 3), ("drq", 3), ("curl", 4), ("svea", 3)])
def test_the_augmentation_and_each_loss_trace_as_one_graph(name, count, monkeypatch):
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
        agent = prepared(f"agent={name}", f"train.compile={compiled}")
        for step in (0, 50_000, 100_000):
            agent.schedule(step)
            learn_from(agent, replay_batch(agent))
        metrics.append(agent.metrics.take())
    assert len(graphs) == count
    assert metrics[1] == pytest.approx(metrics[0], abs=1e-3)


@needs_gpu
@pytest.mark.parametrize("storage", ["gpu", "ram"])
@pytest.mark.parametrize(
    ("overrides", "dtype"),
    [
        ("agent=drqv2", torch.float32),
        ("agent=drqv2", torch.bfloat16),
        ("agent=drq", torch.float32),
        (MRQ[0], torch.bfloat16),
        *((name, torch.float32) for name in (*PIXELS_ONLY, *MRQ)),
        ("agent._target_=own_methods.Replaying", torch.float32),
        ("agent=rad_sac obs=state", torch.float32),
    ],
    ids=str,
)
def test_cuda_graphs_give_the_eager_result(overrides, dtype, storage, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: replays.append(replay(self)))

    def train(graphs):
        # The replay grows, then wraps, and σ falls, all long after the captures.
        torch.manual_seed(0)
        agent = prepared(
            *overrides.split(),
            *("replay.capacity=30", f"replay.storage={storage}", f"train.cuda_graphs={graphs}"),
            *("train.seed_frames=0", "agent.random_steps=4", "agent.update_every_steps=1"),
            *(["agent.noise.steps=30"] if overrides == "agent=drqv2" else []),
            device="cuda:0",
            dtype=dtype,
        )
        assert agent.replay.storage.device.type == {"gpu": "cuda", "ram": "cpu"}[storage]
        weights = dict(agent.named_parameters())
        before = {name: weight.detach().clone() for name, weight in weights.items()}
        actions = play(agent, 40, ends={(0, 17): "terminated"})["action"]
        changes = {name: weight.detach() - before[name] for name, weight in weights.items()}
        return actions, changes, agent.metrics.take()

    eager_actions, eager_changes, eager_metrics = train(graphs=False)
    assert not replays
    actions, changes, metrics = train(graphs=True)
    assert len(replays) > 60
    errors = {name: relative_error(changes[name], eager_changes[name]) for name in changes}
    assert {name: error for name, error in errors.items() if not error < 0.02} == {}
    torch.testing.assert_close(actions, eager_actions, atol=5e-3, rtol=0)
    assert metrics == pytest.approx(eager_metrics, abs=5e-3)


@pytest.mark.parametrize("overrides", ["obs=pixels", "obs=state"])
def test_ppo_acts_and_updates_by_graphs_of_one_shape_each(overrides, meta_as_gpu, monkeypatch):
    shapes = []

    def graphed(agent, function):
        shapes.append(seen := [])

        def call(inputs):
            seen.append(inputs.shape)
            with OffTheHost() if len(seen) > 1 else contextlib.nullcontext():
                return function(inputs)

        return call

    monkeypatch.setattr(Agent, "graphed", graphed)
    agent = prepared("agent=rad_ppo", *PPO, overrides, device="meta")
    columns = {key: torch.zeros(1, 20, 1, device="meta") for key in ("advantage", "value_target")}
    monkeypatch.setattr(agent, "with_advantages", lambda: agent._rollout.copy().update(columns))
    for _ in range(20):
        agent._look_at(observations(agent, 1))
    agent._time = 20
    agent.launch_updates(19)
    assert [(len(seen), *{shape[0] for shape in seen}) for seen in shapes] == [
        (20, 1),
        (6, 8),
        (3, 4),
    ]


@needs_gpu
def test_cuda_graphs_give_ppos_eager_result(monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: replays.append(replay(self)))

    def train(graphs):
        torch.manual_seed(0)
        agent = prepared("agent=rad_ppo", *PPO, f"train.cuda_graphs={graphs}", device="cuda:0")
        return play(agent, 60, ends={(0, 17): "truncated"})["action"], agent.metrics.take()

    (eager_actions, eager_metrics), (actions, metrics) = train(False), train(True)
    assert len(replays) > 70
    torch.testing.assert_close(actions, eager_actions, atol=5e-3, rtol=0)
    assert metrics == pytest.approx(eager_metrics, abs=5e-3)
