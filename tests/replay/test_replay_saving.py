"""A replay that was saved and loaded goes on as if it never had been."""

import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numbered_episodes import Played, everything, scripts, seeded
from tensordict import TensorDict

from drqv2_torchrl.errors import UserError
from drqv2_torchrl.replay import WindowStorage, make_replay_buffer
from drqv2_torchrl.replay.ring import remove_unused_segments
from drqv2_torchrl.system.tensor_files import TensorFolder


def by_dumps(source, target, folder):
    source.dumps(folder)
    target.loads(folder)


def by_state_dict(source, target, folder):
    target.load_state_dict(source.state_dict())


def by_new_rows(source, target, folder):
    folder = TensorFolder(folder)
    index = source.storage.save_new_rows(folder)
    remove_unused_segments(folder, [index])
    target.storage.load_rows(folder, index)
    target.writer.load_state_dict(source.writer.state_dict())


@pytest.mark.parametrize("copy", [by_dumps, by_state_dict, by_new_rows])
@settings(seeded, max_examples=12)
@given(script=scripts(), capacity=st.integers(6, 40), every=st.integers(3, 12))
def test_repeated_round_trips_change_nothing(copy, script, capacity, every):
    played = Played(script, nstep=3)
    undisturbed, buffer = played.make_buffer(capacity), played.make_buffer(capacity)
    with tempfile.TemporaryDirectory() as folder:
        for piece in played.transitions.split(every, dim=1):
            saved, buffer = buffer, played.make_buffer(capacity)
            copy(saved, buffer, Path(folder))
            for each in (undisturbed, buffer):
                each.extend(piece)
            assert played.check(everything(buffer)) == played.check(everything(undisturbed))


@pytest.mark.parametrize("copy", [by_dumps, by_state_dict, by_new_rows])
@pytest.mark.parametrize("capacity", [8, 100])
def test_a_wrapped_replay_loads_into_another_capacity(copy, capacity, tmp_path):
    played = Played([[None] * 60], nstep=3)
    old, new = played.make_buffer(20), played.make_buffer(capacity)
    old.extend(played.transitions[:, :33])
    copy(old, new, tmp_path)
    held = played.check(everything(old))
    assert played.check(everything(new)) == held[-(capacity - 5) :]
    new.extend(played.transitions[:, 33:])
    assert played.check(everything(new)) == list(range(held[0], 59))[-(capacity - 5) :]


def test_saving_writes_only_new_rows_and_older_saves_stay_loadable(tmp_path, monkeypatch):
    monkeypatch.setattr("drqv2_torchrl.replay.ring._SEGMENT_BYTES", 24)  # four renders
    played = Played([[None] * 60], nstep=3)
    folder = TensorFolder(tmp_path)
    buffer, saves, written = played.make_buffer(25), [], {}
    for piece in played.transitions.split(10, dim=1):
        buffer.extend(piece)
        saves.append((buffer.storage.save_new_rows(folder), played.check(everything(buffer))))
        remove_unused_segments(folder, [index for index, _ in saves[-2:]])
        for file in tmp_path.glob("renders_*"):
            assert written.setdefault(file.stem, file.stat().st_ino) == file.stat().st_ino
    spans = [range(*map(int, name.split("_")[1:])) for name in sorted(written)]
    assert [row for span in spans for row in span] == list(range(61))

    for index, held in saves[-2:]:
        buffer.storage.load_rows(folder, index)
        assert played.check(everything(buffer)) == held
    with pytest.raises(UserError, match="is missing"):
        buffer.storage.load_rows(folder, saves[0][0])


def test_dumps_leaves_other_files_alone(tmp_path):
    others = [tmp_path / name for name in ("model_2024_01.safetensors", "a_1_2.safetensors.bak")]
    others.append(tmp_path / "renders_0000000100_0000000200.safetensors")
    for file in others:
        file.touch()
    played = Played([[None] * 20], nstep=3)
    buffer = played.make_buffer(30)
    buffer.extend(played.transitions)
    buffer.storage.dumps(tmp_path)
    assert all(file.exists() for file in others)


def test_dumps_is_complete_after_the_last_one_was_moved_away(tmp_path):
    played = Played([[None] * 20], nstep=3)
    buffer, loaded = played.make_buffer(30), played.make_buffer(30)
    for number, piece in enumerate(played.transitions.split(10, dim=1)):
        buffer.extend(piece)
        buffer.dumps(tmp_path / "partial")
        shutil.move(tmp_path / "partial", tmp_path / str(number))
    loaded.loads(tmp_path / "1")
    assert played.check(everything(loaded)) == list(played.windows)


@pytest.mark.parametrize("move", [by_dumps, by_state_dict])
def test_observations_may_be_of_a_type_that_numpy_lacks(move, tmp_path):
    source, target = (
        make_replay_buffer(WindowStorage(torch.empty(9, 1, dtype=torch.bfloat16), 1, 1, 1))
        for _ in range(2)
    )
    numbers, no = torch.arange(4.0)[:, None], torch.zeros(4, 1, dtype=torch.bool)
    following = {"pixels": numbers + 1, "reward": numbers, "done": no, "terminated": no}
    source.extend(TensorDict({"pixels": numbers, "action": numbers, "next": following}, 4))
    move(source, target, tmp_path)
    assert target.storage[:]["next", "pixels"].flatten().tolist() == [1, 2, 3, 4]
