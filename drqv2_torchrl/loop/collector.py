"""TorchRL's synchronous collector, set to hand over each step as soon as it is played."""

from collections.abc import Callable

from tensordict import TensorDictBase
from torch import Tensor
from torchrl.collectors import Collector
from torchrl.envs import EnvBase

from drqv2_torchrl.keys import ACTION


class _Acting:
    """A TorchRL policy around a function of `[environments, ...]` observations."""

    def __init__(self, act: Callable[[Tensor], Tensor], observation_key: str) -> None:
        self._act = act
        # With its keys declared, the collector does not call the policy to discover them.
        self.in_keys, self.out_keys = [observation_key], [ACTION]

    def __call__(self, current: TensorDictBase) -> TensorDictBase:
        observations = current.get(self.in_keys[0])
        actions = self._act(observations) if current.ndim else self._act(observations[None])[0]
        return current.set(ACTION, actions)


def make_collector(
    env: EnvBase, act: Callable[[Tensor], Tensor], observation_key: str
) -> Collector:
    return Collector(
        env,
        _Acting(act, observation_key),
        frames_per_batch=env.batch_size.numel(),
        trust_policy=True,
        use_buffers=False,
        track_traj_ids=False,
        return_same_td=True,
        no_cuda_sync=True,
        auto_register_policy_transforms=False,
    )
