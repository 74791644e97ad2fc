"""Keeping Gymnasium's LunarLander quick while it can still be drawn."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec


class ExhaustOnlyIfDrawn(gym.Wrapper):
    """With a render mode, the engines emit particles that only `render` removes, and steps get several times as slow.

    They are only decoration, so an episode has none until one of its frames is drawn.
    """

    _is_drawn = False

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """It is still the registered env, to checkpoints and comparisons."""
        return self.env.spec

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._is_drawn = False
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        lander = self.unwrapped
        mode = lander.render_mode
        lander.render_mode = mode if self._is_drawn or mode != "rgb_array" else None
        try:
            return self.env.step(action)
        finally:
            lander.render_mode = mode

    def render(self) -> Any:
        self._is_drawn = True
        return self.env.render()


def without_unseen_exhaust(env: gym.Env) -> gym.Env:
    is_lander = type(env.unwrapped).__module__ == "gymnasium.envs.box2d.lunar_lander"
    return ExhaustOnlyIfDrawn(env) if is_lander else env
