"""What tests need to know about the machine and its processes."""

import time
from contextlib import suppress

import psutil
import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def wait_until(condition, process=None, seconds=200):
    """Fails if `process` ends first."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def assert_ended(processes):
    wait_until(lambda: all(map(_is_gone, processes)), seconds=20)


def _is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
