"""The off-policy agent: when it acts at random, what it stores and when it updates."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor

from drqv2_torchrl.agents.base import Agent, AgentContext
from drqv2_torchrl.agents.off_policy_learner import OffPolicyLearner
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.config.schema import OffPolicyConfig
from drqv2_torchrl.hardware.cores import usable_cores
from drqv2_torchrl.hardware.device import cpu_threads
from drqv2_torchrl.hardware.graphs import graphed
from drqv2_torchrl.hardware.memory import GIGABYTE
from drqv2_torchrl.keys import OBSERVATION_KEYS, REWARD
from drqv2_torchrl.networks import GaussianActor, NoisyActor
from drqv2_torchrl.replay import WindowStorage, make_replay_buffer
from drqv2_torchrl.replay.placement import allocate
from drqv2_torchrl.storage.tensor_files import TensorFolder

_GATHERING_THREADS = 4
_PLACES = {"gpu": "on the GPU", "ram": "in RAM", "disk": "memory-mapped on disk"}


class OffPolicyAgent(Agent):
    """DrQ-v2, DrQ and RAD-SAC, which differ only in their settings."""

    learner: OffPolicyLearner

    def __init__(self, context: AgentContext) -> None:
        config, compute = context.config, context.compute
        assert isinstance(config.agent, OffPolicyConfig)
        self._config, self._compute, self._stopwatch = config.agent, compute, context.stopwatch
        self._seed_steps = config.steps(config.train.seed_frames)
        period = config.agent.update_every_steps
        self.first_update_step = -(-self._seed_steps // period) * period + 1
        self._updates = 0

        self.policy = Policy(config, context.shape)
        self.learner = OffPolicyLearner(self.policy, compute)
        self.replay = make_replay_buffer(
            self._make_storage(context), batch_size=config.agent.batch_size
        )

        use_graphs = compute.on_gpu and config.train.cuda_graphs
        self._explore = graphed(self._exploring_actions, use_graphs)
        self._updaters = {
            with_actor: self._make_updater(with_actor, use_graphs) for with_actor in (True, False)
        }

    def act(self, observations: Tensor, step: int) -> Tensor:
        if isinstance(self.policy.actor, NoisyActor):
            self.policy.actor.std.fill_(self._config.noise.std(step))
        if self._compute.on_gpu:
            with self._stopwatch("update"):  # what is left of it, which acting must wait for
                torch.cuda.current_stream().synchronize()
        with self._stopwatch("act"):
            if step < self._config.random_steps:
                actions = torch.empty(len(observations), self.policy.shape.action_dim)
                actions.uniform_(-1, 1)
            else:
                actions = self._explore(self._compute.upload(observations)).cpu()
        # Updating here lets a GPU work while the environments play these actions.
        for due in range(max(step, self._seed_steps), step + len(observations)):
            if due % self._config.update_every_steps == 0 and len(self.replay):
                self.update()
        return actions

    def update(self) -> None:
        with self._stopwatch("update"):
            self._updaters[self._updates % self._config.actor_every_updates == 0]()
        self._updates += 1

    def observe(self, transitions: TensorDictBase, step: int) -> None:
        if self._config.reward_scale != 1:
            scaled = transitions.get(REWARD) * self._config.reward_scale
            transitions = transitions.clone(recurse=False).set(REWARD, scaled)
        with self._stopwatch("sample"):
            self.replay.extend(transitions, update_priority=False)

    def abandon_episode(self, index: int) -> None:
        self.replay.writer.abandon_episode(index)

    def save(self, replay_folder: TensorFolder) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "updates": self._updates,
            "replay": self.replay.storage.save_new_rows(replay_folder),
            "writer": self.replay.writer.state_dict(),
        }

    def load(self, state: dict[str, Any], replay_folder: TensorFolder) -> None:
        self.learner.load_state_dict(state["learner"])
        self._updates = state["updates"]
        self.replay.storage.load_rows(replay_folder, state["replay"])
        self.replay.writer.load_state_dict(state["writer"])

    @torch.no_grad()
    def _exploring_actions(self, observations: Tensor) -> Tensor:
        assert not isinstance(self.policy.actor, GaussianActor)
        return self.policy.actor.explore(self.policy.features(observations))

    def _make_updater(self, with_actor: bool, use_graphs: bool) -> Callable[[], None]:
        learn = functools.partial(self.learner.update, with_actor=with_actor)
        if self.replay.storage.device == self._compute.device:
            return graphed(lambda: learn(self._sample()), use_graphs)
        # A graph cannot capture sampling on the host.
        graphed_learn = graphed(learn, use_graphs)
        return lambda: graphed_learn(self._sample())

    def _sample(self) -> TensorDictBase:
        with self._stopwatch("sample"):
            if self.replay.storage.device == self._compute.device:
                return self.replay.sample()
            with cpu_threads(min(usable_cores(), _GATHERING_THREADS)):
                return self.replay.sample().apply(lambda t: self._compute.upload(t.pin_memory()))

    def _make_storage(self, context: AgentContext) -> WindowStorage:
        config, shape = context.config, context.shape
        # A run never needs more rows than its steps, plus one for each episode's first render.
        steps = max(config.steps(config.train.frames), context.start_step) + config.train.num_envs
        episodes = steps // (shape.episode_steps or 1) + config.train.num_envs
        capacity = min(config.replay.capacity, steps + episodes)
        channels, *sides = shape.observation
        renders, place = allocate(
            (capacity, channels // config.stacked_frames, *sides),
            self.policy.input_dtype,
            config.replay.storage,
            self._compute.device,
            context.scratch,
            context.neighbours,
        )
        storage = WindowStorage(
            renders,
            shape.action_dim,
            config.stacked_frames,
            self._config.nstep,
            self._config.discount,
            OBSERVATION_KEYS[config.obs],
        )
        self.storage_note = (
            f"{capacity:,} steps, {storage.nbytes / GIGABYTE:.2f} GB {_PLACES[place]}"
        )
        return storage
