import itertools
from pathlib import Path

import pytest
from hydra.errors import HydraException

from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.config.method import default_name
from drqv2_torchrl.config.tasks import TIERS
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.path_arguments import with_path_as_text
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.launch import config_loader
from drqv2_torchrl.sweeps.plan import plan_sweep


def plan(*arguments):
    return plan_sweep(config_loader(), list(map(with_path_as_text, arguments)))


def configs(*arguments):
    return [job.config for job in plan(*arguments).jobs]


@pytest.mark.parametrize("tier", TIERS)
def test_a_tier_sweeps_its_tasks(tier):
    assert [config.env for config in configs(f"sweep={tier}", "seed=1")] == list(TIERS[tier])


def test_rad_sweeps_its_six_tasks_at_their_action_repeats():
    found = configs("sweep=rad", "seed=1")
    assert {(config.agent.name, config.train.frames) for config in found} == {("rad_sac", 500_000)}
    assert {config.env: config.action_repeat for config in found} == {
        "cartpole_swingup": 8,
        "cheetah_run": 4,
        "cup_catch": 4,
        "reacher_easy": 4,
        "finger_spin": 2,
        "walker_walk": 2,
    }


@pytest.mark.parametrize(
    ("name", "read", "values"),
    [
        ("base", lambda c: c.agent.base, ["ddpg", "sac"]),
        ("nstep", lambda c: c.agent.nstep, [1, 3, 5]),
        ("replay", lambda c: c.replay.capacity, [100_000, 1_000_000]),
        ("noise", lambda c: (c.agent.noise.start, c.agent.noise.end), [(1.0, 0.1), (0.2, 0.2)]),
    ],
)
def test_an_ablation_varies_one_setting_and_includes_the_default_run(name, read, values):
    jobs = plan(f"sweep=ablation_{name}", "seed=1").jobs
    tasks = ["acrobot_swingup", "quadruped_walk", "reacher_hard"]
    found = [(job.config.env, read(job.config)) for job in jobs]
    assert sorted(found) == sorted(itertools.product(tasks, values))
    assert {f"{task}_drqv2_seed1" for task in tasks} <= {job.name for job in jobs}


def test_the_command_line_beats_a_named_sweep():
    found = configs("sweep=rad", "env=finger_spin", "train.frames=100")
    assert [(c.env, c.seed, c.train.frames) for c in found] == [
        ("finger_spin", seed, 100) for seed in range(1, 11)
    ]


def test_a_users_own_named_sweep(tmp_path):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep/mine.yaml").write_text("# @package hydra.sweeper.params\nseed: 4,7\n")
    jobs = plan_sweep(config_loader(str(tmp_path)), ["sweep=mine"]).jobs
    assert [job.config.seed for job in jobs] == [4, 7]


def test_a_job_is_the_single_run_with_those_arguments():
    job = plan("agent=rad_ppo,drqv2", "preset=quick", "agent.lr=0.01").jobs[1]
    alone = load_config(["agent=drqv2", "preset=quick", "agent.lr=0.01"])
    assert (job.config, job.folder) == (alone, Path.cwd() / "runs" / default_name(alone))


@pytest.mark.parametrize("folder", ["a b, c", "${seed}", "[1]", "it's"])
def test_run_dir_is_the_parent_and_stays_text(folder):
    assert {job.folder.parent for job in plan(f"run_dir={folder}", "seed=1,2").jobs} == {
        Path.cwd() / folder
    }


def test_keys_left_out_of_the_name_get_folders_of_their_own():
    jobs = plan("env=walker_walk,cheetah_run", "precision=float32,bfloat16", "eval.episodes=2").jobs
    assert [job.name for job in jobs] == [
        f"precision={precision}/{task}_drqv2_seed1"
        for task in ("walker_walk", "cheetah_run")
        for precision in ("float32", "bfloat16")
    ]


def test_two_spellings_of_a_run_are_one_job():
    assert len(plan("env=cup_catch,ball_in_cup_catch").jobs) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("seed=1,-1", "seed=-1"),
        ("agent=drqv2,rad_ppo agent.nstep=2", "agent.nstep"),
        ("mode=train,eval", "only trains"),
        ("resume=somewhere", "launch it again"),
        ("sweep=easy,hard", "one value of sweep"),
        ("seed=range(1,1)", "no runs"),
    ],
)
def test_what_any_job_cannot_do_is_refused(arguments, message):
    with pytest.raises((UserError, HydraException), match=message):
        plan(*arguments.split())


def test_slurm_requeues_and_asks_for_a_gpu_unless_told_otherwise():
    launcher = plan("hydra/launcher=submitit_slurm").composed.hydra.launcher
    assert launcher.gpus_per_node == 1 and launcher.max_num_timeout > 0
    told = plan("hydra/launcher=submitit_slurm", "hydra.launcher.gpus_per_node=null")
    assert told.composed.hydra.launcher.gpus_per_node is None


def test_finished_holds_only_for_the_same_settings(tmp_path):
    short, long = (Job("run", tmp_path, c, []) for c in configs("train.frames=100,200"))
    short.record("finished")
    assert (short.status, long.status) == ("finished", "unfinished")
