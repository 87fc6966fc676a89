"""The agents of stored runs whose flags mixed the parts of DrQ-v2, DrQ and RAD in other ways."""

from typing import Any

from pydantic import PositiveInt
from tensordict import TensorDictBase

from drqv2_torchrl.agents.drqv2 import ActorCritic, ActorCriticSettings, DrQv2
from drqv2_torchrl.agents.sac import (
    SAC,
    DrQv2SAC,
    TargetEncoderLoss,
    ViewsLoss,
)


class _Flags(ActorCriticSettings):
    views: PositiveInt
    actor_every_updates: PositiveInt
    target_encoder: bool
    reencode_for_actor: bool


class _Mixing(ActorCritic):
    settings: _Flags

    @property
    def views(self) -> int:
        return self.settings.views

    def make_loss(self, **options: Any) -> Any:
        parts = [ViewsLoss, *([TargetEncoderLoss] if self.settings.target_encoder else [])]
        self.Loss = type("MixedLoss", (*parts, self.Loss), {})
        return super().make_loss(**options)

    branch: Any = SAC.branch

    def update(self, batch: TensorDictBase) -> Any:
        if self.settings.reencode_for_actor or not self.branch:
            SAC.update(self, batch)  # type: ignore[arg-type]
        else:
            super().update(batch)


class MixedDDPG(_Mixing, DrQv2):
    class Settings(_Flags, DrQv2.Settings):
        pass

    settings: Settings


class MixedSAC(_Mixing, DrQv2SAC):
    class Settings(_Flags, DrQv2SAC.Settings):
        pass

    settings: Settings
