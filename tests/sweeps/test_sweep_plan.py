import itertools
import shutil
from pathlib import Path

import pytest
from hydra.errors import HydraException
from tiny_runs import ROOT, tiny

from drqv2_torchrl.config.compose import for_hydra, load_config
from drqv2_torchrl.config.method import default_name
from drqv2_torchrl.config.tasks import TIERS
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.runs.folder import RunFolder
from drqv2_torchrl.sweeps.job import Job
from drqv2_torchrl.sweeps.launch import sweep_loader
from drqv2_torchrl.sweeps.plan import check_runnable, plan_sweep
from drqv2_torchrl.train import train


def plan(*arguments):
    return plan_sweep(sweep_loader(), [for_hydra(each, is_sweep=True) for each in arguments])


def configs(*arguments):
    return [job.config for job in plan(*arguments).jobs]


@pytest.mark.parametrize("tier", TIERS)
def test_a_tier_sweeps_its_tasks(tier):
    assert [config.env for config in configs(f"sweep={tier}", "seed=1")] == list(TIERS[tier])


def test_demonstrations_and_arguments_can_be_swept():
    found = configs("env=gym:A-v0", "replay.demos=null,my demos/[1]", "env_kwargs.size=1,2")
    assert [(config.model_dump()["replay"]["demos"], config.env_kwargs) for config in found] == [
        (demos, {"size": size}) for demos in (None, "my demos/[1]") for size in (1, 2)
    ]


def test_each_seed_can_start_from_its_own_run():
    found = configs("init_from=a ${x}/seed${seed}", "seed=1,2")
    assert [str(config.init_from) for config in found] == ["a ${x}/seed1", "a ${x}/seed2"]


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
    jobs = plan_sweep(sweep_loader(str(tmp_path)), ["sweep=mine"]).jobs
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


def test_finished_holds_only_for_the_same_settings_and_while_the_results_are_there(tmp_path):
    short, long = (Job.of("run", tmp_path, c, []) for c in configs("train.frames=100,200"))
    for name in ("config.yaml", "train.csv", "eval.csv"):
        (tmp_path / name).touch()
    short.record("finished")
    assert (short.status, long.status) == ("finished", "unfinished")
    (tmp_path / "eval.csv").unlink()
    assert short.status == "unfinished"


@pytest.mark.parametrize("text", ["my notes", "[1]", '{"status": "finished"}'])
def test_an_outcome_file_of_the_users_is_neither_believed_nor_lost(tmp_path, text):
    job = Job.of("run", tmp_path, load_config([]), [])
    (tmp_path / "outcome.json").write_text(text)
    assert job.status == "unfinished"
    job.forget_outcome()
    job.record("stopped")
    assert (job.status, (tmp_path / "outcome.kept1.json").read_text()) == ("stopped", text)


def test_a_run_that_was_extended_alone_is_unfinished_in_its_sweep(tmp_path):
    arguments = [*tiny("drqv2", "train.frames=20", "eval.episodes=0"), f"run_dir={tmp_path}"]
    [job] = plan(*arguments).jobs
    train(job.config, job.folder)
    job.record("finished")
    assert plan(*arguments).jobs[0].status == "finished"
    folder = RunFolder(job.folder)
    folder.record_start(load_config([*arguments, "train.frames=90"]), {}, folder.read_record())
    [job] = plan(*arguments).jobs
    assert (job.status, job.config.train.frames) == ("unfinished", 90)


def test_a_sweep_is_refused_if_its_runs_fit_one_by_one_but_not_together(tmp_path, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=30 * 10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    planned = plan("env=quadruped_walk", "seed=1,2,3,4", "device=cpu", f"run_dir={tmp_path}/a/b")
    check_runnable(planned.jobs[:2], planned.folder, on_this_machine=True)
    with pytest.raises(UserError, match=r"sweep of 4 runs needs about 4\d\.\d GB more.* 30.0 GB"):
        check_runnable(planned.jobs, planned.folder, on_this_machine=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("env=cup_catch,reach_duplo render=raycast,exact", "reach_duplo"),
        ("init_from=null,absent", "init_from=absent does not exist"),
        ("replay.demos=null,absent", "replay.demos=absent does not exist"),
    ],
)
def test_a_sweep_is_refused_if_a_later_run_could_not_start(tmp_path, arguments, message):
    planned = plan(*arguments.split(), "device=cpu", "train.frames=100", f"run_dir={tmp_path}")
    with pytest.raises(UserError, match=message):
        check_runnable(planned.jobs, planned.folder, on_this_machine=True)


def test_a_run_may_start_from_an_earlier_one_of_its_sweep(tmp_path):
    starts = f"init_from=null,{tmp_path}/cartpole_swingup_drqv2_seed1"
    planned = plan(starts, "device=cpu", "train.frames=100", f"run_dir={tmp_path}")
    check_runnable(planned.jobs, planned.folder, on_this_machine=True)
    assert planned.jobs[1].config.init_from == planned.jobs[0].folder


def test_each_line_of_methods_is_a_grid_of_its_own_which_the_command_line_beats(tmp_path):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep/mine.yaml").write_text(
        "# @package hydra.sweeper.params\nseed: 4,7\nagent.nstep: '2'\n"
        "methods:\n  - agent=drq 'aug=none,[flip]'\n  - agent=curl agent.nstep=5 seed=9 # one\n"
    )

    def planned(*typed):
        jobs = plan_sweep(sweep_loader(str(tmp_path)), ["sweep=mine", *typed]).jobs
        found = (job.config for job in jobs)
        return sorted((c.agent.name, c.aug, c.agent.nstep, c.seed) for c in found)

    drq = [("drq", aug, 2, seed) for aug in ([], ["flip"]) for seed in (4, 7)]
    assert planned() == [("curl", ["crop"], 5, 9), *drq]
    assert planned("seed=1", "aug=shift") == [("curl", ["shift"], 5, 1), ("drq", ["shift"], 2, 1)]
    assert planned("agent=drq") == drq
    with pytest.raises(UserError, match="methods has agent=mrq"):
        planned("agent=drq,mrq")


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("\n  agent=drq\n  agent=curl", "a list"),
        ("[{agent: drq}]", "a list"),
        ("[run_dir=a]", "one"),
    ],
)
def test_methods_that_would_be_misread_are_refused(tmp_path, methods, message):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep/mine.yaml").write_text(
        f"# @package hydra.sweeper.params\nmethods: {methods}"
    )
    with pytest.raises(UserError, match=message):
        plan_sweep(sweep_loader(str(tmp_path)), ["sweep=mine"])


@pytest.mark.parametrize("form", ["", "small/"])
@pytest.mark.parametrize(
    ("name", "example", "methods"),
    [
        ("rad_baselines", None, 5),
        ("rad_augmentations", None, 11),
        ("rad_visual_change", None, 4),
        ("rad_states", None, 2),
        ("drqv2_against_drq", None, 2),
        ("svea", "svea", 2),
        ("early_rise", "loaders", 2),
    ],
)
def test_a_claim_compares_its_methods_at_one_budget_and_repeat(form, name, example, methods):
    loader = sweep_loader(example and str(ROOT / "examples" / example / "conf"))
    task = [] if name == "rad_states" else ["env=cheetah_run"]
    found = [
        job.config for job in plan_sweep(loader, [f"sweep={form}{name}", "seed=1", *task]).jobs
    ]
    assert len(found) == methods
    assert len({(c.train.frames, c.action_repeat, c.image_size) for c in found}) == 1


def test_the_tables_of_rad_and_drq_have_their_papers_protocol():
    found = configs("sweep=dmc500k", "seed=1")
    assert {(c.agent.batch_size, c.train.frames, c.render) for c in found} == {
        (512, 500_000, "exact")
    }
    assert len(found) == 12 and not any(100_000 % c.eval.every_frames for c in found)
    for config in found:
        rads = "crop" if config.env == "walker_walk" else "translate"
        assert config.aug == [rads if config.agent.name == "rad_sac" else "shift"]
