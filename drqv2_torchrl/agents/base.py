"""What the training loop asks of an agent, and what every agent gets without asking."""

import functools
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from tensordict import TensorDictBase
from tensordict.nn import CudaGraphModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torchrl.objectives import LossModule

from drqv2_torchrl.agents import health, state
from drqv2_torchrl.agents.joint import JointEncoder
from drqv2_torchrl.agents.kernels import full_precision, keep_outputs_in_float32
from drqv2_torchrl.agents.policy import Policy
from drqv2_torchrl.augmentations import make_pipeline
from drqv2_torchrl.config.schema import AgentSettings, Config
from drqv2_torchrl.config.user_code import cause
from drqv2_torchrl.envs.source import EnvShape
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.keys import BOTH, OBSERVATION_KEYS, PIXELS, STATE
from drqv2_torchrl.runs.layout import bytes_to_come
from drqv2_torchrl.system.device import Compute
from drqv2_torchrl.system.machine import Neighbours, Stopwatch
from drqv2_torchrl.system.tensor_files import TensorFolder

Entries = dict[str, Tensor]
"""Scalars by name. Those named `loss_...` are minimised, and the others only logged."""

_WARMUP_CALLS = 3  # cuDNN picks its kernels and Adam creates its state during these
_PROBE_SIZE = 5  # unlike the other sizes in the shapes that it is checked among


@dataclass(frozen=True)
class Workplace:
    """What an agent trains on."""

    compute: Compute
    scratch: Path | None = None
    """Where a replay that fits nowhere else may be mapped."""
    neighbours: Neighbours = field(default_factory=Neighbours)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    start_step: int = 0
    """Where a resumed run stands, which may be past a budget that has shrunk."""


def adam(weights: Iterable[Any], lr: float, **options: Any) -> torch.optim.Adam:
    """Adam in one kernel. `weights` may be parameter groups."""
    return torch.optim.Adam(weights, lr=lr, fused=True, **options)


class Agent(nn.Module, ABC):
    """A method. Creating one builds only its policy; `prepare` builds the rest, for training.

    Checkpoints hold the modules, tensors, numbers and optimisers among its attributes.
    """

    Settings: Any = AgentSettings
    policy: Policy

    on_policy = False
    """Whether each update must be made before the next action is chosen."""
    metric_names: tuple[str, ...] = ()
    """The first of its columns in train.csv. Other metrics are added as they appear."""
    unlogged: tuple[str, ...] = ()
    """Losses that are only multiples of what is logged beside them."""
    actor_needs: tuple[str, ...] = ()
    """What the method uses of its actor, which a replacement must have too."""
    storage_note = "none"
    """Where its experience is kept, for the run's first lines."""

    def __init__(self, config: Config, shape: EnvShape) -> None:
        super().__init__()
        self.config, self.shape, self.settings = config, shape, config.agent
        self.key, self.action_dim = OBSERVATION_KEYS[config.obs], shape.action_dim
        augmentation = make_pipeline(config.aug, config.obs, config.image_size)
        seen = augmentation.for_acting(shape.blank(_PROBE_SIZE))
        first = seen[PIXELS] if self.key == BOTH else seen
        self.seen_shape, self.state_feature_count = first.shape[1:], 0
        self.encoder = self.make_encoder()
        features = self.probe("encoder", self.encoder, first)
        if shape.state:
            self.encoder = JointEncoder(self.encoder, self.make_state_encoder(shape.state))
            of_state = self.probe("state encoder", self.encoder.state, seen[STATE])
            self.state_feature_count = of_state.shape[1]
            features = torch.cat([features, of_state], 1)
        self.feature_count = features.shape[1]
        self.actor: Any = self.make_actor()
        self.probe("actor", self.actor, features, width=self.action_dim)
        if lacking := [name for name in self.actor_needs if not hasattr(self.actor, name)]:
            raise UserError(f"the actor of {type(self).__name__} lacks {', '.join(lacking)}")
        # It shares the two networks, so it is no submodule.
        vars(self)["policy"] = Policy(config, shape, augmentation, self.encoder, self.actor)

    # What a method defines.

    @abstractmethod
    def make_encoder(self) -> nn.Module:
        """From `[B, *seen_shape]` to `[B, features]`. Pixels come as uint8."""

    def make_state_encoder(self, size: int) -> nn.Module:
        """With `obs=both`, from `[B, size]` to the features that follow the image's."""
        return nn.Identity()

    @abstractmethod
    def make_actor(self) -> nn.Module:
        """From `[B, feature_count]` to deterministic actions `[B, action_dim]` in [-1, 1]."""

    @abstractmethod
    def setup(self) -> None:
        """Make what only training needs, such as critics, losses and optimisers, as attributes."""

    @abstractmethod
    def act(self, observations: Any, step: int) -> Tensor:
        """Exploring actions for `[environments, ...]` observations, both on the host.

        `step` counts the steps that all environments together have taken so far.
        """

    @abstractmethod
    def launch_updates(self, step: int) -> None:
        """Start the updates that are due with this step. A GPU need not have finished them."""

    @abstractmethod
    def store(self, transitions: TensorDictBase) -> None:
        """Take in what the last actions led to, shaped `[environments]`, or `[]` for one."""

    def schedule(self, step: int) -> None:
        """Fill the tensors that follow the step. The built-in agents' `act` calls this first."""

    def add_demos(self, episodes: Sequence[TensorDictBase]) -> None:
        """Take in recorded episodes, each shaped `[time]`, before the first step."""
        raise UserError(f"replay.demos: agent={self.settings.name} has no replay to put them in")

    def abandon_episode(self, index: int) -> None:
        """That environment's episode will not go on."""

    @property
    def first_update_step(self) -> int:
        """How many steps a run needs to learn anything."""
        return 0

    def bytes_per_step(self, config: Config) -> float:
        """How fast its experience fills the disk."""
        return 0

    # What it can use.

    def descend(
        self, optimiser: Optimizer, entries: Mapping[str, Tensor], max_norm: float | None = None
    ) -> None:
        """Log the entries, and take one step on the sum of those named `loss_...`."""
        self.metrics.add(entries)
        losses = [value for name, value in entries.items() if name.startswith("loss_")]
        if not losses:
            raise UserError(f"descend needs an entry named loss_..., but got {', '.join(entries)}")
        if not torch.is_grad_enabled():
            raise UserError(
                "descend needs gradients; call the update as self.learning(update)(...)"
            )
        with full_precision(losses[0]):
            optimiser.zero_grad()
            sum(losses[1:], losses[0]).backward()
            if max_norm is not None:
                nn.utils.clip_grad_norm_(state.weights_of(optimiser), max_norm)
            optimiser.step()

    def learning(self, update: Callable[..., Any]) -> Callable[..., Any]:
        """`update` with gradients, in the run's precision."""

        def call(*arguments: Any) -> Any:
            with torch.enable_grad(), self.compute.mixed_precision():
                return update(*arguments)

        return call

    def graphed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """On a GPU, `function` is replayed from a CUDA graph after its first calls."""
        if not (self.compute.on_gpu and self.config.train.cuda_graphs):
            return function
        logging.getLogger("tensordict").setLevel(logging.WARNING)
        graph = CudaGraphModule(self._unchanging(function), warmup=_WARMUP_CALLS)
        groups = [group for each in self._optimisers.values() for group in each.param_groups]
        rates = [group["lr"] for group in groups]

        def replay(*arguments: Any) -> Any:
            if any(group["lr"] is not rate for group, rate in zip(groups, rates, strict=True)):
                raise UserError(
                    "a CUDA graph would miss an assigned learning rate. Give the optimiser a "
                    "tensor as its lr and fill that, or set train.cuda_graphs=false."
                )
            return graph(*arguments)

        return replay

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Inside, the policy is as in evaluation: no dropout, and fixed batch statistics."""
        # Setting the flags directly is twenty times as fast as `eval()`.
        training = [flags for flags in self._policy_flags if flags["training"]]
        for flags in training:
            flags["training"] = False
        try:
            yield
        finally:
            for flags in training:
                flags["training"] = True

    def log_health(self, seen: Any) -> None:
        """Log gradient norms, and the units that are dormant on this input of the encoder."""
        with self.acting():
            self.metrics.add(health.gradient_norms(self) | health.dormant_shares(self.policy, seen))

    def probe(self, name: str, network: Any, *inputs: Tensor, width: int | None = None) -> Tensor:
        """The network's output, or a message unless that is `[B, width]`."""
        given = " and ".join(str(["B", *each.shape[1:]]).replace("'", "") for each in inputs)
        what = f"the {name} of {type(self).__name__}"
        if not isinstance(network, nn.Module):
            raise UserError(f"{what} must be an nn.Module, not {state.describe(network)}")
        state.adopt_tensors(network)
        modes = {module: module.training for module in network.modules()}
        try:
            with torch.no_grad():
                output = network.eval()(*inputs)
        except Exception as error:
            raise UserError(f"{what} fails on {given}: {cause(error)}") from None
        for module, mode in modes.items():
            module.training = mode
        is_table = isinstance(output, Tensor) and output.ndim == 2 and len(output) == _PROBE_SIZE
        if not (is_table and width in (None, output.shape[1])):
            raise UserError(
                f"{what} must turn {given} into [B, {width or 'any'}], "
                f"but with B = {_PROBE_SIZE} it gives {state.describe(output)}"
            )
        return output

    def blank_features(self, width: int | None = None) -> Tensor:
        """An input for `probe`, by default as wide as the encoder's output."""
        return torch.zeros(_PROBE_SIZE, width or self.feature_count)

    # What a run does with it.

    def prepare(self, workplace: Workplace) -> None:
        """Get ready to train."""
        self.compute, self.stopwatch = workplace.compute, workplace.stopwatch
        self.metrics = state.RunningMeans(self.metric_names, self.unlogged, self.compute.device)
        self.setup()
        for name in ("encoder", "actor"):
            if getattr(self, name) is not getattr(self.policy, name):
                raise UserError(
                    f"{type(self).__name__} assigns self.{name}, so evaluation would use another "
                    f"one than training. Return it from make_{name}() instead."
                )
        state.adopt_tensors(self)
        self.metrics.expect(health.metric_names(self))
        # Beside images, bfloat16 would round the state in whichever layer it reaches.
        keep_outputs_in_float32(self, math.inf if self.key == BOTH else 2 * self.action_dim)
        state.move(self, self.compute.device)
        self.policy.to(self.compute.device)
        self._policy_flags = [vars(module) for module in self.policy.modules()]
        state.check_all_is_trained(self)
        for optimiser in self._optimisers.values():
            for group in optimiser.param_groups:
                if "capturable" in group:
                    group["capturable"] = self.compute.on_gpu
        if self.config.train.compile:
            self._compile_losses()
        self._first_variables = state.variables_of(self)

    def bytes_to_come(self, config: Config, saved_frame: int) -> int:
        """What a run of an agent like this has yet to put on disk."""
        policy_bytes = sum(weight.nbytes for weight in self.policy.parameters())
        return bytes_to_come(config, policy_bytes, self.bytes_per_step(config), saved_frame)

    def save(self, replay_folder: TensorFolder) -> dict[str, Any]:
        """The whole state. Bulk that only grows goes to the folder, indexed under `"replay"`."""
        learner = {
            "networks": state.tensors_of(self),
            "optimisers": {k: state.optimiser_state(o, self) for k, o in self._optimisers.items()},
            "metrics": self.metrics.sums,
        }
        changed = state.changed_variables(self, self._first_variables)
        return {"learner": learner, "numbers": changed, "replay": {}}

    def must_be_finite(self) -> dict[str, Tensor]:
        """By name, what would spoil a checkpoint. A buffer, such as a mask, may be infinite."""
        tensors = {
            name: buffer.clamp(-1, 1)
            for name, buffer in self.named_buffers()
            if buffer.is_floating_point()
        }
        for optimiser in self._optimisers.values():
            for weight, moments in state.optimiser_state(optimiser, self).items():
                tensors |= {
                    f"{weight}'s {key}": value
                    for key, value in moments.items()
                    if torch.is_tensor(value)
                }
        return self.metrics.sums | dict(self.named_parameters()) | tensors

    def load(self, saved: dict[str, Any], replay_folder: TensorFolder) -> None:
        learner, device = saved["learner"], self.compute.device
        state.load_tensors(state.tensors_of(self), learner["networks"], type(self).__name__)
        for name, optimiser in self._optimisers.items():
            state.load_optimiser(optimiser, self, learner["optimisers"].get(name, {}))
        self.metrics.sums = {
            k: sums.to(device, copy=True) for k, sums in learner["metrics"].items()
        }
        state.load_variables(self, saved["numbers"], device)

    @property
    def _optimisers(self) -> dict[str, Optimizer]:
        return state.optimisers_of(self)

    def _compile_losses(self) -> None:
        self.policy.augmentation.compile()
        for loss in (module for module in self.modules() if isinstance(module, LossModule)):
            for name in dir(type(loss)):
                if name.endswith("_loss") and not hasattr(LossModule, name):
                    setattr(loss, name, torch.compile(getattr(loss, name)))

    def _unchanging(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A graph replays kernels and no Python, so it would silently skip such changes."""

        def python_state() -> dict[str, Any]:
            return state.variables_of(self) | state.tensors_of(self)

        @functools.wraps(function)
        def checked(*arguments: Any) -> Any:
            before = python_state()
            result = function(*arguments)
            if changed := [k for k, value in python_state().items() if value is not before.get(k)]:
                raise UserError(
                    f"{type(self).__name__} assigns {changed[0]} inside a CUDA graph, which would "
                    "not repeat that.\nChange a tensor in place, or set train.cuda_graphs=false."
                )
            return result

        return checked
