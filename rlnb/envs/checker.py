"""`check_env`, which tests an env against Gymnasium's API and against what training needs."""

import time
from collections.abc import Iterator
from copy import deepcopy
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from rlnb import checks
from rlnb.envs import old_gym
from rlnb.envs.space_warnings import is_goal_space, space_warnings
from rlnb.envs.step_results import holds_arrays, snapshot, take_observation
from rlnb.errors import UnknownArgumentError, UsageError, notice
from rlnb.masks import MaskLayout, is_maskable
from rlnb.spaces import Obs, leaves, pick, require_trainable

# These first steps are compared between two runs. Then the env is stepped to the end of some episodes, within limits.
_STEPS = 12
_EPISODES, _MOST_STEPS, _MOST_SECONDS = 3, 20_000, 5.0
_RESET = "reset(self, *, seed=None, options=None) calls super().reset(seed=seed) and returns (observation, info)."
_STEP = "step(self, action) returns (observation, reward, terminated, truncated, info)."
_FIXES = {
    "it is not a gymnasium.Env": "Derive its class from gymnasium.Env.",
    "its spaces are not from gymnasium.spaces": "Write `from gymnasium import spaces`.",
    "reset() takes no seed": f"In Gymnasium, {_RESET}",
    "reset() returns no info": f"In Gymnasium, {_RESET}",
    "step() returns four values": f"In Gymnasium, {_STEP}",
    "render() takes a mode": "Take render_mode in __init__, keep it as self.render_mode, and define render(self).",
}


def check_env(env: gym.Env, warn: bool = True, skip_render_check: bool = True) -> None:
    """Play a few random episodes. An API violation raises, and anything that only harms training warns.

    Args:
        env: One env, with any wrappers.
        warn: Give the warnings too.
        skip_render_check: Do not call `render`.
    """
    warn, skip_render_check = checks.flag("warn", warn), checks.flag("skip_render_check", skip_render_check)
    _require_an_env(env)
    _require_gymnasium_api(old_gym.old_api_signs(env))
    for finding in space_warnings(env) if warn else ():
        notice(finding)
    for finding in _on_interface(env) if warn else ():
        notice(finding)
    if isinstance(env.action_space, spaces.Box):
        require_trainable(spaces.Discrete(1), env.action_space)

    tried = [env]
    with old_gym.probing_for_old_api(tried, keep=False):
        first = _CheckedRollout(tried[0])
        findings = [*first.reused(), *first.finish_episodes()]
        if warn and not (env.spec and env.spec.nondeterministic):
            findings += first.differences(_CheckedRollout(tried[0]))
    if not skip_render_check:
        findings += _check_render(env)
    for finding in findings if warn else ():
        notice(finding)


def _require_an_env(env: Any) -> None:
    if hasattr(env, "num_envs") and not isinstance(env, gym.Env):
        raise UsageError(f"check_env takes one env, but {env!r} is a vec env. Make one of its envs, and check that.")
    if isinstance(env, type | str) or not (hasattr(env, "reset") and hasattr(env, "step")):
        raise UsageError(f"check_env takes an env that is made, such as gymnasium.make(env_id), but got {env!r}.")
    old_gym.require_spaces(env)


def _on_interface(env: gym.Env) -> Iterator[str]:
    if not old_gym.reset_takes(env, "options"):
        yield f"reset() takes no options, so Gymnasium's wrappers and gymnasium.make fail on it. In Gymnasium, {_RESET}"
    if env.render_mode == "human" and not hasattr(env.unwrapped, "_renders_as_text"):
        yield "The env has render_mode='human', so it opens a window and runs at its frame rate. Use 'rgb_array'."


def _require_gymnasium_api(signs: list[str]) -> None:
    if signs:
        # Calling reset(seed=...) would be a TypeError, so this error is one too.
        error = UnknownArgumentError if "reset() takes no seed" in signs else UsageError
        lines = "".join(f"\n- {sign}. {_FIXES[sign]}" for sign in signs)
        raise error(f"The env has the old gym API. rlnb adapts it for training, but other tools will not.{lines}")


class _OutOfBoundsError(UsageError):
    """A Box observation whose only fault is its value. Training does not depend on the bounds."""


class _CheckedRollout:
    """A seeded reset and some steps, each checked against the API."""

    def __init__(self, env: gym.Env) -> None:
        self._env = env
        # The observation and info of each call, as given and as copies; and each reward.
        self._given: list[tuple[Obs, Any]] = []
        self._copies: list[tuple[Obs, Any]] = []
        self._rewards: list[float] = []
        self._actions = deepcopy(env.action_space)
        self._actions.seed(0)
        self._steps = self._episodes = 0
        self._drift: str | None = None
        self._mask_fault: str | None = None
        self._reset(seed=0)
        while self._steps < _STEPS:
            self._advance()

    def _advance(self) -> None:
        self._steps += 1
        if self._step(self._random_action()):
            self._episodes += 1
            self._reset()

    def _random_action(self) -> Any:
        """A legal one, where the env gives masks."""
        has_method = self._env.has_wrapper_attr("action_masks")
        if not (is_maskable(self._actions) and (has_method or "action_mask" in self._info)):
            return self._actions.sample()
        mask = self._env.get_wrapper_attr("action_masks")() if has_method else self._info["action_mask"]
        layout, source = MaskLayout(self._actions), "action_masks()" if has_method else "info['action_mask']"
        try:
            masks = layout.checked([mask], lambda _: f"{source} at step {self._steps - 1}")
        except UsageError as error:  # Only training with masks depends on them.
            self._mask_fault = self._mask_fault or str(error)
            return self._actions.sample()
        return layout.sample(masks, self._actions.np_random)[0]

    def finish_episodes(self) -> Iterator[str]:
        deadline = time.monotonic() + _MOST_SECONDS
        while self._episodes < _EPISODES and self._steps < _MOST_STEPS and time.monotonic() < deadline:
            self._advance()
        yield from filter(None, [self._drift, self._mask_fault])
        if not self._episodes and not self._env.has_wrapper_attr("_max_episode_steps"):
            yield (
                f"No episode ended in {self._steps:,} random steps, so no last step was checked. If episodes never "
                "end, no return is logged and evaluation never finishes: wrap the env in gymnasium.wrappers.TimeLimit."
            )

    def _unpack(self, result: Any, method: str, length: int, form: str) -> tuple[Any, ...]:
        _require_gymnasium_api(old_gym.old_api_signs(self._env))
        if not isinstance(result, tuple) or len(result) != length:
            raise UsageError(f"{method}() returned {result!r:.200}, not a tuple of {length}. In Gymnasium, {form}")
        obs, info = result[0], result[-1]
        is_last = any(isinstance(flag, bool | np.bool_) and flag for flag in result[2:4])
        try:
            _check_observation(self._env.observation_space, obs, f"{method}()" + " at an episode's end" * is_last)
        except _OutOfBoundsError as error:
            # Many working envs drift past their bounds in a long random episode.
            if self._steps <= _STEPS or (is_last and self._drift is None):
                raise
            self._drift = self._drift or f"After {self._steps:,} steps, {error}"
        if not isinstance(info, dict):
            raise UsageError(f"{method}() returned the info {info!r:.200}. It must be a dict; an empty one will do.")
        self._info = info
        if self._steps <= _STEPS:
            self._given.append((obs, info))
            self._copies.append((deepcopy(obs), snapshot(info)))
        return result

    def _reset(self, **seed: Any) -> None:
        self._unpack(self._env.reset(**seed), "reset", 2, _RESET)

    def _step(self, action: Any) -> bool:
        obs, reward, terminated, truncated, info = self._unpack(self._env.step(action), "step", 5, _STEP)
        if not isinstance(reward, Real) or not np.isfinite(float(reward)):
            raise UsageError(f"step() returned the reward {reward!r}. It must be one finite number, such as a float.")
        for name, flag in (("terminated", terminated), ("truncated", truncated)):
            if not isinstance(flag, bool | np.bool_):
                raise UsageError(f"step() returned {name}={flag!r}. It must be True or False: return bool({name}).")
        if is_goal_space(self._env.observation_space) and self._env.has_wrapper_attr("compute_reward"):
            _check_compute_reward(self._env.get_wrapper_attr("compute_reward"), obs, float(reward), info)
        if self._steps <= _STEPS:
            self._rewards.append(float(reward))
        return bool(terminated or truncated)

    def reused(self) -> Iterator[str]:
        for part, name in enumerate(("observation", "info")):
            pairs = zip(self._given, self._copies, strict=True)
            if not all(_same(given[part], copy[part]) for given, copy in pairs):
                yield (
                    f"An {name} changed after it was returned, so the env uses the same object again. rlnb copies it, "
                    "but wrappers and your own loops may not. Return a copy."
                )

    def differences(self, other: "_CheckedRollout") -> Iterator[str]:
        fix = "so runs cannot be repeated. Call super().reset(seed=seed), and draw only from self.np_random."
        ours, theirs = ([obs for obs, _ in trial._copies] for trial in (self, other))
        if not _same(ours[0], theirs[0]):
            yield f"reset(seed=0) gave two different observations, {fix}"
        elif not _same(ours, theirs) or self._rewards != other._rewards:
            yield f"The same seed and actions gave different observations or rewards, {fix}"


def _same(first: Any, second: Any) -> bool:
    """Equal to the bit, where a NaN is equal to itself."""
    if first is second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")
    return bool(data_equivalence(first, second))


def _check_observation(space: spaces.Space, obs: Obs, source: str) -> None:
    take_observation(space, obs, source)
    for path, leaf in leaves(space):
        where = "".join(f"[{key!r}]" for key in path)
        value, start = pick(obs, path), f"{source} returned an observation that is not in observation_space{where}"
        if fault := _fault(leaf, value, f"observation{where}"):
            raise UsageError(f"{start}: {fault}")
        if isinstance(leaf, spaces.Box) and len(outside := np.argwhere((value < leaf.low) | (value > leaf.high))):
            at = tuple(outside[0].tolist())
            raise _OutOfBoundsError(
                f"{start}: observation{where}{list(at)} is {value[at]}, outside {leaf.low[at]} to {leaf.high[at]} "
                f"({len(outside)} of {value.size} numbers are outside). Clip the observation, or widen the bounds; "
                "they may be infinite."
            )
        for depth in range(len(path)):
            part, declared = pick(obs, path[:depth]), pick(space, path[:depth])
            if isinstance(declared, spaces.Dict) and (extra := [key for key in part if key not in declared.keys()]):  # noqa: SIM118
                raise UsageError(
                    f"{source} returned an observation with the keys {extra}, which observation_space does not have. "
                    "Add them to the space, or put them in info."
                )


def _fault(leaf: Any, value: Any, name: str) -> str | None:
    if holds_arrays(leaf) and not isinstance(leaf, spaces.Discrete):
        if not isinstance(value, np.ndarray | np.generic):
            return f"{name} is of type {type(value).__name__}. Return np.array(..., dtype=np.{leaf.dtype})."
        if value.shape != leaf.shape:
            return f"{name} has the shape {value.shape}, not {leaf.shape}. Reshape it."
        if not np.isfinite(value).all():
            place = np.argwhere(~np.isfinite(value))[0].tolist()
            return f"{name}{place} is not finite. Look for a division by zero or a simulation that blew up."
    if isinstance(leaf, spaces.Box):
        if not np.can_cast(value.dtype, leaf.dtype):
            return f"{name} has the dtype {value.dtype}, not {leaf.dtype}. Return it with .astype(np.{leaf.dtype})."
        return None
    return None if leaf.contains(value) else f"{name} is {value!r:.200}, and {leaf} does not hold that. Change one."


def _check_compute_reward(compute_reward: Any, obs: Obs, reward: float, info: dict[str, Any]) -> None:
    goals = obs["achieved_goal"], obs["desired_goal"]
    computed = compute_reward(*goals, info)
    if np.size(computed) != 1 or not np.allclose(computed, reward):
        raise UsageError(
            f"step() returned the reward {reward}, but compute_reward gives {computed} for that step's goals. "
            "Hindsight replay needs the two to agree, so let step() call compute_reward."
        )
    fix = "Hindsight replay calls it with a batch of goals, so work along axis=-1 and return one reward for each."
    # A batch size equal to the goal's length would hide a sum over the wrong axis.
    count = 3 if 2 in np.shape(goals[0]) else 2
    try:
        batch = compute_reward(*(np.stack([goal] * count) for goal in goals), np.array([info] * count))
    except Exception as error:
        raise UsageError(f"compute_reward failed on {count} goals at once: {error!r}. {fix}") from error
    if np.shape(batch) != (count,) or not np.allclose(batch, reward):
        raise UsageError(f"compute_reward gave {batch!r} for {count} copies of goals that earn {reward}. {fix}")


def _check_render(env: gym.Env) -> Iterator[str]:
    if env.render_mode is None:
        yield "render() was not checked, since render_mode is None. Make the env with render_mode='rgb_array'."
        return
    if env.render_mode not in env.metadata.get("render_modes", ()):
        yield f"render_mode is {env.render_mode!r}, which metadata['render_modes'] does not list. Add it there."
    frame: Any = env.render()
    if env.render_mode == "rgb_array":
        is_array = isinstance(frame, np.ndarray)
        if not (is_array and frame.ndim == 3 and frame.shape[2] == 3 and frame.dtype == np.uint8):
            actual = f"a {frame.dtype} array of shape {frame.shape}" if is_array else f"{frame!r:.200}"
            raise UsageError(f"render() returned {actual}. For 'rgb_array', return uint8 in (height, width, 3).")
