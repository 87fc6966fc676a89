import shutil


def run_counts(found):
    return {name: record["runs"] for name, record in found.items()}


def test_two_learning_rates_are_never_pooled(tmp_path, make_run, report):
    make_run("a", [0, 100], seed=1, lr=1e-4)
    make_run("b", [0, 900], seed=2, lr=3e-4)
    found = report(tmp_path)
    assert {name: record["iqm"] for name, record in found.items()} == {
        "drqv2": 100,
        "drqv2 agent.lr=0.0003": 900,
    }


def test_a_setting_without_effect_makes_no_other_method(tmp_path, make_run, report):
    make_run("a", [0, 100], seed=1)
    make_run("b", [0, 900], seed=2, temperature={"initial": 0.5})
    make_run("c", [0, 500], seed=3, noise={"start": 0.5})
    assert run_counts(report(tmp_path)) == {"drqv2": 2, "drqv2 agent.noise.start=0.5": 1}


def test_an_override_without_effect_on_one_task_is_still_one_method(tmp_path, make_run, report):
    for name, task in (("a", "cheetah_run"), ("b", "gym:Pendulum-v1")):
        with (make_run(name, [0, 1], env=task) / "config.yaml").open("a") as config:
            config.write("render: fast\n")
    assert run_counts(report(tmp_path)) == {"drqv2": 2}


def test_episodes_of_different_lengths_are_pointed_out(tmp_path, make_run, report):
    make_run("a", [0, 900])
    short = make_run("b", [0, 100], lr=3e-4)
    assert "not comparable" not in str(report(tmp_path))
    with (short / "config.yaml").open("a") as config:
        config.write("episode_frames: 200\n")
    assert "not comparable where episode_frames differs" in str(report(tmp_path))


def test_task_defaults_do_not_split_a_method(tmp_path, make_run, report):
    for task in ("cheetah_run", "walker_walk", "humanoid_run"):
        batch_size = 512 if task.startswith("walker") else 256
        lr = 8e-5 if task.startswith("humanoid") else 1e-4
        make_run(f"default/{task}", [0, 1], env=task, batch_size=batch_size, lr=lr)
        make_run(f"faster/{task}", [0, 2], env=task, batch_size=batch_size, lr=3e-4)
    assert run_counts(report(tmp_path)) == {"drqv2": 3, "drqv2 agent.lr=0.0003": 3}


def test_an_own_setting_that_follows_the_task_is_one_change(tmp_path, make_run, report):
    for task, steps in (("cup_catch", 100_000), ("cheetah_run", 500_000)):
        make_run(task, [0, 1], env=task, anneal_steps=steps)
    [record] = report(tmp_path).values()
    assert record["overrides"] == {"agent.anneal_steps": "${task:noise_steps}"}
    make_run("other", [0, 1], env="cup_catch", anneal_steps=500_000)
    assert len(report(tmp_path)) == 2


def test_seed_frames_that_follow_from_an_override_do_not_split_it(tmp_path, make_run, report):
    for task, frames in (("cartpole_swingup", 16_000), ("cup_catch", 8000), ("cup_catch", 5)):
        with (make_run(str(frames), [0, 1]) / "config.yaml").open("w") as config:
            config.write(
                f"{{env: {task}, seed: 1, obs: pixels, preset: paper, "
                f"train: {{seed_frames: {frames}}}, agent: {{name: rad_sac, random_steps: 2000}}}}"
            )
    assert run_counts(report(tmp_path / "16000", tmp_path / "8000")) == {"rad_sac": 2}
    assert set(report(tmp_path)) == {"rad_sac", "rad_sac train.seed_frames=5"}


def test_an_override_that_is_one_tasks_default_is_still_one_method(tmp_path, make_run, report):
    for task in ("cheetah_run", "walker_walk"):
        make_run(task, [0, 1], env=task, batch_size=512)
    record = report(tmp_path)["drqv2"]
    assert (record["runs"], record["overrides"]) == (2, {"agent.batch_size": 512})

    make_run("default_cheetah", [0, 2], batch_size=256)
    found = report(tmp_path)
    assert run_counts(found) == {"drqv2": 2, "drqv2 agent.batch_size=512": 2}
    assert "has no effect: walker_walk." in " ".join(found["drqv2"]["notes"])


def test_overrides_that_each_task_shows_a_part_of_are_one_method(tmp_path, make_run, report):
    for task in ("walker_walk", "humanoid_run"):
        make_run(task, [0, 1], env=task, batch_size=512, lr=8e-5)
    assert run_counts(report(tmp_path)) == {"drqv2": 2}


def test_quick_runs_are_labelled_and_kept_apart(tmp_path, make_run, report):
    make_run("a", [0, 1], preset="quick")
    assert list(report(tmp_path)) == ["drqv2 preset=quick"]
    make_run("b", [0, 2], seed=2)
    assert run_counts(report(tmp_path)) == {"drqv2 preset=quick": 1, "drqv2": 1}


def test_a_curve_file_is_not_pooled_with_runs_of_its_name(tmp_path, make_run, make_curves, report):
    make_run("a", [0, 1])
    make_curves({("drqv2", "cheetah_run", 2): {1000: 5}})
    assert run_counts(report(tmp_path)) == {"drqv2": 1, "drqv2 (curve file)": 1}


def test_a_run_found_twice_counts_once(tmp_path, make_run, report):
    run = make_run("runs/a", [0, 10, 30], run_id="x")
    shutil.copytree(run, tmp_path / "backup")
    make_run("earlier_copy_without_record", [0, 10])
    make_run("copy_from_before_a_rollback", [0, 11], run_id="x")
    (tmp_path / "runs/loop").symlink_to(tmp_path)
    record = report(tmp_path, run, run / "eval.csv")["drqv2"]
    assert (record["runs"], record["iqm"]) == (1, 30)


def test_seeds_that_all_score_zero_are_not_copies(tmp_path, make_run, report):
    for seed in (1, 2):
        make_run(f"seed{seed}", [0, 0], seed=seed)
    assert run_counts(report(tmp_path)) == {"drqv2": 2}


def test_a_seed_repeated_with_another_result_is_reported(tmp_path, make_run, report):
    make_run("a", [0, 1])
    make_run("b", [0, 2])
    record = report(tmp_path)["drqv2"]
    assert record["runs"] == 2
    assert "Different results for the same seed" in " ".join(record["notes"])
