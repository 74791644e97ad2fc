"""Rendering an env without opening a window, whatever `render_mode` it was created with."""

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

from rlnb.envs.step_results import take_last_observation
from rlnb.errors import UsageError
from rlnb.notebook.stepping.env_copies import is_stock, package_of, wrapper_chain

Frame = np.ndarray | str | None
_MODES = ("rgb_array", "ansi")
_driver_lock = threading.RLock()


class OffscreenRenderer(gym.Wrapper):
    """Overrides the env's render mode during each call, and restores it afterwards.

    OpenGL ties a context to a thread, so all calls must come from the same thread. With `hide_episode_end`, termination
    and truncation are stored in `ending` instead of being returned, so that a vec env does not auto-reset before the
    last frame is rendered.
    """

    def __init__(self, env: gym.Env, hide_episode_end: bool) -> None:
        super().__init__(env)
        if any(isinstance(part, gym.wrappers.HumanRendering) for part in wrapper_chain(env)):
            raise UsageError("This env's HumanRendering wrapper would open a window. Make it with 'rgb_array' instead.")
        base_env, offered = env.unwrapped, env.metadata.get("render_modes") or ()
        self.mode = (
            base_env.render_mode if base_env.render_mode in _MODES else next((m for m in _MODES if m in offered), None)
        )
        self.ending = ""
        self._hide_episode_end, self._started = hide_episode_end, False
        self._overrides: dict[str, Any] = {} if self.mode == base_env.render_mode else {"render_mode": self.mode}
        # Use a separate MuJoCo renderer, because the env's own may have its OpenGL context in another thread.
        self._mujoco: Any = copy(getattr(base_env, "mujoco_renderer", None))
        if self._mujoco is not None:
            self._mujoco.viewer, self._mujoco._viewers = None, {}
            self._overrides["mujoco_renderer"] = self._mujoco

    @contextmanager
    def _windowless(self) -> Iterator[None]:
        base_env = self.unwrapped
        with ExitStack() as cleanup:
            if not self._started and self.mode == "rgb_array":
                cleanup.enter_context(_offscreen_drivers(base_env))
            for name, value in self._overrides.items():
                cleanup.callback(setattr, base_env, name, getattr(base_env, name))
                setattr(base_env, name, value)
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
        if not self._hide_episode_end:
            return obs, reward, terminated, truncated, info
        self.ending = "terminated" if terminated else "truncated" if truncated else ""
        obs = take_last_observation(self.observation_space, obs, True, "step()") if terminated else obs
        return obs, reward, False, False, info

    def frame(self) -> Frame:
        if self.mode is None:
            return None
        with self._windowless():
            rendered: Any = self.env.render()
        self._started = True
        if isinstance(rendered, list):
            rendered = rendered[-1] if rendered else None
        rendered = rendered.getvalue() if hasattr(rendered, "getvalue") else rendered
        return rendered if rendered is None or isinstance(rendered, str) else np.array(rendered)

    def release(self, close: bool) -> None:
        if self._mujoco is not None and (viewer := self._mujoco.viewer) is not None:
            viewer.make_context_current()
            viewer.con.free()
            viewer.free()
            self._mujoco.viewer, self._mujoco._viewers = None, {}
        # Skip close() for Gymnasium's own envs: it frees nothing more, and it shuts pygame down for every other env.
        if close and not is_stock(self.env):
            self.env.close()


@contextmanager
def _offscreen_drivers(base_env: gym.Env) -> Iterator[None]:
    """Select headless drivers during an env's first render, which is when SDL and MuJoCo choose theirs."""
    wanted = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    if hasattr(base_env, "mujoco_renderer") and (backend := _mujoco_backend()):
        wanted["MUJOCO_GL"] = backend
    with _driver_lock:
        added = {name: value for name, value in wanted.items() if name not in os.environ}
        had_display = "pygame.display" in sys.modules and sys.modules["pygame.display"].get_init()
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]
            # Quit the display, or the user's own windows would get the dummy driver too. Gymnasium renders without it.
            if not had_display and "pygame.display" in sys.modules and package_of(base_env) == "gymnasium":
                sys.modules["pygame.display"].quit()


@cache
def _mujoco_backend() -> str | None:
    """The value for `MUJOCO_GL`, or None where Gymnasium's default, a hidden GLFW window, works in any thread."""
    if sys.platform == "darwin":
        from gymnasium.envs.mujoco import mujoco_rendering
        from mujoco.cgl import GLContext

        # macOS kills a process that creates a window outside its main thread.
        mujoco_rendering._ALL_RENDERERS.setdefault("cgl", GLContext)
        return "cgl"
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "osmesa" if find_library("OSMesa") and not find_library("EGL") else "egl"
    return None
