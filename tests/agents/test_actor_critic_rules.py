"""Which loss trains what, in which precision, from which start and with which noise."""

import pytest
import torch
from agent_cases import (
    DEVICES,
    OFF_POLICY,
    learn_from,
    observations,
    prepared,
    relative_error,
    repeatable,  # noqa: F401
    replay_batch,
)
from torch import nn

from drqv2_torchrl.augmentations import Views


def record_outputs(*modules):
    outputs = []
    for module in modules:
        module.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    return outputs


def with_views(agent, batch):
    return Views(agent.policy.augmentation, agent.views)(batch)


def gradients(module, loss):
    module.zero_grad()
    loss.backward(retain_graph=True)
    return {name: w.grad for name, w in module.named_parameters() if w.grad is not None}


def test_a_drqv2_update_encodes_twice_and_only_once_with_a_gradient():
    agent = prepared()
    features = record_outputs(agent.encoder)
    learn_from(agent, replay_batch(agent))
    assert sorted((len(each), each.requires_grad) for each in features) == [(8, False), (8, True)]


@pytest.mark.parametrize("name", OFF_POLICY)
def test_each_loss_reaches_only_its_own_weights_even_when_summed(name):
    agent = prepared(name, "aug=none")
    loss = agent.loss
    losses = {
        k: v
        for k, v in loss(with_views(agent, replay_batch(agent))).items()
        if k.startswith("loss_")
    }
    trained = {
        "loss_qvalue": {"encoder", "critic"},
        "loss_actor": {"actor"},
        "loss_temperature": {"log_temperature"},
    }
    separately = {}
    for name, value in losses.items():
        reached = gradients(loss, value)
        assert {weight.partition(".")[0] for weight in reached} == trained[name]
        separately |= reached
    assert separately.keys() == {name for name, w in loss.named_parameters() if w.requires_grad}
    torch.testing.assert_close(gradients(loss, sum(losses.values())), separately)


@pytest.mark.parametrize("agent", ["agent=drqv2", "agent=rad_sac"])
def test_weights_start_orthogonal_and_targets_start_equal(agent):
    loss = prepared(agent).loss
    layers = [layer for layer in loss.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    assert len(layers) >= 4 + 4 + 7 + 7
    for layer in layers:
        squared_gain = 2.0 if isinstance(layer, nn.Conv2d) else 1.0
        squares = torch.linalg.svdvals(layer.weight.flatten(1)).square()
        torch.testing.assert_close(
            squares, torch.full_like(squares, squared_gain), atol=1e-4, rtol=0
        )
        assert not layer.bias.any()
    first, second = loss.critic.heads
    assert not torch.equal(first.second.weight, second.second.weight)
    for part in ("critic", "encoder") if agent == "agent=rad_sac" else ("critic",):
        online, target = getattr(loss, part), getattr(loss, f"target_{part}")
        torch.testing.assert_close(target.state_dict(), online.state_dict(), atol=0, rtol=0)


def test_acting_noise_is_unclipped_and_the_losses_noise_is_clipped():
    actor = prepared("obs=state").actor
    features = torch.zeros(5000, 7)  # with zero biases the action is 0, so only noise is left
    actor.std.fill_(0.25)
    acting, in_loss = actor.explore(features), actor.sample(features).action
    assert acting.std().item() == pytest.approx(0.25, rel=0.03)
    assert in_loss.abs().max().item() == pytest.approx(0.3)
    assert (in_loss.abs() > 0.2999).float().mean().item() == pytest.approx(0.23, abs=0.02)
    actor.std.fill_(1.0)
    assert actor.explore(features).abs().max() == 1


def test_the_gradient_passes_straight_through_the_clamp():
    actor = prepared("obs=state").actor
    nn.init.constant_(actor.head.output.bias, 1.5)
    sample = actor.sample(torch.zeros(100, 7))
    assert sample.action.max() == 1
    (gradient,) = torch.autograd.grad(sample.action.sum(), sample.pre_tanh)
    torch.testing.assert_close(gradient, 1 - sample.pre_tanh.tanh() ** 2)


def test_the_saturation_penalty_pulls_a_stuck_actor_back():
    def pull(penalty):
        loss = prepared("obs=state", f"agent.saturation_penalty={penalty}").loss
        bias = nn.init.constant_(loss.actor.head.output.bias, 20.0)
        entries = loss.actor_loss(torch.zeros(4, 7))
        total = sum(value for name, value in entries.items() if name.startswith("loss_"))
        return torch.autograd.grad(total, bias)[0].sum().item()

    assert pull(0) == 0
    assert pull(0.01) == pytest.approx(2 * 0.01 * 20)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["agent=drqv2", "agent=drq"])
def test_bfloat16_stays_close_and_keeps_values_in_float32(name, device):
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        torch.manual_seed(0)
        agent = prepared(name, "agent.batch_size=32", "aug=none", device=device, dtype=dtype)
        policy, loss, batch = agent.policy, agent.loss, replay_batch(agent)
        # bfloat16 would round Q values this large to whole numbers.
        for head in (*loss.critic.heads, *loss.target_critic.heads):
            nn.init.constant_(head.output.bias, 200.0)
        batch["next", "discount"].fill_(0.99)
        features = record_outputs(loss.encoder)
        values = record_outputs(loss.critic, loss.target_critic, loss.actor.head)

        entries = agent.learning(loss)(with_views(agent, batch))
        assert {each.dtype for each in features} == {dtype}
        target = agent.learning(loss.td_target)(batch)
        action = policy(observations(agent, 4).to(device))
        assert {each.dtype for each in (*values, *entries.values(), target, action)} == {
            torch.float32
        }
        gradient = gradients(loss, entries["loss_qvalue"] + entries["loss_actor"])
        results.append(
            (entries["loss_qvalue"], torch.cat([v.flatten() for v in values[:4]]), gradient)
        )

    (exact_loss, exact_values, exact_gradient), (rough_loss, rough_values, gradient) = results
    torch.testing.assert_close(rough_loss, exact_loss, rtol=0.03, atol=0)
    assert (rough_values - exact_values).abs().mean() < 0.02
    for part in ("encoder", "critic", "actor"):
        pair = [
            torch.cat([each.flatten() for name, each in found.items() if name.startswith(part)])
            for found in (gradient, exact_gradient)
        ]
        assert relative_error(*pair) < 0.4, part
