"""Getting frames from an env without opening a window, whatever mode it was made in."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from ctypes.util import find_library
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.errors import UsageError
from rlnb.notebook.stepping.env_copies import is_stock, package_of, wrapper_chain

Frame = np.ndarray | str | None
_MODES = ("rgb_array", "ansi")
_starting = threading.RLock()


class Camera(gym.Wrapper):
    """Switches the env's render mode for the length of each call, and leaves it as it was in between.

    OpenGL ties a context to a thread, so all calls must come from the same one. With `stops_at_end`, the end of an
    episode is kept in `ending` and not reported, so that a vec env does not reset before the last frame is drawn.
    """

    def __init__(self, env: gym.Env, stops_at_end: bool) -> None:
        super().__init__(env)
        if any(isinstance(part, gym.wrappers.HumanRendering) for part in wrapper_chain(env)):
            raise UsageError("This env's HumanRendering wrapper would open a window. Make it with 'rgb_array' instead.")
        core, offered = env.unwrapped, env.metadata.get("render_modes") or ()
        self.mode = core.render_mode if core.render_mode in _MODES else next((m for m in _MODES if m in offered), None)
        self.ending = ""
        self._stops_at_end, self._started = stops_at_end, False
        self._own: dict[str, Any] = {} if self.mode == core.render_mode else {"render_mode": self.mode}
        # A renderer of our own, since the env's may have its context in another thread.
        self._mujoco: Any = copy(getattr(core, "mujoco_renderer", None))
        if self._mujoco is not None:
            self._mujoco.viewer, self._mujoco._viewers = None, {}
            self._own["mujoco_renderer"] = self._mujoco

    @contextmanager
    def _windowless(self) -> Iterator[None]:
        core = self.unwrapped
        with ExitStack() as afterwards:
            if not self._started and self.mode == "rgb_array":
                afterwards.enter_context(_offscreen_drivers(core))
            for name, value in self._own.items():
                afterwards.callback(setattr, core, name, getattr(core, name))
                setattr(core, name, value)
            if self._mujoco is not None and self._mujoco.viewer is not None:
                self._mujoco.viewer.make_context_current()
            yield

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self.ending = ""
        with self._windowless():
            return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        with self._windowless():
            obs, reward, terminated, truncated, info = self.env.step(action)
        if not self._stops_at_end:
            return obs, reward, terminated, truncated, info
        self.ending = "terminated" if terminated else "truncated" if truncated else ""
        return obs, reward, False, False, info

    def frame(self) -> Frame:
        if self.mode is None:
            return None
        with self._windowless():
            drawn: Any = self.env.render()
        self._started = True
        if isinstance(drawn, list):
            drawn = drawn[-1] if drawn else None
        drawn = drawn.getvalue() if hasattr(drawn, "getvalue") else drawn
        return drawn if drawn is None or isinstance(drawn, str) else np.array(drawn)

    def release(self, close: bool) -> None:
        if self._mujoco is not None and (viewer := self._mujoco.viewer) is not None:
            viewer.make_context_current()
            viewer.con.free()
            viewer.free()
            self._mujoco.viewer, self._mujoco._viewers = None, {}
        # Gymnasium's own close() frees nothing more, and shuts pygame down under every other env.
        if close and not is_stock(self.env):
            self.env.close()


@contextmanager
def _offscreen_drivers(core: gym.Env) -> Iterator[None]:
    """For an env's first drawing, when its libraries choose their drivers."""
    wanted = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    if hasattr(core, "mujoco_renderer") and (backend := _mujoco_backend()):
        wanted["MUJOCO_GL"] = backend
    with _starting:
        added = {name: value for name, value in wanted.items() if name not in os.environ}
        had_display = "pygame.display" in sys.modules and sys.modules["pygame.display"].get_init()
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]
            # Or the user's own windows would get the dummy driver too. Gymnasium's frames need no display.
            if not had_display and "pygame.display" in sys.modules and package_of(core) == "gymnasium":
                sys.modules["pygame.display"].quit()


@cache
def _mujoco_backend() -> str | None:
    """None where Gymnasium's own choice, a hidden GLFW window, works in any thread."""
    if sys.platform == "darwin":
        from gymnasium.envs.mujoco import mujoco_rendering
        from mujoco.cgl import GLContext

        # macOS ends a process that makes a window outside its main thread.
        mujoco_rendering._ALL_RENDERERS.setdefault("cgl", GLContext)
        return "cgl"
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "osmesa" if find_library("OSMesa") and not find_library("EGL") else "egl"
    return None
