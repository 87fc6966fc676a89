"""The resolved settings equal the papers', which are typed out again here."""

import pytest

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.config.schema import flatten
from drqv2_torchrl.config.tasks import _TABLE, TIERS, built_in
from drqv2_torchrl.errors import UserError

EASY, MEDIUM, HARD = (1_000_000, 100_000), (3_000_000, 500_000), (30_000_000, 2_000_000)
WALKER = {"agent.batch_size": 512, "agent.nstep": 1}
HUMANOID = {"agent.lr": 8e-5, "agent.feature_dim": 100}
TASKS = {
    "cartpole_balance": (EASY, {}),
    "cartpole_balance_sparse": (EASY, {}),
    "cartpole_swingup": (EASY, {}),
    "cup_catch": (EASY, {}),
    "finger_spin": (EASY, {}),
    "hopper_stand": (EASY, {}),
    "pendulum_swingup": (EASY, {}),
    "walker_stand": (EASY, WALKER),
    "walker_walk": (EASY, WALKER),
    "acrobot_swingup": (MEDIUM, {}),
    "cartpole_swingup_sparse": (MEDIUM, {}),
    "cheetah_run": (MEDIUM, {}),
    "finger_turn_easy": (MEDIUM, {}),
    "finger_turn_hard": (MEDIUM, {}),
    "hopper_hop": (MEDIUM, {}),
    "quadruped_run": (MEDIUM, {"replay.capacity": 100_000}),
    "quadruped_walk": (MEDIUM, {}),
    "reach_duplo": (MEDIUM, {}),
    "reacher_easy": (MEDIUM, {}),
    "reacher_hard": (MEDIUM, {}),
    "walker_run": (MEDIUM, WALKER),
    "humanoid_stand": (HARD, HUMANOID),
    "humanoid_walk": (HARD, HUMANOID),
    "humanoid_run": (HARD, HUMANOID),
}

SHARED = {
    "obs": "pixels",
    "render": "exact",
    "image_size": 84,
    "frame_stack": 3,
    "episode_frames": None,
    "train.num_envs": 1,
    "eval.episodes": 10,
    "eval.every_frames": 10_000,
    "agent.discount": 0.99,
    "agent.reward_scale": 1,
    "agent.tau": 0.01,
    "agent.conv_strides": [2, 1, 1, 1],
    "agent.feature_dim": 50,
    "agent.hidden_dim": 1024,
}
DRQV2 = SHARED | {
    "aug": ["shift"],
    "action_repeat": 2,
    "replay.capacity": 1_000_000,
    "train.seed_frames": 4000,
    "agent.base": "ddpg",
    "agent.nstep": 3,
    "agent.batch_size": 256,
    "agent.lr": 1e-4,
    "agent.random_steps": 2000,
    "agent.update_every_steps": 2,
    "agent._target_": "drqv2_torchrl.agents.DrQv2",
    "agent.center_pixels": True,
    "agent.trunk_tanh": True,
    "agent.trunk_tau": 0.01,
    "agent.noise.start": 1.0,
    "agent.noise.end": 0.1,
    "agent.noise.clip": 0.3,
}
PIXEL_SAC = SHARED | {
    "replay.capacity": 100_000,
    "agent.nstep": 1,
    "agent.batch_size": 128,
    "agent.lr": 1e-3,
    "agent.random_steps": 1000,
    "agent.update_every_steps": 1,
    "agent.actor_every_updates": 2,
    "agent.center_pixels": False,
    "agent.temperature.initial": 0.1,
}
RAD = {
    "aug": ["crop"],
    "agent.trunk_tanh": False,
    "agent.trunk_tau": 0.05,
    "agent.temperature.lr": 1e-4,
    "agent.temperature.beta1": 0.5,
}
SAC_AGENTS = {
    "rad_sac": RAD,
    "curl": RAD | {"agent.encoder_lr": 1e-3},
    "sac_ae": RAD
    | {"aug": [], "replay.capacity": 1_000_000, "agent.trunk_tanh": True}
    | {"agent.encoder_lr": 1e-3, "agent.decoder_lr": 1e-3}
    | {"agent.code_penalty": 1e-6, "agent.decoder_weight_decay": 1e-7},
    "drq": {
        "aug": ["shift"],
        "agent.views": 2,
        "agent.trunk_tanh": True,
        "agent.trunk_tau": 0.01,
        "agent.temperature.lr": 1e-3,
        "agent.temperature.beta1": 0.9,
    },
}
SAC_ACTION_REPEATS = {
    "cartpole_swingup": 8,
    "cheetah_run": 4,
    "cup_catch": 4,
    "reacher_easy": 4,
    "finger_spin": 2,
    "walker_walk": 2,
}


def resolved(*overrides):
    return flatten(load_config(overrides).model_dump())


def assert_resolves_to(overrides, expected):
    settings = resolved(*overrides.split())
    assert {key: settings[key] for key in expected} == expected


@pytest.mark.parametrize("task", TASKS)
def test_drqv2(task):
    (frames, noise_steps), exceptions = TASKS[task]
    tier = {"env": task, "train.frames": frames, "agent.noise.steps": noise_steps}
    assert_resolves_to(f"env={task}", DRQV2 | tier | exceptions)


def test_the_tiers_hold_exactly_the_papers_tasks():
    assert {name: set(tasks) for name, tasks in TIERS.items()} == {
        name: {task for task, (own, _) in TASKS.items() if own == tier}
        for name, tier in {"easy": EASY, "medium": MEDIUM, "hard": HARD}.items()
    }


@pytest.mark.parametrize(("task", "repeat"), SAC_ACTION_REPEATS.items())
@pytest.mark.parametrize("agent", SAC_AGENTS)
def test_the_sac_agents(agent, task, repeat):
    expected = PIXEL_SAC | SAC_AGENTS[agent]
    expected |= {"action_repeat": repeat, "train.seed_frames": 1000 * repeat}
    if (agent, task) == ("rad_sac", "cheetah_run"):
        expected["agent.lr"] = 2e-4
    if (agent, task) == ("curl", "cheetah_run"):
        expected |= {"agent.lr": 2e-4, "agent.encoder_lr": 2e-4}
    assert_resolves_to(f"env={task} agent={agent}", expected)


@pytest.mark.parametrize("task", ["cartpole_swingup", "walker_run", "humanoid_run"])
@pytest.mark.parametrize(("agent", "fading"), [("mrq", 0.9999), ("mrq_original", 1)])
def test_mrq_has_the_same_settings_on_every_task(agent, fading, task):
    """Its rates, weights and widths are checked beside the plain version."""
    expected = {"aug": ["shift"], "image_size": 84, "frame_stack": 3, "action_repeat": 2}
    expected |= {"train.seed_frames": 20_000, "replay.capacity": 1_000_000}
    own = {"batch_size": 256, "discount": 0.99, "nstep": 3, "horizon": 5, "random_steps": 10_000}
    own |= {"update_every_steps": 1, "target_every_updates": 250, "feature_dim": 512}
    own |= {"priority": {"fading": fading, "fading_floor": 0.1}, "reward_scale": 1}
    assert_resolves_to(f"env={task} agent={agent}", expected | flatten({"agent": own}))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("agent.batch_size=7 env=walker_run", {"agent.batch_size": 7, "agent.nstep": 1}),
        ("env=humanoid_run agent.lr=0.5", {"agent.lr": 0.5, "agent.feature_dim": 100}),
        ("env=quadruped_run replay.capacity=77", {"replay.capacity": 77}),
        ("env=cheetah_run agent=rad_sac agent.lr=0.5", {"agent.lr": 0.5}),
        ("agent=drq action_repeat=3", {"action_repeat": 3, "train.seed_frames": 3000}),
        ("preset=quick train.frames=77 aug=none", {"train.frames": 77, "aug": []}),
        # DrQ-v2's exceptions are not the other agents'.
        ("env=humanoid_run agent=rad_sac", {"agent.lr": 1e-3, "agent.feature_dim": 50}),
        ("env=ball_in_cup_catch agent=drq", {"env": "cup_catch", "action_repeat": 4}),
        ("env=cup_catch agent=rad_ppo", {"action_repeat": 4}),
        ("env=cup_catch agent=mrq preset=quick", {"action_repeat": 4, "agent.reward_scale": 0.5}),
        ("env=walker_run agent=mrq preset=quick", {"action_repeat": 2, "agent.nstep": 1}),
        ("env=walker_run preset=quick", {"action_repeat": 2, "agent.nstep": 1}),
        ("env=finger_spin preset=quick", {"action_repeat": 2, "agent.nstep": 3}),
        ("env=cartpole_swingup preset=quick", {"action_repeat": 4, "agent.nstep": 3}),
        ("env=fish_swim", DRQV2 | {"train.frames": 3_000_000}),
    ],
)
def test_the_command_line_beats_the_task_which_beats_the_agent(overrides, expected):
    assert_resolves_to(overrides, expected)


def test_sac_as_the_base_changes_nothing_else():
    kept = {key: value for key, value in resolved().items() if not key.startswith("agent.noise.")}
    temperature = {"initial": 0.1, "lr": 1e-4, "beta1": 0.9}
    own = flatten({"agent": {"base": "sac", "temperature": temperature}})
    assert resolved("agent.base=sac") == kept | own


@pytest.mark.parametrize("agent", built_in("agent"))
def test_an_agent_has_no_keys_that_it_ignores(agent):
    sections = {key.split(".")[1] for key in resolved(f"agent={agent}") if "agent." in key}
    assert ("noise" in sections) == (agent in ("drqv2", "mrq", "mrq_original"))
    assert ("base" in sections) == (agent == "drqv2")
    assert ("temperature" in sections) == (agent in SAC_AGENTS)
    assert ("views" in sections) == (agent == "drq")


@pytest.mark.parametrize("agent", built_in("agent"))
def test_a_new_exception_reaches_every_agent(agent, monkeypatch):
    settings = {"lr": 0.5, "batch_size": 7, "feature_dim": 8, "nstep": 9, "replay_capacity": 99}
    monkeypatch.setitem(_TABLE, "exceptions", [{"tasks": ["fish_swim"], "settings": settings}])
    expected = {"agent.lr": 0.5, "agent.batch_size": 7, "agent.feature_dim": 8}
    if agent != "rad_ppo":
        expected |= {"agent.nstep": 9, "replay.capacity": 99}
    assert_resolves_to(f"env=fish_swim agent={agent}", expected)


@pytest.mark.parametrize(
    ("overrides", "precision"),
    [
        ("obs=pixels", "auto"),
        ("obs=state", "float32"),
        ("obs=state precision=bfloat16", "bfloat16"),
    ],
)
def test_states_are_rounded_only_on_request(overrides, precision):
    assert load_config(overrides.split()).wanted_precision == precision


@pytest.mark.parametrize("agent", SAC_AGENTS)
def test_the_small_preset_treats_the_compared_agents_alike(agent):
    ours, theirs = (
        resolved("env=cheetah_run", "preset=small", f"agent={name}") for name in ("drqv2", agent)
    )
    differing = {key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key]}
    identity = {"agent.name", "agent.family", "agent._target_"}
    assert differing <= identity | {"aug", "agent.nstep", "agent.trunk_tanh", "agent.center_pixels"}
    assert theirs.get("agent.encoder_lr", ours["agent.lr"]) == ours["agent.lr"]


@pytest.mark.parametrize("agent", ["mrq", "mrq_original", "rad_ppo"])
def test_the_small_preset_refuses_agents_that_it_has_no_values_for(agent):
    with pytest.raises(UserError, match=f"no values for agent={agent};"):
        load_config(["preset=small", f"agent={agent}"])


@pytest.mark.parametrize(
    ("env", "quick", "table"),
    [("cartpole_balance", 8, 2), ("cartpole_swingup", 8, 8), ("cheetah_run", 4, 4)],
)
def test_mrqs_quick_action_repeats_stay_out_of_the_tables_protocol(env, quick, table):
    for preset, repeat in (("quick", quick), ("dmc500k", table)):
        assert load_config([f"env={env}", "agent=mrq", f"preset={preset}"]).action_repeat == repeat
