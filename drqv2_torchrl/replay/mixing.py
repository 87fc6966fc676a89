"""A fixed share of each batch from a second storage, such as one of demonstrations."""

import torch
from tensordict import TensorDictBase
from torchrl.data import Storage
from torchrl.envs import Transform


class MixIn(Transform):
    """Replaces a sample's first `count` items by uniform draws from `storage`.

    Their `"index"` then means nothing, so write no priorities for them.
    """

    def __init__(self, storage: Storage, count: int) -> None:
        super().__init__()
        self._storage, self.count = storage, count

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        storage, count = self._storage, min(self.count, len(tensordict))
        drawn = storage.get(torch.randint(len(storage), (count,), device=storage.device))
        for key, values in drawn.items(include_nested=True, leaves_only=True):
            tensordict.get(key)[:count] = values
        return tensordict
