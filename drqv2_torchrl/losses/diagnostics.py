"""Measurements that more than one loss reports."""

from torch import Tensor

_SATURATED = 0.99


def saturated_share(actions: Tensor) -> Tensor:
    """Near 1, the actor is stuck at its bounds, where tanh passes no gradient."""
    return (actions.detach().abs() > _SATURATED).float().mean()
