"""The cameras and OpenGL contexts of environments that use Gymnasium's MuJoCo renderer."""

import functools
import sys
from typing import Any

_RENDERING_MODULE = "gymnasium.envs.mujoco.mujoco_rendering"


def camera_names(env: Any) -> list[str]:
    """In the order of their numbers. Other environments have none."""
    if not hasattr(env, "mujoco_renderer"):
        return []
    model = env.mujoco_renderer.model
    return [model.camera(number).name for number in range(model.ncam)]


def mend_rendering(env: Any, follow: bool) -> None:
    """For any environment; those without Gymnasium's MuJoCo renderer inside stay as they are."""
    if _RENDERING_MODULE in sys.modules:
        _keep_viewers_in_their_own_contexts()
        if follow:
            _follow_the_robot(getattr(env, "unwrapped", None))


def _follow_the_robot(env: Any) -> None:
    """Unless a camera is named, Gymnasium 1.4 uses a free one, which the robot runs away from."""
    if "track" not in (names := camera_names(env)):
        return
    asked_for = [getattr(env, name, None) for name in ("camera_id", "camera_name")]
    asked_for.append(env.spec and env.spec.kwargs.get("default_camera_config"))
    if all(choice is None for choice in asked_for):
        env.mujoco_renderer.camera_id = names.index("track")


@functools.cache
def _keep_viewers_in_their_own_contexts() -> None:
    """A viewer draws and frees in whichever OpenGL context is current, which may be another's.

    The class itself is changed, since wrappers and factories also render where we cannot step in.
    """
    viewer_class = sys.modules[_RENDERING_MODULE].OffScreenViewer
    render, free = viewer_class.render, viewer_class.free

    def render_in_own_context(viewer: Any, *arguments: Any, **options: Any) -> Any:
        viewer.make_context_current()
        return render(viewer, *arguments, **options)

    def free_in_own_context(viewer: Any) -> None:
        if objects := vars(viewer).pop("con", None):
            with viewer.opengl_context.as_current():
                objects.free()
            free(viewer)

    viewer_class.render = render_in_own_context
    # Its own close also shuts GLFW down, with every other viewer's context.
    viewer_class.free = viewer_class.close = free_in_own_context
