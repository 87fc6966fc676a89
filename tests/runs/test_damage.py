"""A run folder that was tidied, edited or damaged resumes rightly, or says which file stops it."""

import os
import random
import re
import shutil
import sys
from collections import Counter

import pytest
from tiny_runs import contents, outcome, rows, run, tiny

from drqv2_torchrl import cli, load_policy
from drqv2_torchrl.config.tasks import compression_ratio
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.system.terminal import Progress

DAMAGES = int(os.environ.get("DAMAGES", 12))
SETTINGS = tiny(
    "drqv2",
    *("train.frames=120", "episode_frames=20", "replay.capacity=40", "checkpoint.every_frames=40"),
    *("eval.every_frames=40", "eval.video=true", "eval.video_size=16"),
)
EXTENDED = [*SETTINGS, "train.frames=240"]  # far enough to prune every earlier file
NEWEST, OLDER = (f"checkpoints/frame_{frame:010d}.safetensors" for frame in (120, 80))
SETTINGS_FILES = ("config.yaml", "run.json")
BEST = "checkpoints/best_policy.safetensors"


def result(folder):
    best = load_policy(folder, "best")
    weights = {name: weight.tolist() for name, weight in best.state_dict().items()}
    return outcome(folder), load_policy(folder).frame, best.frame, weights


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return run(tmp_path_factory.mktemp("original"), SETTINGS)


@pytest.fixture(scope="module")
def undamaged(original, tmp_path_factory):
    return run(shutil.copytree(original, tmp_path_factory.mktemp("undamaged") / "run"), EXTENDED)


@pytest.fixture(scope="module")
def another_run(tmp_path_factory):
    return run(tmp_path_factory.mktemp("another"), [*SETTINGS, "seed=2", "train.frames=200"])


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def flip(path, at=-1):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)
    return bytes(data)


def damage(folder, later, another_run, draw):
    """Harm one file. Returns it, and the file that is now the user's to keep, if there is one."""
    files = sorted(path for path in contents(folder) if path.name != ".lock")
    # Each kind of file is as likely as any other, however many there are of it.
    kind_of = {path: re.sub(r"\d", "", path.name) for path in files}
    kind = draw.choice(sorted(set(kind_of.values())))
    file = draw.choice([path for path in files if kind_of[path] == kind])
    data = file.read_bytes()
    names = [
        *(f"{file.stem}{tag}{file.suffix}" for tag in ("_backup", " (1)", "0")),
        *(f"{file.name}.partial", f"{file.name}.bak", f"frame_keep{file.suffix}"),
        "frame_0000009999.safetensors",
        # These are names that the run has yet to write, and those that it has now.
        *(p.name for p in sorted((later / file.parent.relative_to(folder)).glob("*.*"))),
    ]
    free = [name for name in names if name != "curve.png" and not file.with_name(name).exists()]
    new = file.with_name(draw.choice(free))
    match how := draw.choice(["truncated", "altered", "deleted", "copied", "renamed", "stray"]):
        case "truncated":
            file.write_bytes(data[: draw.randrange(len(data))])
        case "altered":  # Half of the time, this hits a header.
            at = draw.randrange(min(len(data), draw.choice([400, len(data)])))
            changed = bytes(
                byte ^ draw.randrange(1, 256) for byte in data[at:][: draw.choice([1, 9])]
            )
            file.write_bytes(data[:at] + changed + data[at + len(changed) :])
        case "deleted":
            file.unlink()
        case "copied":
            new.write_bytes(data)
        case "renamed":
            file.rename(new)
        case "stray":
            others = sorted((another_run / file.parent.relative_to(folder)).glob(f"*{file.suffix}"))
            other = draw.choice([path for path in others if path.is_file()])
            new = file.with_name(other.name) if not file.with_name(other.name).exists() else new
            new.write_bytes(draw.choice([other.read_bytes(), draw.randbytes(99), b""]))
    users = file if how in ("truncated", "altered") else None if how == "deleted" else new
    return how, file, users


def test_a_damaged_folder_ends_as_an_undamaged_one_or_names_the_file(
    original, undamaged, another_run, tmp_path, monkeypatch, capsys
):
    expected, endings = result(undamaged), Counter()
    for case in range(DAMAGES):
        draw, folder = random.Random(case), shutil.copytree(original, tmp_path / "run")
        how, file, users = damage(folder, undamaged, another_run, draw)
        kept, label = users and users.read_bytes(), f"case {case}: {file.name} {how}, {users}"
        arguments = [[f"resume={folder}", EXTENDED[-1]], [*EXTENDED, f"run_dir={folder}"]]
        monkeypatch.setattr(sys, "argv", ["drqv2", *draw.choice(arguments)])
        capsys.readouterr()
        try:
            cli.main()
        except SystemExit as refusal:
            assert refusal.code.startswith("error: ") and file.name in refusal.code, label
            is_harmed = how not in ("copied", "stray")
            assert is_harmed and (file.name in SETTINGS_FILES or "replay" in file.parts), label
            endings["refused"] += 1
        else:
            printed = capsys.readouterr()
            is_named = file.name in printed.err
            if how in ("truncated", "altered") and file.suffix in (".safetensors", ".csv"):
                assert is_named, label
            assert is_named or "Resuming at frame 120:" in printed.out, label
            # A changed config.yaml that is still valid is an edit, which the run follows and names.
            assert result(folder) == expected or (file.name == "config.yaml" and is_named), label
            endings["as undamaged" if result(folder) == expected else "followed the edit"] += 1
        if kept and users.name != "curve.png":  # That is redrawn at each end.
            assert kept in contents(folder).values(), label
        shutil.rmtree(folder)
    print(dict(endings))


def test_the_users_copies_and_partial_files_stay_where_they_are(folder, undamaged, capsys):
    names = ["frame_120_backup", "frame_keep", "frame_0000009999", "replay/renders_keep"]
    copies = [folder / f"checkpoints/{name}.safetensors" for name in names]
    copies += [
        folder / name for name in (f"{NEWEST}.partial", "run.json.partial", "videos/frame_z.mp4")
    ]
    data = (folder / NEWEST).read_bytes()
    for copy in copies:
        copy.write_bytes(data)
    assert result(run(folder, EXTENDED)) == result(undamaged)
    assert all(copy.read_bytes() == data for copy in copies)
    assert "videos/frame_0000000240.mp4" in capsys.readouterr().out


@pytest.mark.parametrize("pattern", [NEWEST, "checkpoints/replay/renders_*"])
@pytest.mark.parametrize("keep", [1, 2])
def test_the_run_goes_on_from_an_older_checkpoint_and_keeps_the_damaged_file(
    folder, undamaged, capsys, pattern, keep
):
    file = max(folder.glob(pattern))
    damaged = flip(file)
    assert result(run(folder, [*EXTENDED, f"checkpoint.keep={keep}"])) == result(undamaged)
    printed = capsys.readouterr()
    assert f"{file} is truncated or damaged" in printed.err and "at frame 80:" in printed.out
    assert damaged in contents(folder).values()


def test_going_back_to_the_start_keeps_the_trained_best_policy_and_the_logs(tmp_path):
    run(tmp_path, [*SETTINGS, "checkpoint.every_frames=1000"])
    precious = [(tmp_path / name).read_bytes() for name in (BEST, "train.csv", "eval.csv")]
    flip(tmp_path / NEWEST)
    run(tmp_path, [*SETTINGS, "train.frames=2"], budget_may_shrink=True)
    assert load_policy(tmp_path).frame == 2
    assert all(data in contents(tmp_path).values() for data in precious)


def test_an_emptied_replay_folder_does_not_start_the_run_again(tmp_path):
    run(tmp_path, [*SETTINGS, "checkpoint.every_frames=1000"])
    for file in tmp_path.glob("checkpoints/replay/*"):
        file.unlink()
    with pytest.raises(UserError, match="can only be scored and exported"):
        run(tmp_path, EXTENDED)


def test_scoring_says_when_the_last_checkpoint_was_renamed(folder, capsys):
    (folder / NEWEST).rename(folder / "checkpoints/final.safetensors")
    assert load_policy(folder).frame == 80
    assert f"{NEWEST} is missing" in capsys.readouterr().err


def test_a_damaged_file_that_is_no_longer_needed_is_named_once_and_stays(folder, capsys):
    damaged = flip(folder / OLDER)
    run(folder, EXTENDED)
    assert capsys.readouterr().err.count(OLDER) == 1 and (folder / OLDER).read_bytes() == damaged


def test_a_damaged_segment_that_every_checkpoint_needs_stops_the_run(folder):
    file = sorted(folder.glob("checkpoints/replay/renders_*"))[-2]
    flip(file)
    before = contents(folder)
    with pytest.raises(UserError, match=f"{file.name} is truncated or damaged"):
        run(folder, EXTENDED)
    assert contents(folder) == before


def test_scoring_never_passes_over_a_damaged_checkpoint_for_an_older_one(folder):
    flip(folder / NEWEST)
    with pytest.raises(UserError, match=f"{NEWEST} is truncated or damaged"):
        load_policy(folder)


def test_a_complete_run_gets_its_logs_and_best_policy_back(folder, original):
    logged = (folder / "eval.csv").read_bytes()
    with (folder / "eval.csv").open("ab") as log:
        log.write(logged.splitlines(keepends=True)[-1])
    edited = (folder / "eval.csv").read_bytes()
    (folder / "train.csv").unlink()
    (folder / BEST).write_bytes((folder / BEST).read_bytes()[:999])
    assert result(run(folder, SETTINGS)) == result(original)
    assert (folder / "eval.kept1.csv").read_bytes() == edited


def test_a_log_that_is_saved_anew_while_the_run_trains_loses_no_row(folder, undamaged, monkeypatch):
    def save_as_an_editor_does(_, frame):
        if frame == 150:
            (folder / "new").write_text("mine")
            (folder / "new").replace(folder / "train.csv")

    monkeypatch.setattr(Progress, "advance_to", save_as_an_editor_does)
    assert rows(run(folder, EXTENDED)) == rows(undamaged)
    assert (folder / "train.kept1.csv").read_text() == "mine"


def test_after_a_kill_the_best_policy_is_the_best_in_the_log(tmp_path, monkeypatch):
    def die_after_a_new_best(_, frame):
        if frame > 40 and load_policy(tmp_path, "best").frame > 40:
            raise SystemExit

    settings = [*EXTENDED, "eval.every_frames=10", "eval.video=false"]
    run(tmp_path, [*settings, "train.frames=40"])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Progress, "advance_to", die_after_a_new_best)
        run(tmp_path, [*settings, "checkpoint.every_frames=1000"])
    run(tmp_path, [*settings, "train.frames=40"], budget_may_shrink=True)
    best = max(rows(tmp_path, "eval"), key=lambda row: float(row["episode_return"]))
    assert load_policy(tmp_path, "best").frame == int(best["frame"]) <= 40


def test_the_stored_replay_is_compressed_and_within_the_estimate(tmp_path):

    run(
        tmp_path,
        tiny("drqv2", "image_size=84", "render=exact", "train.frames=100", "eval.episodes=0"),
    )
    stored = sum(file.stat().st_size for file in tmp_path.glob("checkpoints/replay/renders_*"))
    assert stored < 52 * 3 * 84 * 84 / compression_ratio("cartpole_swingup") * 1.1
