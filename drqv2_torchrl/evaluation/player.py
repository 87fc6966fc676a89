"""Plays and films single evaluation episodes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
import torch
from torchrl.envs import TransformedEnv

from drqv2_torchrl.agents import make_agent
from drqv2_torchrl.config.schema import Config, Perturbation
from drqv2_torchrl.envs import make_transforms, open_source
from drqv2_torchrl.envs.source import EnvShape, FrameSource, observed, success_in
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import ACTION, OBSERVATION_KEYS
from drqv2_torchrl.runs.demos import Recording
from drqv2_torchrl.system.device import cpu_threads
from drqv2_torchrl.system.files import atomic
from drqv2_torchrl.system.processes import blocked, stop_signals
from drqv2_torchrl.system.seeding import generators_kept, seed_generators

_LONGEST_VIDEO = 1000  # images, which are held in memory until the episode ends

FRAMES_PER_SECOND = 25


class EpisodeOrder(NamedTuple):
    weights: dict[str, torch.Tensor]
    seed: int
    video: Path | None
    demo: Path | None = None


class Score(NamedTuple):
    episode_return: float
    diverged: bool
    success: bool | None


def success_rate(scores: Sequence[Score]) -> float | None:
    """An episode that never says has not succeeded. None if none of them says."""
    said = [score.success for score in scores if score.success is not None]
    return sum(said) / len(scores) if said else None


class Player:
    """The deterministic policy on one CPU thread in float32, as it would be exported.

    An episode's return depends on its order alone, not on where or after what it is played.
    """

    def __init__(
        self,
        config: Config,
        shape: EnvShape,
        perturb: Sequence[Perturbation],
        source: FrameSource | None = None,
    ) -> None:
        """Without a `source`, it opens one."""
        self._config, self._key = config, OBSERVATION_KEYS[config.obs]
        with _isolated():
            self._policy = make_agent(config, shape).policy.eval()
            self._source = source or open_source(config, perturb)
            self._source.require_same_inputs(shape)
            transforms = make_transforms(config, self._source, self._policy.render_size)
            self._env = TransformedEnv(self._source, transforms)

    @torch.no_grad()
    def play(self, order: EpisodeOrder, stop: Callable[[], bool] = lambda: False) -> Score | None:
        """None if `stop` cut the episode short."""
        env, total = self._env, 0.0
        images: list[np.ndarray] = []
        self._policy.restore(order.weights)
        with _isolated():
            seed_generators(order.seed)  # for environments that draw from the global ones
            env.set_seed(order.seed)
            current = env.reset()
            recording = Recording(self._config, self._source, current) if order.demo else None
            while not current["done"]:
                if stop():
                    return None
                if order.video and len(images) < _LONGEST_VIDEO:
                    images.append(self._source.draw(self._config.eval.video_size).copy())
                action = self._policy.normalised(observed(current, self._key)[None])[0]
                if not action.isfinite().all():
                    raise UserError("the policy's action in evaluation is not finite")
                current = env.step(current.set(ACTION, action))["next"]
                if recording:
                    recording.add(action, current)
                total += current.pop("reward").item()
                if not math.isfinite(total):
                    raise UserError("a reward in evaluation is not finite")
        if order.video:
            write_video(order.video, images)
        if recording and order.demo:
            recording.write(order.demo)
        return Score(total, bool(current["diverged"]), success_in(current))

    def close(self) -> None:
        self._env.close()


@contextmanager
def _isolated() -> Iterator[None]:
    device = torch.device("cuda" if torch.cuda.is_initialized() else "cpu")
    with generators_kept(device), cpu_threads(1):  # sums depend on the number of threads
        yield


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
