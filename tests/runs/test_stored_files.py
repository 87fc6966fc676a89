"""Checksums and locks, without a run around them."""

import errno
import fcntl
import subprocess
import sys
import tempfile
from contextlib import suppress

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from drqv2_torchrl.system import files
from drqv2_torchrl.system.files import LockedError, UnusableFileError, locked
from drqv2_torchrl.system.tensor_files import TensorFolder


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    shape=st.lists(st.integers(0, 40), max_size=3),
    dtype=st.sampled_from([torch.uint8, torch.int64, torch.float32, torch.bfloat16]),
    compress=st.booleans(),
)
def test_tensors_come_back_as_they_were(shape, dtype, compress):
    tensor = torch.randint(9, shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    with tempfile.TemporaryDirectory() as path:
        TensorFolder(path).save("file", {"a": [tensor, '"crc32":"']}, compress)
        found, text = TensorFolder(path).load("file")["a"]
    assert found.dtype == dtype and torch.equal(found, tensor) and text == '"crc32":"'


def test_a_large_tensor_is_unpacked_whole(tmp_path):
    tensor = torch.randint(4, (20_000_000,), dtype=torch.uint8)
    TensorFolder(tmp_path).save("file", tensor, compress=True)
    assert (tmp_path / "file").stat().st_size < tensor.nbytes / 2
    assert torch.equal(TensorFolder(tmp_path).load("file"), tensor)


def test_every_flipped_bit_and_every_truncation_is_noticed(tmp_path):
    folder = TensorFolder(tmp_path, owner="run")
    folder.save("file", {"step": 7, "weights": torch.arange(4.0)})
    whole, outline = (tmp_path / "file").read_bytes(), folder.outline("file")
    for at, byte in enumerate(whole):
        flips = (whole[:at] + bytes([byte ^ 1 << bit]) + whole[at + 1 :] for bit in range(8))
        for damaged in (whole[:at], *flips):
            (tmp_path / "file").write_bytes(damaged)
            with pytest.raises(UnusableFileError):
                folder.load("file")
            with suppress(UnusableFileError):
                assert folder.outline("file") == outline


def test_the_lock_is_of_the_kind_that_holds_across_nodes(tmp_path):
    attempt = "import fcntl; fcntl.lockf(open('lock', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"

    def is_free():
        return subprocess.run([sys.executable, "-c", attempt], cwd=tmp_path).returncode == 0

    with locked(tmp_path / "lock"):
        assert not is_free()
    assert is_free()


def test_the_lock_of_a_run_that_an_earlier_release_is_training_holds(tmp_path):
    with (tmp_path / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with pytest.raises(LockedError), locked(tmp_path / "lock"):
            pass


def test_without_locks_a_live_holder_keeps_others_out_and_a_dead_one_does_not(
    tmp_path, monkeypatch
):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "lockf", unsupported)
    monkeypatch.setattr(files, "_SECONDS_BETWEEN_BEATS", 0.02)
    monkeypatch.setattr(files, "_BEATS_TO_AWAIT", 50)
    (tmp_path / "lock").write_text("left by a killed job")
    with locked(tmp_path / "lock"), pytest.raises(LockedError), locked(tmp_path / "lock"):
        pass
