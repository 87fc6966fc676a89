"""What every command that plays episodes sets up first."""

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.tasks import is_external
from drqv2_torchrl.envs import gl
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware.device import Compute


def choose_renderer(config: Config, compute: Compute) -> str | None:
    """Render on the card that trains, and describe the renderer if there is one."""
    if not config.renders:
        return None
    try:
        return gl.select_renderer(compute.device.index or 0)
    except UserError:
        if is_external(config.env):  # it may draw without OpenGL
            return None
        raise
