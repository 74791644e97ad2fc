"""Adapting envs that use all or part of the old gym API to Gymnasium's API."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from rlnb.errors import UsageError

_LIBRARIES = ("gymnasium", "rlnb", "stable_baselines3")


def is_env(candidate: Any) -> bool:
    """Whether this is one env, of either API."""
    looks_right = all(hasattr(candidate, name) for name in ("reset", "step", "observation_space", "action_space"))
    is_single = not isinstance(candidate, type) and not hasattr(candidate, "num_envs")
    return isinstance(candidate, gym.Env) or (looks_right and is_single)


def require_spaces(env: Any) -> None:
    """Refuse an env whose spaces are those of neither API."""
    if hasattr(env, "possible_agents") and callable(getattr(env, "action_space", None)):
        raise UsageError(
            f"{env} is a PettingZoo env, with several agents, but a model trains on a Gymnasium env, with one. To let "
            "all agents share a policy, give the model supersuit.pettingzoo_env_to_vec_env_v1(parallel_env). For a "
            "two-player game, use rlnb.self_play(env). Or write a gymnasium.Env whose step() plays the other agents."
        )
    for name in ("observation_space", "action_space"):
        if (space := getattr(env, name, None)) is None:
            raise UsageError(f"The env has no {name}. Set self.{name} in __init__ to one of gymnasium.spaces.")
        try:
            convert_space(space)
        except (UsageError, AttributeError):
            raise UsageError(
                f"The env's {name} is {space!r:.200}, which is not a space that can be adapted or used. Set "
                f"self.{name} to gymnasium.spaces.{_likely_space(space)}."
            ) from None


def _likely_space(value: Any) -> str:
    if isinstance(value, dict):
        return "Dict({key: space, ...})"
    if isinstance(value, list | tuple) and value and all(isinstance(part, spaces.Space) for part in value):
        return "Tuple([space, ...])"
    count = value if isinstance(value, int) else len(value) if isinstance(value, list | range) else "n"
    return f"Discrete({count}) for so many choices, or to Box(low, high, shape) for an array of numbers"


def convert_space(space: Any) -> spaces.Space:
    """The Gymnasium space for one of `gym.spaces`. They are recognised by name, so that gym need not be importable."""
    if isinstance(space, spaces.Space):
        return space
    names = {cls.__name__ for cls in type(space).__mro__}
    if "Box" in names:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in names:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in names:
        return spaces.MultiDiscrete(space.nvec, space.dtype)
    if "MultiBinary" in names:
        return spaces.MultiBinary(space.n)
    if "Dict" in names:
        return spaces.Dict([(key, convert_space(part)) for key, part in space.spaces.items()])
    if "Tuple" in names:
        return spaces.Tuple([convert_space(part) for part in space.spaces])
    raise UsageError(
        f"{space!r} is not a space that can be adapted. Set the env's observation_space and action_space to spaces "
        "from gymnasium.spaces, such as Box or Discrete."
    )


def _takes(method: Any, name: str, or_any: bool = True) -> bool:
    try:
        parameters = inspect.signature(method).parameters
    except (TypeError, ValueError):  # Compiled methods may have no signature.
        return or_any
    return name in parameters or (or_any and any(each.kind is each.VAR_KEYWORD for each in parameters.values()))


def _chain(env: Any) -> list[Any]:
    """An env and each one inside it. An env that merely keeps another in `.env` is its own `unwrapped`."""
    found = [env]
    # Not vars(env): once Python has built an object's __dict__, every later attribute look-up on it is slower.
    while getattr(env, "unwrapped", env) is not env and hasattr(env, "env"):
        found.append(env := env.env)
    return found


def reset_takes(env: Any, name: str) -> bool:
    """Whether this argument of `reset` gets through the wrappers: one with **kwargs only forwards it."""
    for layer in _chain(env):
        if not _takes(layer.reset, name):
            return False
        if isinstance(layer, OldGymAdapter) or (_takes(layer.reset, name, or_any=False) and not _is_stock(layer)):
            break
    return True


def _is_stock(layer: Any) -> bool:
    """Whether `step` and `reset` come from a library that is known to use Gymnasium's API."""
    modules = (getattr(method, "__module__", None) or "" for method in (layer.step, layer.reset))
    return isinstance(layer, gym.Env) and all(module.partition(".")[0] in _LIBRARIES for module in modules)


def _render_modes(env: Any) -> list[str]:
    metadata = getattr(env, "metadata", None) or {}
    return list(metadata.get("render_modes") or metadata.get("render.modes") or [])


def _renders_by_mode(env: Any) -> bool:
    return hasattr(env, "render") and _takes(env.render, "mode", or_any=False)


def visible_signs(env: Any) -> list[str]:
    """The signs of the old API that can be detected without calling the env."""
    own_spaces = (getattr(env, name, None) for name in ("observation_space", "action_space"))
    signs = {
        "it is not a gymnasium.Env": not isinstance(env, gym.Env),
        "its spaces are not from gymnasium.spaces": not all(isinstance(space, spaces.Space) for space in own_spaces),
        "reset() takes no seed": not reset_takes(env, "seed"),
        "render() takes a mode": _renders_by_mode(env)
        and getattr(env, "render_mode", None) is None
        and "rgb_array" in _render_modes(env),
    }
    return [sign for sign, shown in signs.items() if shown]


class _Foreign(gym.Env):
    """A proxy for an env that is not a `gymnasium.Env`, because Gymnasium's wrappers accept nothing else."""

    def __init__(self, env: Any) -> None:
        self.foreign = env

    def __getattr__(self, name: str) -> Any:
        if name == "foreign" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._owner(name), name)

    def _owner(self, name: str) -> Any:
        chain = _chain(self.foreign)
        return next((layer for layer in chain if name in vars(layer) or hasattr(type(layer), name)), chain[0])

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if found := force or hasattr(self, name):
            setattr(self._owner(name), name, value)
        return found

    def close(self) -> None:
        if hasattr(self.foreign, "close"):
            self.foreign.close()


class OldGymAdapter(gym.Wrapper):
    """Calls an env with the arguments that it accepts, and converts old-style results. `signs` lists what was old."""

    def __init__(self, env: Any) -> None:
        require_spaces(env)
        super().__init__(env if isinstance(env, gym.Env) else _Foreign(env))
        self.signs, self._old = visible_signs(env), env
        self.observation_space, self.action_space = map(convert_space, (env.observation_space, env.action_space))
        self._reset_takes = {name: reset_takes(env, name) for name in ("seed", "options")}
        self._by_mode, modes = _renders_by_mode(env), _render_modes(env)
        self._mode = getattr(env, "render_mode", None)
        if self._mode is None and self._by_mode:
            self._mode = "rgb_array" if "rgb_array" in modes or not modes else modes[0]
        self.metadata = {**(getattr(env, "metadata", None) or {}), "render_modes": modes}

    def __getattr__(self, name: str) -> Any:
        # The old gym's wrappers forward attributes, and old code relies on that.
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        return self.env.set_wrapper_attr(name, value, force=force)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return self._mode

    def _saw(self, sign: str) -> None:
        if sign not in self.signs:
            self.signs.append(sign)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        arguments: dict[str, Any] = {}
        if self._reset_takes["options"]:
            arguments["options"] = options
        elif options is not None:
            raise UsageError(f"The options {options} cannot reach {self._old}. Give its reset() options=None.")
        if self._reset_takes["seed"]:
            arguments["seed"] = seed
        elif seed is not None:
            gym.Env.reset(self.unwrapped, seed=seed)
            if callable(getattr(self._old, "seed", None)):
                self._old.seed(seed)
        result = self._old.reset(**arguments)
        if self._has_info(result):
            return result
        self._saw("reset() returns no info")
        return result, {}

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict | None)):
            return False
        # An observation can itself be a pair that ends in a dict.
        space = self.observation_space
        last = space[1] if isinstance(space, spaces.Tuple) and len(space) == 2 else None
        return not (isinstance(last, spaces.Dict) and set(result[1] or ()) == set(last))

    def step(self, action: Any) -> Any:
        result = self._old.step(action)
        if not isinstance(result, tuple | list) or len(result) != 4:
            return result
        self._saw("step() returns four values")
        obs, reward, done, info = result
        info = info or {}
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return obs, reward, bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        return self._old.render(mode=self._mode) if self._by_mode else self._old.render()


def _user_layers(env: Any) -> list[tuple[gym.Wrapper | None, Any]]:
    """The layers of user code that may need an adapter, innermost first, each with the library wrapper around it."""
    places: list[tuple[gym.Wrapper | None, Any]] = []
    holder = None
    while not isinstance(env, OldGymAdapter):
        if not _is_stock(env) and (holder is None or _is_stock(holder)):
            places.insert(0, (holder, env))
        if not isinstance(env, gym.Wrapper):
            break
        holder, env = env, env.env
    return places


def _put(env: Any, holder: gym.Wrapper | None, inner: gym.Env) -> gym.Env:
    if holder is None:
        return inner
    holder.env = inner
    return env


def adapt(env: Any) -> gym.Env:
    """Wrap the env in an adapter if its signatures or spaces are of the old API, and otherwise return it unchanged."""
    for holder, inner in _user_layers(env):
        if visible_signs(inner):
            env = _put(env, holder, OldGymAdapter(inner))
    return env


def old_api_signs(env: Any) -> list[str]:
    """The signs of the old API that an env's adapters have seen so far, and those visible in its other layers."""
    found = [sign for layer in _chain(env) if isinstance(layer, OldGymAdapter) for sign in layer.signs]
    return list(dict.fromkeys([*found, *(sign for _, inner in _user_layers(env) for sign in visible_signs(inner))]))


@contextmanager
def probing_for_old_api(envs: list[gym.Env], keep: bool = True) -> Iterator[None]:
    """Wrap each env in an adapter for the block, and keep it if it was needed. Only a call reveals old results."""
    trials = []
    try:
        for index in range(len(envs)):
            for holder, inner in _user_layers(envs[index]):
                trials.append((index, holder, inner, adapter := OldGymAdapter(inner)))
                envs[index] = _put(envs[index], holder, adapter)
        yield
    finally:
        for index, holder, inner, adapter in trials:
            if not (keep and (adapter.signs or _is_given_unwanted_options(envs[index], adapter))):
                envs[index] = _put(envs[index], holder, inner)


def _is_given_unwanted_options(env: gym.Env, adapter: OldGymAdapter) -> bool:
    """Gymnasium's wrappers always pass `options` inwards, even to a `reset` that lacks it."""
    outer = takewhile(lambda layer: layer is not adapter, _chain(env))
    return not adapter._reset_takes["options"] and any(_takes(each.reset, "options", or_any=False) for each in outer)


def core_of(env: Any) -> Any:
    """The user's own object, under every wrapper and adapter."""
    core = getattr(env, "unwrapped", env)
    return core_of(core.foreign) if isinstance(core, _Foreign) else core
