"""Learning settings that have no effect, given the others."""

from collections.abc import Mapping
from typing import Any

from drqv2_torchrl.config.tasks import is_external

_ONLY_FOR_PIXELS = (
    "image_size",
    "frame_stack",
    "render",
    "camera",
    "agent.conv_strides",
    "agent.center_pixels",
    "agent.feature_dim",
    "agent.trunk_tanh",
    "agent.trunk_tau",
    "agent.target_encoder",
    "agent.reencode_for_actor",
)


def unused_settings(settings: Mapping[str, Any], env: str) -> dict[str, str]:
    """Of these dotted keys, those that change nothing, each with the setting that makes it so."""
    unused_with = {
        "obs=state": _ONLY_FOR_PIXELS,
        "agent.base=sac": ("agent.noise.",),
        "agent.base=ddpg": ("agent.temperature.",),
        "agent.name=rad_ppo": ("replay.capacity",),
    }
    causes = {f"{key}={value}" for key, value in settings.items()} & unused_with.keys()
    unused = {key: c for c in causes for key in settings if key.startswith(unused_with[c])}
    return unused | {"render" if is_external(env) else "camera": f"env={env}"}
