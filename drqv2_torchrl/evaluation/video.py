"""MP4 files."""

from collections.abc import Sequence
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from drqv2_torchrl.hardware.signals import blocked, stop_signals
from drqv2_torchrl.storage.files import atomic

FRAMES_PER_SECOND = 25


def write_video(path: Path, images: Sequence[np.ndarray]) -> None:
    height, width, _ = images[0].shape
    with atomic(path, keep_other=True) as partial, blocked(stop_signals()):
        writer = imageio_ffmpeg.write_frames(
            f"file:{partial}",  # without the prefix, ffmpeg reads "a:b" as a protocol
            (width, height),
            fps=FRAMES_PER_SECOND,
            macro_block_size=2,
            ffmpeg_log_level="error",
            output_params=["-preset", "veryfast", "-threads", "1", "-f", "mp4"],
        )
        writer.send(None)
        for image in images:
            writer.send(np.ascontiguousarray(image))
        writer.close()
