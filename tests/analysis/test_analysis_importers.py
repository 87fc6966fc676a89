"""Other projects' results give the values that are worked out here by hand."""

import pytest

FORK_LOG = (
    "episode,episode_reward,frame,step,total_time\n0.0,1,0,0.0,0.1\n10.0,{},10000,5000.0,600\n"
)


@pytest.fixture
def fork(write):
    """A run folder as facebookresearch/drqv2 leaves it."""

    def make(name, score, config, overrides=None):
        write(f"{name}/eval.csv", FORK_LOG.format(score))
        write(f"{name}/train.csv", "frame,episode_reward,critic_loss\n10000,7,0.25\n")
        if config:
            write(f"{name}/.hydra/config.yaml", {"agent": {"_target_": "a.Agent"}} | config)
        if overrides:
            write(f"{name}/.hydra/overrides.yaml", overrides)

    return make


def test_a_forks_runs_are_one_method_across_tasks_days_and_machines(tmp_path, fork, report):
    walker = {"task_name": "walker_walk", "nstep": 1, "lr": "${base_lr}"}
    fork("exp/2024.01.01/0", 100, walker | {"seed": 1, "device": "cuda:0", "tag": "try_seed1"})
    fork("exp/2024.01.02/0", 200, walker | {"seed": 2, "device": "cuda:1", "tag": "try_seed2"})
    fork("exp/2024.01.02/1", 600, {"domain": "cheetah", "task": "run", "nstep": 3, "seed": 1})
    record = report(tmp_path)["Agent"]
    assert (record["iqm"], list(record["tasks"])) == (300, ["cheetah_run", "walker_walk"])
    assert report(tmp_path, "--metric", "critic_loss")["Agent"]["iqm"] == 0.25
    assert report(tmp_path / "exp/2024.01.01/0/eval.csv")["Agent"]["iqm"] == 100


def test_a_forks_settings_keep_its_experiments_apart(tmp_path, fork, iqms):
    fork("0", 100, {"task": "walker_walk", "seed": 1, "lr": 1})
    fork("1", 200, {"task": "walker_walk", "seed": 2, "lr": 2})
    fork("2", 300, {"task": "cup_catch", "seed": 1, "lr": 3}, ["seed=1", "task=cup_catch", "lr=3"])
    assert iqms(tmp_path, "--tasks", "walker_walk") == {
        "Agent (lr=1)": (100, 1),
        "Agent (lr=2)": (200, 1),
    }
    assert iqms(tmp_path, "--tasks", "cup_catch") == {"Agent lr=3": (300, 1)}


@pytest.mark.parametrize("key", ["log_std_min", "task_aug", "num_seed_frames", "encoder_path"])
def test_a_forks_setting_is_not_mistaken_for_logging(tmp_path, fork, iqms, key):
    for value in (1, 2):
        fork(str(value), 100, {"task": "walker_walk", "seed": value, key: value})
    assert len(iqms(tmp_path)) == 2


def test_a_forks_unfinished_runs_do_not_move_the_frame(tmp_path, fork, write, report):
    for seed in (1, 2, 3):
        budget = {"num_train_frames": 30_000, "eval_every_frames": 10_000}
        fork(str(seed), 100, {"task": "walker_walk", "seed": seed} | budget)
    write("1/eval.csv", FORK_LOG.format(100) + "20.0,900,20000,10000.0,1200\n")
    assert report(tmp_path)["Agent"]["iqm"] == 900


def test_two_forks_with_one_config_stay_apart(tmp_path, fork, iqms):
    for name, score in (("ours", 100), ("theirs", 200)):
        fork(f"{name}/exp/0", score, {"task": "walker_walk", "seed": 1})
    assert iqms(tmp_path) == {"Agent (ours)": (100, 1), "Agent (theirs)": (200, 1)}


def test_without_its_hidden_config_a_folders_name_is_read(tmp_path, fork, iqms):
    for seed in (1, 2):
        fork(f"exp/2024.01.01/12000{seed}_seed={seed},task=walker_walk", 100 * seed, None)
    assert iqms(tmp_path, "--tasks", "walker_walk") == {"exp": (150, 2)}


def test_a_long_table_gives_the_rows_of_one_metric(write, iqms, refusal):
    path = write(
        "results.csv",
        "exp_name,env_name,seed,metric,env_step,value\n"
        "mine,cheetah_run,0,train/return,50,1\nmine,cheetah_run,0,eval/return,50,200\n"
        "mine,cheetah_run,0,avg_success,50,0.25\nmine,cheetah_run,0,host,50,node7\n"
        "mine,cheetah_run,1,eval/return,50,300\n",
    )
    assert iqms(path) == {"mine": (250, 2)}
    assert iqms(path, "--metric", "Success") == {"mine": (0.25, 1)}
    assert iqms(path, "--metric", "train/return") == {"mine": (1, 1)}
    assert "takes: train/return, eval/return" in refusal(path, "--metric", "loss")


def wandb(*names, spread=0):
    headings = [f"{name} - eval/episode_reward{end}" for name in names for end in ("", "__MIN")]
    rows = [
        [10, *(100 * n - less for n in range(1, len(names) + 1) for less in (0, spread))],
        [15, *[""] * len(headings)],
    ]
    return "\n".join(",".join(f'"{cell}"' for cell in row) for row in [["Step", *headings], *rows])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["s1", "s2"], {"export": (150, 2)}),
        (["gentle-river-12", "misty-moon-14"], {"export": (150, 2)}),
        (["sac_seed1", "td3_seed1", "sac_seed2"], {"sac": (200, 2), "td3": (200, 1)}),
        (["sac_1", "sac_2"], {"sac": (150, 2)}),
        (["sac", "sac"], {"sac": (150, 2)}),
        (["nstep_1", "nstep_3"], {"nstep_1": (100, 1), "nstep_3": (200, 1)}),
        (["nstep_1", "nstep_2"], {"nstep_1": (100, 1), "nstep_2": (200, 1)}),
        (["b10000000", "b50000000"], {"b10000000": (100, 1), "b50000000": (200, 1)}),
        (["sac-plain-1", "drq-aug-2"], {"sac-plain-1": (100, 1), "drq-aug-2": (200, 1)}),
        (["drq-old-1", "drq-new-2"], {"drq-old-1": (100, 1), "drq-new-2": (200, 1)}),
        (["Hopper-v4__sac__1__1700000001", "Hopper-v4__sac__2__1700000009"], {"sac": (150, 2)}),
        (["DrQ-v2 cup-catch s1", "DrQ-v2 cheetah-run s1"], {"DrQ-v2": (150, 2)}),
    ],
)
def test_a_wandb_export_is_grouped_by_its_runs_names(write, iqms, names, expected):
    assert iqms(write("export.csv", wandb(*names))) == expected


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("sac_cheetah-run-backwards_s1", "cheetah_run_backwards"),
        ("sac_dog_run_s1", "dog_run"),
        ("Simba-v2-Hopper-v4-seed1", "hopper_v4"),
        ("120000_seed=1,task=walker_walk_tb", "walker_walk"),
    ],
)
def test_the_task_in_a_runs_name(write, report, name, task):
    [record] = report(write("export.csv", wandb(name))).values()
    assert list(record["tasks"]) == [task]


def test_one_export_for_each_task_is_one_method(tmp_path, write, iqms):
    write("first chart.csv", wandb("sac_cup_catch_s1"))
    write("second chart.csv", wandb("sac_cheetah_run_s1"))
    assert iqms(tmp_path) == {"sac": (100, 2)}


@pytest.mark.parametrize("column", ["test_score", "total_timesteps", "obs", "experiment"])
def test_a_further_column_changes_nothing(write, iqms, column):
    rows = "1,0,0,7\n1,10,100,8\n2,0,0,9\n2,10,300,\n"
    assert iqms(write("A/cup_catch.csv", f"seed,step,return,{column}\n{rows}")) == {"A": (200, 2)}


def test_a_renamed_tensorboard_export_of_a_loss_is_no_return(write, refusal, iqms):
    path = write("critic_loss.csv", "Wall time,Step,Value\n1,10,3\n")
    assert "to judge by its name" in refusal(path)
    assert iqms(path, "--metric", "loss") == {"critic_loss": (3, 1)}


def test_a_wandb_groups_mean_is_not_taken_for_a_run(write, refusal):
    assert "ungrouped" in refusal(write("export.csv", wandb("agent: sac", spread=5)))


def test_tensorboard_exports_are_one_run_each(tmp_path, write, report):
    for seed, tag in ((1, "eval"), (2, "eval"), (1, "train")):
        rows = f"5000,0,0\n5030,10,1\n5060,10,{100 * seed}\n"  # The run was restarted.
        name = f"run-sac_walker_walk_seed{seed}-tag-{tag}_episode_reward.csv"
        write(name, "Wall time,Step,Value\n" + rows)
    record = report(tmp_path)["sac"]
    assert (record["iqm"], record["runs"], list(record["tasks"])) == (150, 2, ["walker_walk"])
    reached = report(tmp_path, "--reach", 100)["sac"]["tasks"]["walker_walk"]
    assert reached["minutes"] == pytest.approx(1)


def test_an_export_without_a_task_takes_the_one_asked_for(write, make_run, iqms):
    export, run = write("tb.csv", "Wall time,Step,Value\n1,0,0\n2,1000,9\n"), make_run("a", [0, 5])
    assert iqms(export, run) == {"drqv2": (5, 1)}
    assert iqms(export, run, "--tasks", "cheetah_run") == {"tb": (9, 1), "drqv2": (5, 1)}


@pytest.mark.parametrize("spelling", ["InvertedPendulum-v5", "inverted_pendulum_v5"])
def test_a_gym_task_meets_the_same_task_in_a_file(make_run, make_curves, report, spelling):
    run = make_run("a", [0, 5], env="gym:InvertedPendulum-v5")
    curves = {("sac", task, 1): {1000: 9} for task in (spelling, "InvertedPendulum-v4")}
    for options in ([], ["--tasks", spelling]):
        found = report(run, make_curves(curves), *options)
        assert [list(each["tasks"]) for each in found.values()] == [["gym:InvertedPendulum-v5"]] * 2


@pytest.mark.parametrize(
    ("xs", "ys", "frame", "expected"),
    [
        ([0, 100, 200, 300, 500_000, 1_000_000], [0, 10, 20, 30, 40, 50], 100, 10),
        ([1, 2, 4, 8, 16, 10_000, 20_000], [1, 2, 3, 4, 5, 6, 7], 4, 3),
        ([0, 1000, 8002, 8004, 16_006, 16_008], [0, 5, 10, 30, 40, 60], 1000, 5),
        ([0, 1000, 8002, 8004, 16_006, 16_008], [0, 5, 10, 30, 40, 60], 8004, 20),
    ],
)
def test_only_episodes_that_finish_together_are_merged(write, iqms, xs, ys, frame, expected):
    path = write("a.json", [{"task": "cup_catch", "method": "A", "seed": 0, "xs": xs, "ys": ys}])
    assert iqms(path, "--frame", frame) == {"A": (expected, 1)}


@pytest.mark.parametrize(
    "rows",
    ["A,jump,1,10,1\nA,jump,1,10,2", "A,jump,1,10,high", "A,jump,1,10,1,5", "A,jump,,10,1"],
)
def test_a_fault_stops_only_the_command_that_asks_for_its_run(tmp_path, write, iqms, refusal, rows):
    write("all.csv", f"method,task,seed,frame,return\n{rows}\nB,cheetah_run,1,10,250\n")
    write("logs/summary.json", '{"cut short')
    write("logs/config.yaml", "a: [")
    (tmp_path / "logs/notes.csv").write_bytes("größe\n".encode("utf-16"))
    assert iqms(tmp_path, "--tasks", "cheetah_run") == iqms(tmp_path, "--method", "B")
    assert iqms(tmp_path, "--method", "B") == {"B": (250, 1)}
    assert "all.csv" in refusal(tmp_path)


def test_notes_of_one_kind_are_one_line(tmp_path, write, report):
    for number in range(30):
        write(f"m/task-{number}.csv", "step,reward,seed\n10,1,1\n10,,2\n")
        write(f"m/other-{number}.csv", "item,price\n")
    assert len(report(tmp_path)["m"]["notes"]) == 4
