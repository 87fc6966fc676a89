"""What every command that plays episodes sets up first."""

from drqv2_torchrl.config.schema import Config
from drqv2_torchrl.config.tasks import is_external
from drqv2_torchrl.errors import UserError
from drqv2_torchrl.hardware import gl
from drqv2_torchrl.hardware.device_names import parse_device


def choose_renderer(config: Config) -> str | None:
    """Render on the card that trains, and describe the renderer if there is one."""
    _, card = parse_device(config.device)
    if not config.renders:
        return None
    try:
        return gl.select_renderer(card or 0)
    except UserError:
        if is_external(config.env):  # it may draw without OpenGL
            return None
        raise
