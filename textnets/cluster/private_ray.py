"""The one use of Ray's private parts. `pyproject.toml` pins the release that has them."""

from contextlib import ExitStack

from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]


def reread_environment(undo: ExitStack) -> None:
    """Ray reads its token, and whether to listen beyond 127.0.0.1, only once in a process."""
    AuthenticationTokenLoader.instance().reset_cache()
    undo.callback(AuthenticationTokenLoader.instance().reset_cache)
    for name in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
        undo.callback(setattr, ray_constants, name, getattr(ray_constants, name))
        setattr(ray_constants, name, False)
