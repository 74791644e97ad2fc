"""The base class of vec wrappers."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.vec.base import VecEnv, VecEnvIndices, is_vec_env, layers
from rlnb.vec.gym_vector import adapted


class VecEnvWrapper(VecEnv):
    """A vec env around another. A subclass defines `reset` and `step_wait`; all else is passed inwards."""

    def __init_subclass__(cls) -> None:
        # A subclass reads the spaces of the `venv` that it is given, and a Gymnasium vector env's are a whole batch's.
        if (initialise := vars(cls).get("__init__")) is not None:

            @functools.wraps(initialise)
            def with_adapter(self: Any, /, *args: Any, **kwargs: Any) -> None:
                initialise(self, *map(adapted, args), **{name: adapted(value) for name, value in kwargs.items()})

            cls.__init__ = with_adapter  # type: ignore[method-assign, assignment]
        super().__init_subclass__()

    def __init__(
        self, venv: VecEnv, observation_space: spaces.Space | None = None, action_space: spaces.Space | None = None
    ) -> None:
        venv = adapted(venv)
        if not is_vec_env(venv):
            raise UsageError(
                f"{type(self).__name__} wraps a vec env, but got {venv!r}. "
                "Make one with make_vec_env(env_id) or DummyVecEnv([lambda: env])."
            )
        # VecEnv.__init__ is passed over: seeds, options and reset_infos have one home, in the innermost env.
        self.venv = venv
        self.num_envs = venv.num_envs
        self.observation_space = venv.observation_space if observation_space is None else observation_space
        self.action_space = venv.action_space if action_space is None else action_space

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(actions)

    def close(self) -> None:
        self.venv.close()

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self.venv.seed(seed)

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        self.venv.set_options(options)

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.venv.get_images()

    def render(self, mode: str | None = None) -> np.ndarray | None:
        return self.venv.render(mode)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.venv.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.venv.set_attr(attr_name, value, indices)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return self.venv.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self.venv.env_is_wrapped(wrapper_class, indices)

    @property
    def unwrapped(self) -> VecEnv:
        return layers(self)[-1]

    def __getattr__(self, name: str) -> Any:
        inner = [] if name.startswith("__") else layers(self)[1:]
        owners = [layer for layer in inner if name in vars(layer) or hasattr(type(layer), name)]
        if not owners:
            raise AttributeError(f"Neither {type(self).__name__} nor any vec env inside it has an attribute {name!r}.")
        # Each of SB3's wrappers has these, but the innermost env's are the ones in use.
        if len(owners) > 1 and name not in ("metadata", "render_mode", "reset_infos"):
            names = " and ".join(type(owner).__name__ for owner in owners)
            raise AttributeError(f"{name!r} is ambiguous: {names} both have it. Reach the one you mean through .venv.")
        return getattr(owners[-1], name)
