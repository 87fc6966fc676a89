"""Learning from a replay: when to act at random, what to store, and when to update."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from tensordict import NestedKey, TensorDictBase
from torch import Tensor
from torchrl.data import TensorDictReplayBuffer
from torchrl.envs import Compose, Transform

from drqv2_torchrl.agents import health
from drqv2_torchrl.agents.base import Agent, Workplace
from drqv2_torchrl.agents.joint import Join
from drqv2_torchrl.augmentations import Views
from drqv2_torchrl.config.schema import AgentSettings, Config, Fraction
from drqv2_torchrl.config.tasks import compression_ratio
from drqv2_torchrl.envs.source import observed
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import BOTH, PIXELS, REWARD, STATE
from drqv2_torchrl.replay import (
    MixIn,
    PriorityWindowSampler,
    Sequences,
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
_HEALTH_EVERY_UPDATES = 250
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
    _demos: WindowStorage | None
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

    def explore(self, observations: Any) -> Tensor:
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

    def act(self, observations: Any, step: int) -> Tensor:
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
                if self.updates % _HEALTH_EVERY_UPDATES == 0:
                    self.log_health(self._spread_over_the_replay())

    def add_demos(self, episodes: Sequence[TensorDictBase]) -> None:
        if fields := self.replay_fields():
            raise UserError(f"replay.demos: recordings lack the agent's {next(iter(fields))!r}")
        buffer = make_replay_buffer(self._mix_in_demos(sum(len(each) + 1 for each in episodes)))
        for episode in episodes:
            buffer.writer.extend(self._scaled(episode))

    def store(self, transitions: TensorDictBase) -> None:
        # `replay.add` would first copy them for its transforms, which here act on samples only.
        self.replay.writer.add(self._scaled(transitions))
        self.replay.sampler.add(None)

    def stored_rewards(self) -> Tensor:
        """The replay's and the demonstrations'."""
        return torch.cat([each.rewards for each in (self.replay.storage, self._demos) if each])

    def abandon_episode(self, index: int) -> None:
        self.replay.writer.abandon_episode(index)

    @property
    def first_update_step(self) -> int:
        period = self.settings.update_every_steps
        return -(-self._seed_steps // period) * period + 1

    def bytes_per_step(self, config: Config) -> float:
        render = math.prod(self.shape.observation) // config.stacked_frames
        ratio = compression_ratio(config.env) if config.sees_pixels else 1
        numbers = self.action_dim + 1 + (self.shape.state or 0)
        return render * self.shape.dtype.itemsize / ratio + 4 * numbers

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

        # A run never needs more rows than its steps, plus one for each episode's first render.
        steps = max(config.steps(config.train.frames), workplace.start_step) + config.train.num_envs
        episodes = steps // (self.shape.episode_steps or 1) + config.train.num_envs
        capacity = min(config.replay.capacity, steps + episodes)
        self._workplace, self._demos, self._demos_per_batch = workplace, None, 0
        storage, self._place = self._make_storage(capacity, config.replay.storage)
        size = storage.nbytes / GIGABYTE
        self.storage_note = f"{capacity:,} steps, {size:.2f} GB {_PLACES[self._place]}"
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
        index = self.replay.storage.save_new_rows(replay_folder)
        if self._demos:
            index |= self._demos.save_new_rows(replay_folder)
        return super().save(replay_folder) | {
            "replay": index,
            "demo_rows": self._demos.max_size if self._demos else 0,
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
        if rows := saved.get("demo_rows"):
            self._mix_in_demos(rows).load_rows(replay_folder, saved["replay"])

    def _scaled(self, transitions: TensorDictBase) -> TensorDictBase:
        if self.settings.reward_scale == 1:
            return transitions
        scaled = transitions.get(REWARD) * self.settings.reward_scale
        return transitions.clone(recurse=False).set(REWARD, scaled)

    def _mix_in_demos(self, rows: int) -> WindowStorage:
        """An empty storage beside the replay's, from which each batch takes its share."""
        size = self.replay.batch_size
        count = min(max(round(self.config.replay.demo_share * size), 1), size - 1)
        self._demos, _ = self._make_storage(rows, self._place, "demo_")
        self._demos_per_batch = count
        self.replay.insert_transform(0, MixIn(self._demos, count))
        self.sequences.insert_transform(0, MixIn(Sequences(self._demos), count))
        self.storage_note += f"; {rows:,} of demonstrations give {count} of each batch of {size}"
        return self._demos

    def _spread_over_the_replay(self) -> Any:
        """Inputs of the encoder that take no random numbers from the run."""
        storage = self.replay.storage
        stored = storage.get(torch.arange(health.SAMPLES) * len(storage) // health.SAMPLES)
        return self.policy.augmentation.for_acting(self.compute.upload(observed(stored, self.key)))

    def _fit_encoders(self) -> None:
        """Those that standardise their input, targets included, all to the same few batches."""
        if encoders := [each for each in self.modules() if getattr(each, "needs_fitting", False)]:
            observations = torch.cat([self.replay.sample()[PIXELS] for _ in range(4)])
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
                if demos := self._demos_per_batch:
                    index, priorities = index[demos:], priorities.reshape(len(index))[demos:]
                buffer.sampler.update_priority(index, priorities)
            elif owes_priorities:
                raise UserError(
                    f"{type(self).__name__} is prioritised, so update must return priorities"
                )

        return self.graphed(sample_and_update) if is_on_device else sample_and_update

    def _make_transform(self, storage: WindowStorage, views: int | None) -> Transform:
        upload = [] if storage.device == self.compute.device else [Upload(self.compute)]
        join = [Join()] if self.key == BOTH else []
        return Compose(*upload, Views(self.policy.augmentation, views), *join)

    def _make_storage(
        self, capacity: int, choice: Any, prefix: str = ""
    ) -> tuple[WindowStorage, str]:
        """Also returns where it is."""
        config, shape, workplace = self.config, self.shape, self._workplace
        channels, *sides = shape.observation
        renders, place = allocate(
            (capacity, channels // config.stacked_frames, *sides),
            shape.dtype,
            choice,
            self.compute.device,
            workplace.scratch,
            workplace.neighbours,
        )
        memory = {PIXELS if config.sees_pixels else STATE: renders}
        if shape.state:
            memory[STATE] = renders.new_zeros(capacity, shape.state, dtype=torch.float32)
        storage = WindowStorage(
            memory,
            self.action_dim,
            {PIXELS: config.frame_stack, STATE: 1},
            self.settings.nstep,
            self.settings.discount,
            horizon=self.horizon,
            fields=self.replay_fields(),
            prefix=prefix,
        )
        return storage, place


def _check_capacity(config: Config, steps: int, window: str) -> None:
    needed = (config.stacked_frames + steps) * config.train.num_envs
    if config.replay.capacity < needed:
        raise UserError(
            f"replay.capacity={config.replay.capacity} is too small for one window of "
            f"{window} steps; it needs at least {needed}"
        )
