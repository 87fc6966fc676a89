"""Every agent learns from pixels, and the test fails when learning is broken."""

import pytest
from tiny_runs import rows, run

from drqv2_torchrl.networks import PixelEncoder

THRESHOLD = 16  # the best constant action scores 12, a perfect policy 20

TASK = (
    "env=factory:toy_envs.Tint image_size=16 action_repeat=1 frame_stack=1 "
    "agent.conv_strides=[2,2,2] agent.hidden_dim=64 agent.batch_size=64 agent.lr=1e-3 "
    "agent.discount=0.5 eval.every_frames=100000 eval.episodes=10 eval.video=false eval.workers=0"
)
OFF_POLICY = "agent.nstep=1 agent.random_steps=200 train.seed_frames=200 train.frames=1500"
MRQ = (
    "agent.feature_dim=32 agent.action_feature_dim=16 agent.model_hidden_dim=64 agent.horizon=1 "
    "agent.model_lr=1e-3 agent.target_every_updates=50"
)
AGENTS = {
    "drqv2": f"{OFF_POLICY} agent.update_every_steps=1 agent.noise.steps=1000",
    "drq": OFF_POLICY,
    "rad_sac": OFF_POLICY,
    "curl": OFF_POLICY,
    "sac_ae": OFF_POLICY,
    "mrq": f"{OFF_POLICY} {MRQ}",
    "rad_ppo": "agent.rollout_steps=256 agent.reward_scale=1 agent.epochs=5 train.frames=8000",
}


def final_return(folder, agent, *overrides):
    run(folder, [f"agent={agent}", *TASK.split(), *AGENTS[agent].split(), *overrides])
    return float(rows(folder, "eval")[-1]["episode_return"])


@pytest.mark.parametrize("agent", AGENTS)
def test_the_agent_learns(tmp_path, agent):
    assert final_return(tmp_path, agent) > THRESHOLD


def test_a_frozen_encoder_does_not_pass(tmp_path, monkeypatch):
    forward = PixelEncoder.forward
    monkeypatch.setattr(PixelEncoder, "forward", lambda *arguments: forward(*arguments).detach())
    assert final_return(tmp_path, "drqv2") < THRESHOLD - 1


def test_misaligned_rewards_do_not_pass(tmp_path):
    assert final_return(tmp_path, "drqv2", "env=factory:toy_envs.LateTint") < THRESHOLD - 1
