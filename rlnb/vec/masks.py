"""Reading the masks that go with a vec env's latest observations, from `action_masks()` or `info["action_mask"]`."""

from functools import partial
from typing import Any

import numpy as np

from rlnb.errors import UsageError
from rlnb.masks import MaskLayout
from rlnb.overrides import is_overridden
from rlnb.vec.base import VecEnv, is_vec_env, layers
from rlnb.vec.cautions import envs_have
from rlnb.vec.group import GroupedVecEnv
from rlnb.vec.gym_vector import adapted


def latest_infos(env: VecEnv) -> list[dict[str, Any]]:
    """The info that came with each env's latest observation, which after an episode's end is that of the reset."""
    every, blank = layers(env), list[dict[str, Any]]([{}] * env.num_envs)
    steps = [layer._latest_step for layer in every if "_latest_step" in vars(layer)]
    if not steps:  # It has not been reset, or it is another library's and keeps no infos.
        return blank
    first = getattr(every[-1], "reset_infos", None) or blank
    if (step := steps[0]) is None:
        return first
    return [reset_info if done else info for reset_info, done, info in zip(first, *step, strict=True)]


class MaskReader:
    """Reads and checks one vec env's masks. `action_masks()` takes precedence where the envs have both."""

    def __init__(self, env: VecEnv) -> None:
        self.env, self._layout, self._core = env, MaskLayout(env.action_space), layers(env)[-1]
        self._has_method, self._skips = _has_method(env), getattr(self._core, "_resets_on_next_step", False)
        # A wrapper of the user's may change the masks on their way out.
        is_direct = isinstance(self._core, GroupedVecEnv) and not _own_env_methods(env)
        self._call = self._core._action_masks if is_direct else partial(env.env_method, "action_masks")

    def is_offered(self) -> bool:
        """Masks in `info` show only once the env has been reset."""
        return self._has_method or any("action_mask" in info for info in latest_infos(self.env))

    def read(self, step: int | None = None, of: str = "") -> np.ndarray:
        """(envs, mask size) bools. Errors name the `step`, and what it is a step `of`."""
        masks = self._call() if self._has_method else self._from_infos()
        if self._skips:  # An env that is due for its reset will ignore its next action.
            masks = [
                np.ones(self._layout.size, bool) if due else m for due, m in zip(self._core._due, masks, strict=True)
            ]
        return self._layout.checked(masks, partial(self._source, step, of))

    def _from_infos(self) -> list[Any]:
        masks = [info.get("action_mask") for info in latest_infos(self.env)]
        if all(mask is None for mask in masks):
            raise UsageError(
                "The env gives no action masks here. Give it an action_masks() method, for example with ActionMasker, "
                "or put 'action_mask' in the info of reset() and of every step(). Or else pass use_masking=False."
            )
        return masks

    def _source(self, step: int | None, of: str, index: int) -> str:
        envs = getattr(self._core, "envs", None)
        name = f" ({type(envs[index].unwrapped).__name__})" if envs else ""
        when = "" if step is None else f" at step {step:,}{of and f' of {of}'}"
        source = "action_masks()" if self._has_method else "info['action_mask']"
        return f"{source} of env {index}{name}{when}"


def _own_env_methods(env: VecEnv) -> bool:
    return any(hasattr(layer, "env_method") and is_overridden(layer, "env_method") for layer in layers(env))


def _has_method(env: VecEnv) -> bool:
    if envs_have(env, "action_masks"):
        return True
    # A vec env or wrapper of the user's may answer for its envs, as SB3's interface allows.
    return any(
        hasattr(layer, "has_attr")
        and type(layer).__module__.partition(".")[0] not in ("rlnb", "stable_baselines3")
        and layer.has_attr("action_masks")
        for layer in layers(env)
    )


def get_action_masks(env: Any) -> np.ndarray:
    """The masks for `predict`: one row for each env of a vec env, or the result of a single env's `action_masks()`."""
    if is_vec_env(env := adapted(env)):
        return MaskReader(env).read()
    if not is_masking_supported(env):
        raise UsageError(
            f"{env} has no action_masks(). Wrap it in ActionMasker, or pass info['action_mask'] to predict yourself."
        )
    return env.get_wrapper_attr("action_masks")()


def is_masking_supported(env: Any) -> bool:
    """Whether the env has `action_masks()`, or is a vec env whose latest infos have an "action_mask"."""
    if is_vec_env(env := adapted(env)):
        return _has_method(env) or any("action_mask" in info for info in latest_infos(env))
    return env.has_wrapper_attr("action_masks") if hasattr(env, "has_wrapper_attr") else hasattr(env, "action_masks")
