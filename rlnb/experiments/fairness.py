"""Detecting runs whose scores do not compare with the others': trained on another env, or scored on other rewards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.envs.monitor import Monitor
from rlnb.envs.old_gym import adapt, is_env
from rlnb.errors import UsageError
from rlnb.training.env_setup import shares_envs
from rlnb.vec.base import VecEnv, layers
from rlnb.vec.transforms import vec_transforms


class GivenEnv(gym.Wrapper):
    """The env that a variant is given. `make_vec_env` takes it too, so that a variant can treat it as an id."""

    def __init__(self, env: Any, make: Callable[..., Any]) -> None:
        if not is_env(env):
            raise UsageError(f"{make!r} returned {env!r}. It must return a gymnasium.Env.")
        super().__init__(adapt(env))
        self._make, self._is_open = make, True
        self._made = [self.env]

    def __call__(self, **kwargs: Any) -> gym.Env:
        if is_env(made := self._make(**kwargs)):
            self._made.append(made := adapt(made))
        return made

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": [self.env]}

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            super().close()


def _chains(env: VecEnv) -> list[list[Any]]:
    """For each env in this process: its wrappers, outermost first, and then the env itself."""
    chains = [[single] for single in getattr(layers(env)[-1], "envs", ())]
    for chain in chains:
        while isinstance(chain[-1], gym.Wrapper):
            chain.append(chain[-1].env)
    return chains


def _place_of_given(chain: list[Any], given: Any) -> int | None:
    """Where the variant's own wrappers end and the env that it was given begins."""
    made = given._made if isinstance(given, GivenEnv) else getattr(layers(given)[-1], "envs", ())
    is_given = (isinstance(layer, GivenEnv) or any(layer is each for each in made) for layer in chain)
    return next((index for index, found in enumerate(is_given) if found), None)


def ignores_env(env: VecEnv, env_id: str | None, given: Any) -> bool:
    """Whether a variant trains on `env` in place of the id, env or vec env that it was given."""
    chains = _chains(env)
    if chains:
        env_id = getattr(chains[0][-1].spec, "id", None)
    elif env_id is None:
        return False  # An env in another process that has no id cannot be told from any other.
    if isinstance(given, str):
        return env_id is None or given.rpartition(":")[2] not in (env_id, env_id.rpartition("-v")[0])
    if not isinstance(given, GivenEnv):
        return not shares_envs(env, given)
    if not chains:
        return env_id != getattr(given.spec, "id", None)
    if _place_of_given(chains[0], given) is not None:
        return False
    if given.spec is not None and _described(given.spec) in [_described(each.spec) for each in chains[0] if each.spec]:
        return False  # It is the same env, however it was made.
    return all(chains[0][-1] is not each.unwrapped for each in given._made)


def _described(spec: Any) -> str:
    arguments = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    return repr((spec.id, arguments, spec.max_episode_steps, spec.additional_wrappers))


class _ReturnRecorder(gym.Wrapper):
    def __init__(self, env: gym.Env, returns: list[float]) -> None:
        super().__init__(env)
        self._returns, self._episode = returns, -1

    def reset(self, **kwargs: Any) -> Any:
        self._episode = len(self._returns)
        self._returns.append(0.0)
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        self._returns[self._episode] += np.asarray(result[1], float).sum()
        return result


@contextmanager
def unwrapped_returns(env: VecEnv, given: Any) -> Iterator[list[float]]:
    """Record each episode's return inside the variant's wrappers, since any `step` may change a reward."""
    returns: list[float] = []
    parents = []
    # A compiled env does not step its Python instances.
    for chain in () if hasattr(layers(env)[-1], "_source") else _chains(env):
        place = None if isinstance(given, str) else _place_of_given(chain, given)
        inner = len(chain) - 1 if place is None else place + isinstance(chain[place], GivenEnv)
        # The score comes from the outermost Monitor, which may be inside the given env.
        monitor = next((index for index, layer in enumerate(chain) if isinstance(layer, Monitor)), 0)
        if monitor < inner:
            parents.append(chain[inner - 1])
    for parent in parents:
        parent.env = _ReturnRecorder(parent.env, returns)
    try:
        yield returns
    finally:
        for parent in parents:
            parent.env = parent.env.env


def reward_note(env: VecEnv, scored: list[float], unwrapped: list[float]) -> str:
    """What to say if the returns that were scored are not the env's own."""
    if unwrapped:
        # A vec env's rewards are float32.
        same = np.isclose(np.array(scored)[:, None], unwrapped, rtol=1e-4, atol=1e-4).any(axis=1).all()
        return "" if same else "scored on rewards that its wrappers changed"
    suspects = [
        each["name"]
        for each in vec_transforms(env) or ()
        if each.get("monitored") and {"rewards", "unknown"} & set(each["changes"])
    ]
    return f"scored on rewards that {', '.join(suspects)} may have changed" if suspects else ""
