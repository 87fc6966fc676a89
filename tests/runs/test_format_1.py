"""Run folders of format 1 open whole. The stored ones must never be regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from stored_runs import extend, filled, fingerprint
from tiny_runs import contents, latest_state, learned, rows

from drqv2_torchrl import load_policy
from drqv2_torchrl.analysis import iqm
from drqv2_torchrl.analysis.importers import read_run_config
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.config.method import default_name
from drqv2_torchrl.runs.folder import RunFolder

STORED = Path(__file__).with_name("format_1")
AGENTS = ["drqv2", "rad_sac", "rad_ppo"]


@pytest.mark.parametrize("agent", AGENTS)
def test_it_loads_what_was_stored(agent):
    expected = json.loads((STORED / "expected.json").read_text())[agent]
    assert fingerprint(STORED / agent) == pytest.approx(expected, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("agent", AGENTS)
def test_it_resumes(tmp_path, agent):
    folder = shutil.copytree(STORED / agent, tmp_path / agent)
    before, after = filled(rows(folder)), filled(rows(extend(folder, 400)))
    assert len(before) == 4 and after[:4] == before and len(after) >= 7
    assert [row["frame"] for row in rows(folder, "eval")] == ["0", "200", "230", "400"]


def test_its_files_gain_checksums_and_are_pruned_like_new_ones(tmp_path):
    folder = extend(shutil.copytree(STORED / "drqv2", tmp_path / "run"), 240)
    old = folder / "checkpoints/replay/renders_0000000050_0000000120.safetensors"
    assert old.name in latest_state(folder)["agent"]["replay"]["renders"]["checksums"]
    copy = shutil.copy(old, old.with_name(f"backup_{old.name}"))
    extend(extend(folder, 500), 600)
    assert copy.exists()
    assert not old.exists() and not (folder / "checkpoints/frame_0000000230.safetensors").exists()
    assert not list(folder.rglob("*.kept*"))


def test_a_copy_of_its_checkpoint_under_a_later_frame_is_left_alone(tmp_path):
    folder = shutil.copytree(STORED / "drqv2", tmp_path / "run")
    copy = folder / "checkpoints/frame_0000009000.safetensors"
    shutil.copy(copy.with_name("frame_0000000230.safetensors"), copy)
    assert load_policy(extend(folder, 400)).frame == 400 and copy.exists()


def test_its_logs_and_best_policy_may_have_been_changed(tmp_path):
    whole, changed = (shutil.copytree(STORED / "drqv2", tmp_path / name) for name in "ab")
    (changed / "train.csv").unlink()
    (changed / "eval.csv").write_text("frame;episode_return\n0;0,08\n")
    (changed / "checkpoints/best_policy.safetensors").write_bytes(b"")
    assert learned(extend(whole, 400)) == learned(extend(changed, 400))
    for table in ("train", "eval"):
        for found, expected in zip(
            *(filled(rows(x, table)) for x in (changed, whole)), strict=True
        ):
            assert list(found) == list(expected)
            assert [*map(float, found.values())] == pytest.approx([*map(float, expected.values())])
    assert (changed / "eval.kept1.csv").read_text().startswith("frame;")


def test_a_complete_run_whose_log_cannot_be_restored_is_left_as_it_is(tmp_path):
    folder = shutil.copytree(STORED / "drqv2", tmp_path / "run")
    shutil.rmtree(folder / "tensorboard")
    (folder / "eval.csv").write_text((folder / "eval.csv").read_text().replace(",", ";"))
    before = contents(folder)
    assert contents(extend(folder, 230)) == before | {folder / ".lock": b""}
    assert [row["frame"] for row in rows(extend(folder, 400), "eval")] == ["400"]
    assert before[folder / "eval.csv"] in contents(folder).values()


@pytest.mark.parametrize(("env", "camera"), [("gym:Hopper-v5", "own"), ("cheetah_run", "auto")])
def test_it_keeps_the_camera_that_it_learned_from(tmp_path, env, camera):
    folder = RunFolder(shutil.copytree(STORED / "drqv2", tmp_path / "run"))
    file = folder.path / "config.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"env": env}))
    assert folder.read_config().camera == read_run_config(folder.path)["camera"] == camera
    assert folder.continuing(load_config([f"env={env}"])).camera == camera
    assert folder.continuing(load_config([f"env={env}", "camera=side"])).camera == "side"


def test_a_quick_run_keeps_its_renderer_under_the_same_command(tmp_path):
    folder = RunFolder(shutil.copytree(STORED / "drqv2", tmp_path / "run"))
    folder.config.write_text(folder.config.read_text().replace("preset: paper", "preset: quick"))
    assert folder.continuing(load_config(["preset=quick"])).render == "plain"
    assert folder.continuing(load_config(["preset=quick", "render=exact"])).render == "exact"


def test_the_analysis_reads_it(capsys):
    iqm.main([str(STORED), "--json"])
    scores = sorted(method["iqm"] for method in json.loads(capsys.readouterr().out))
    last = sorted(float(rows(STORED / agent, "eval")[-1]["episode_return"]) for agent in AGENTS)
    assert scores == pytest.approx(last, abs=0.01)


@pytest.mark.parametrize("name", ["ddpg", "sac"])
def test_flags_that_no_agent_has_any_more_go_on_as_they_did(tmp_path, name):
    """`continued.csv` is the train.csv that release 0.2.0 wrote on resuming the run."""
    stored = STORED.with_name("format_1_flags") / name
    folder = extend(shutil.copytree(stored, tmp_path / name), 200)
    assert len(rows(stored)) == 2 and load_policy(folder).frame == 200
    for found, expected in zip(filled(rows(folder)), rows(stored, "continued"), strict=True):
        assert list(found) == list(expected)
        numbers = ([*map(float, row.values())] for row in (found, expected))
        assert next(numbers) == pytest.approx(next(numbers), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ("env=walker_walk agent.base=sac", "walker_walk_drqv2_fd373706_seed1"),
        (
            "preset=quick agent.tau=0.1 agent.reward_scale=2",
            "cartpole_swingup_drqv2_quick_24b08cba_seed1",
        ),
        ("agent=drq agent.views=3 aug=none", "cartpole_swingup_drq_eeee29b1_seed1"),
        ("agent=rad_sac obs=state preset=quick", "cartpole_swingup_rad_sac_state_quick_seed1"),
        (
            "agent=rad_ppo preset=quick agent.epochs=2",
            "cartpole_swingup_rad_ppo_quick_ab0915e9_seed1",
        ),
    ],
)
def test_a_command_still_leads_to_the_folder_that_it_had(overrides, name):
    assert default_name(load_config(overrides.split())) == name
