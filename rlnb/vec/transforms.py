"""The wrappers that changed a model's actions and observations in training, and envs that lack them."""

from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlnb.envs.transforms import Transform, changes_of, transforms_of
from rlnb.errors import notice
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnv, VecEnvStepReturn, layers
from rlnb.vec.group import GroupedVecEnv
from rlnb.vec.wrappers.base import VecEnvWrapper


def vec_transforms(env: VecEnv) -> list[Transform] | None:
    """Those around the first env, from the inside out. None where another library's vec env hides them."""
    core = layers(env)[-1]
    with suppress(Exception):  # A user's or another library's vec env may support none of this.
        if isinstance(core, GroupedVecEnv):
            return core._ask("apply", [0], transforms_of)[0]
        holder = core.vector_env.unwrapped if hasattr(core, "vector_env") else core
        if hasattr(holder, "envs"):
            return transforms_of(holder.envs[0])
        # Gymnasium prints an env as <Outer<Inner<Env instance>>>, or as <Outer<Inner<Env<id>>>>.
        text = core.env_method("__str__", indices=[0])[0]
        return _by_name(text.split("<")[1 : -1 if " instance>" in text else -2][::-1])
    return None


def _by_name(names: list[str]) -> list[Transform]:
    """Only Gymnasium's own wrappers can be recognised by name."""

    def changes(name: str) -> list[str]:
        if name not in gym.wrappers.__all__:
            return [] if name == "Monitor" else ["unknown"]
        if name.endswith(("Observation", "Preprocessing")):  # Some of these are not ObservationWrappers.
            return ["observations"]
        return changes_of(getattr(gym.wrappers, name))

    return [{"name": name, "changes": changes(name)} for name in names if changes(name)]


def recorded_transforms(recipe: dict[str, Any] | None) -> list[Transform]:
    """From a recipe. An older checkpoint's has only the names of the wrappers."""
    if recipe is None:
        return []
    found = recipe.get("transforms")
    return _by_name([name for name, _ in recipe["wrappers"]]) if found is None else found


def split_rescaling(transforms: list[Transform], space: spaces.Space) -> tuple[spaces.Box | None, list[Transform]]:
    """The space that the outermost `RescaleAction`s map `space` to, if there are any, and the other transforms."""
    target, rest = None, list(transforms)
    for each in reversed(transforms):
        if "inner" in each and _has_bounds(space if target is None else target, each["outer"]):
            low, high = np.array(each["inner"], space.dtype)
            target = spaces.Box(low, high, dtype=low.dtype)
            rest = [other for other in rest if other is not each]
        elif {"actions", "unknown"} & set(each["changes"]):
            break
    return target, rest


def _has_bounds(space: spaces.Space, bounds: Any) -> bool:
    if not isinstance(space, spaces.Box) or np.shape(bounds) != (2, *space.shape):
        return False
    return np.allclose([space.low, space.high], bounds, rtol=1e-6, atol=0)


def rescale(actions: np.ndarray, source: spaces.Box, target: spaces.Box) -> np.ndarray:
    low, high = source.low.astype(float), source.high.astype(float)
    share = (actions - low) / (high - low)
    return np.clip((1 - share) * target.low + share * target.high, target.low, target.high).astype(target.dtype)


class VecRescaleAction(VecEnvWrapper):
    """Offers `action_space` in place of the env's own Box."""

    def reset(self) -> Obs:
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        source: Any = self.action_space
        target: Any = self.venv.action_space
        self.venv.step_async(rescale(np.asarray(actions), source, target))

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()


def _lacks_rescaling(env: VecEnv, trained: list[Transform], action_space: spaces.Space) -> bool:
    """Whether `env` has the bounds that the model's actions were rescaled to in training."""
    target = split_rescaling([each for each in trained if "actions" in each["changes"]], action_space)[0]
    return target is not None and target != action_space and _has_bounds(env.action_space, [target.low, target.high])


def missing_transforms(env: VecEnv, recipe: dict[str, Any] | None, action_space: spaces.Space) -> list[str]:
    """The names of the training env's action and observation wrappers that `env` lacks, and cannot be given."""
    trained = recorded_transforms(recipe)
    if env.action_space == action_space or _lacks_rescaling(env, trained, action_space):
        trained = [each for each in trained if each["name"] != "RescaleAction"]
    names = [each["name"] for each in trained if {"actions", "observations"} & set(each["changes"])]
    if not names or (present := vec_transforms(env)) is None:
        return []
    return [name for name in dict.fromkeys(names) if name not in {each["name"] for each in present}]


def as_in_training(env: VecEnv, recipe: dict[str, Any] | None, action_space: spaces.Space) -> VecEnv:
    """`env`, with the model's actions rescaled as in training. A notice names the wrappers that it still lacks."""
    if missing := missing_transforms(env, recipe, action_space):
        notice(
            f"The model was trained under {', '.join(missing)}, which this env lacks, so its observations or actions "
            "mean something else here. Wrap this env in the same way."
        )
    lacks_rescaling = _lacks_rescaling(env, recorded_transforms(recipe), action_space)
    return VecRescaleAction(env, action_space=action_space) if lacks_rescaling else env
