"""Learning from a replay: when to act at random, what to store, and when to update."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from tensordict import NestedKey, TensorDictBase
from torch import Tensor
from torchrl.data import TensorDictReplayBuffer
from torchrl.envs import Compose, Transform

from drqv2_torchrl.agents.base import Agent, Workplace
from drqv2_torchrl.augmentations import Views
from drqv2_torchrl.config.schema import AgentSettings, Config, Fraction
from drqv2_torchrl.config.tasks import compression_ratio
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import REWARD
from drqv2_torchrl.replay import (
    PriorityWindowSampler,
    UniformWindowSampler,
    WindowStorage,
    make_replay_buffer,
    make_sequence_buffer,
)
from drqv2_torchrl.replay.memory import Upload, allocate
from drqv2_torchrl.system.device import cpu_threads
from drqv2_torchrl.system.machine import GIGABYTE, usable_cores
from drqv2_torchrl.system.tensor_files import TensorFolder

_GATHERING_THREADS = 4
_MOST_GRAPHS = 16
_PLACES = {"gpu": "on the GPU", "ram": "in RAM", "disk": "memory-mapped on disk"}


class OffPolicyAgent(Agent):
    """A method that defines `update` gets the replay, the schedule and CUDA graphs from here."""

    class Settings(AgentSettings):
        batch_size: PositiveInt
        discount: Fraction
        reward_scale: PositiveFloat
        nstep: PositiveInt
        random_steps: NonNegativeInt
        update_every_steps: PositiveInt

        def check(self, config: Config) -> None:
            _check_capacity(config, self.nstep, f"agent.nstep={self.nstep}")

    settings: Settings
    updates = 0
    """How often `learn` has been called."""
    prioritised = False
    """Whether batches are drawn by priority. `update` then returns its batch's new priorities."""

    @property
    def views(self) -> int | None:
        """With a number, batches are `[B, views]`, and each view is augmented on its own."""
        return None

    @property
    def horizon(self) -> int:
        """How many steps the replay's `sequences` have."""
        return self.settings.nstep

    @property
    def branch(self) -> Hashable:
        """What an update's Python may branch on. Each value gets a graph of its own."""
        return None

    def make_sampler(self, storage: WindowStorage) -> UniformWindowSampler:
        return PriorityWindowSampler(storage) if self.prioritised else UniformWindowSampler()

    def replay_fields(self) -> dict[NestedKey, Tensor]:
        """Further entries of the stored transitions to keep, each with one step's example."""
        return {}

    @abstractmethod
    def update(self, batch: TensorDictBase) -> Any:
        """Learn from one augmented batch. On a GPU this is captured once, and then replayed."""

    def learn(self) -> None:
        """Called when an update is due. Unlike `update`, it is ordinary Python and may branch."""
        self.launch(self.update)

    def explore(self, observations: Tensor) -> Tensor:
        return self.actor.explore(self.policy.features(observations))

    def launch(self, update: Callable[[TensorDictBase], Any], buffer: Any = None) -> None:
        """Call `update` on a batch from `replay` or `sequences`."""
        buffer = self.replay if buffer is None else buffer
        if (key := (update, id(buffer), self.branch)) not in self._launchers:
            if len(self._launchers) == _MOST_GRAPHS:
                raise UserError(
                    f"{type(self).__name__} launches over {_MOST_GRAPHS} different updates, and "
                    "each needs a graph. Launch methods, not new lambdas, with few branches."
                )
            self._launchers[key] = self._make_launcher(update, buffer)
        self._launchers[key]()

    def act(self, observations: Tensor, step: int) -> Tensor:
        self.schedule(step)
        if step < self.settings.random_steps:
            return torch.empty(len(observations), self.action_dim).uniform_(-1, 1)
        with self.acting():
            return self._explore(self.compute.upload(observations)).cpu()

    def launch_updates(self, step: int) -> None:
        for due in range(max(step, self._seed_steps), step + self.config.train.num_envs):
            if due % self.settings.update_every_steps == 0 and len(self.replay):
                if not self.updates:
                    self._fit_encoders()
                self.learn()
                self.updates += 1

    def store(self, transitions: TensorDictBase) -> None:
        if self.settings.reward_scale != 1:
            scaled = transitions.get(REWARD) * self.settings.reward_scale
            transitions = transitions.clone(recurse=False).set(REWARD, scaled)
        # `replay.add` would first copy them for its transforms, which here act on samples only.
        self.replay.writer.add(transitions)
        self.replay.sampler.add(None)

    def abandon_episode(self, index: int) -> None:
        self.replay.writer.abandon_episode(index)

    @property
    def first_update_step(self) -> int:
        period = self.settings.update_every_steps
        return -(-self._seed_steps // period) * period + 1

    def bytes_per_step(self, config: Config) -> float:
        render = math.prod(self.shape.observation) // config.stacked_frames
        ratio = compression_ratio(config.env) if config.obs == "pixels" else 1
        return render * self.shape.dtype.itemsize / ratio + 4 * (self.action_dim + 1)

    def prepare(self, workplace: Workplace) -> None:
        config, settings, horizon = self.config, self.settings, self.horizon
        window = f"agent.nstep={horizon}" if horizon == settings.nstep else f"horizon {horizon}"
        if (steps := self.shape.episode_steps) and horizon > steps:
            raise UserError(f"{window} is longer than an episode of {steps} steps")
        _check_capacity(config, horizon, window)
        self._seed_steps = config.steps(config.train.seed_frames)
        super().prepare(workplace)
        self._explore = self.graphed(torch.no_grad()(self.explore))
        self._launchers: dict[Any, Callable[[], None]] = {}

        storage = self._make_storage(workplace)
        sampler = self.make_sampler(storage)
        if isinstance(sampler, PriorityWindowSampler) != self.prioritised:
            raise UserError(
                f"{type(self).__name__} has prioritised = {self.prioritised}, "
                f"which does not fit its {type(sampler).__name__}"
            )
        self.replay = make_replay_buffer(
            storage,
            sampler,
            transform=self._make_transform(storage, self.views),
            batch_size=settings.batch_size,
        )
        self.sequences = make_sequence_buffer(
            self.replay, transform=self._make_transform(storage, None)
        )

    def save(self, replay_folder: TensorFolder) -> dict[str, Any]:
        return super().save(replay_folder) | {
            "replay": self.replay.storage.save_new_rows(replay_folder),
            "writer": self.replay.writer.state_dict(),
            "sampler": self.replay.sampler.state_dict(),
        }

    def must_be_finite(self) -> dict[str, Tensor]:
        priorities = {"a priority": self.replay.sampler.largest} if self.prioritised else {}
        return super().must_be_finite() | priorities

    def load(self, saved: dict[str, Any], replay_folder: TensorFolder) -> None:
        super().load(saved, replay_folder)
        self.replay.storage.load_rows(replay_folder, saved["replay"])
        self.replay.writer.load_state_dict(saved["writer"])
        self.replay.sampler.load_state_dict(saved["sampler"])

    def _fit_encoders(self) -> None:
        """Those that standardise their input, targets included, all to the same few batches."""
        if encoders := [each for each in self.modules() if getattr(each, "needs_fitting", False)]:
            observations = torch.cat([self.replay.sample()[self.key] for _ in range(4)])
            for encoder in encoders:
                encoder.fit(observations)  # type: ignore[operator]

    def _make_launcher(
        self, update: Callable[[TensorDictBase], Any], buffer: TensorDictReplayBuffer
    ) -> Callable[[], None]:
        is_on_device = buffer.storage.device == self.compute.device
        threads = (
            torch.get_num_threads() if is_on_device else min(usable_cores(), _GATHERING_THREADS)
        )
        owes_priorities = self.prioritised and update == self.update
        update = self.learning(update)
        # A graph cannot capture sampling on the host, so it then holds the update alone.
        update = update if is_on_device else self.graphed(update)

        def sample_and_update() -> None:
            with self.stopwatch("sample"), cpu_threads(threads):
                batch = buffer.sample()
            if buffer is self.sequences and not is_on_device:
                self.compute.wait()  # In a burst, pinned batches would otherwise pile up.
            index = batch.pop("index").reshape(len(batch), -1)[:, 0]
            if (priorities := update(batch)) is not None:
                if not (self.prioritised and isinstance(priorities, Tensor)):
                    raise UserError(
                        f"an update of {type(self).__name__} may return only priorities, with "
                        "prioritised = True. Metrics go to descend() or metrics.add()."
                    )
                buffer.sampler.update_priority(index, priorities)
            elif owes_priorities:
                raise UserError(
                    f"{type(self).__name__} is prioritised, so update must return priorities"
                )

        return self.graphed(sample_and_update) if is_on_device else sample_and_update

    def _make_transform(self, storage: WindowStorage, views: int | None) -> Transform:
        upload = [] if storage.device == self.compute.device else [Upload(self.compute)]
        return Compose(*upload, Views(self.policy.augmentation, views))

    def _make_storage(self, workplace: Workplace) -> WindowStorage:
        config, shape = self.config, self.shape
        # A run never needs more rows than its steps, plus one for each episode's first render.
        steps = max(config.steps(config.train.frames), workplace.start_step) + config.train.num_envs
        episodes = steps // (shape.episode_steps or 1) + config.train.num_envs
        capacity = min(config.replay.capacity, steps + episodes)
        channels, *sides = shape.observation
        renders, place = allocate(
            (capacity, channels // config.stacked_frames, *sides),
            shape.dtype,
            config.replay.storage,
            self.compute.device,
            workplace.scratch,
            workplace.neighbours,
        )
        storage = WindowStorage(
            renders,
            self.action_dim,
            config.stacked_frames,
            self.settings.nstep,
            self.settings.discount,
            self.key,
            horizon=self.horizon,
            fields=self.replay_fields(),
        )
        size = storage.nbytes / GIGABYTE
        self.storage_note = f"{capacity:,} steps, {size:.2f} GB {_PLACES[place]}"
        return storage


def _check_capacity(config: Config, steps: int, window: str) -> None:
    needed = (config.stacked_frames + steps) * config.train.num_envs
    if config.replay.capacity < needed:
        raise UserError(
            f"replay.capacity={config.replay.capacity} is too small for one window of "
            f"{window} steps; it needs at least {needed}"
        )
