"""The vec env interface: several envs stepped as one, each reset in the step that ends its episode."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlnb import checks
from rlnb.envs.make import counts_as
from rlnb.errors import UsageError, notice
from rlnb.spaces import Obs
from rlnb.vec import window

VecEnvIndices = int | Iterable[int] | None
VecEnvStepReturn = tuple[Obs, np.ndarray, np.ndarray, list[dict[str, Any]]]
WrapperT = TypeVar("WrapperT")


class VecEnv(ABC):
    """Several envs with the same spaces, stepped together.

    `step` returns `(observations, rewards, dones, infos)`. Where `dones[i]` is true, `observations[i]` already
    belongs to the next episode. The last one is in `infos[i]["terminal_observation"]`, and
    `infos[i]["TimeLimit.truncated"]` says whether the episode was truncated rather than terminated.
    """

    # Resets and steps so far, where a subclass counts them: a model sees by this that someone else has moved its env.
    _moves = 0
    _was_seeded = False
    # Which envs spent the last step on a reset, if any did. Only some Gymnasium vector envs do.
    _resetting: np.ndarray | None = None
    # The dones and infos of the latest step, where a subclass keeps them for their action masks. None after a reset.
    _latest_step: tuple[np.ndarray, list[dict[str, Any]]] | None = None
    _seeds: list[int | None]
    _options: list[dict[str, Any]]

    def __init__(self, num_envs: int, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.num_envs = num_envs
        self.observation_space = observation_space
        self.action_space = action_space
        self.reset_infos: list[dict[str, Any]] = [{} for _ in range(num_envs)]
        self._reset_seeds()
        self._reset_options()
        try:
            self.render_mode: str | None = self.get_attr("render_mode")[0]
        except (AttributeError, NotImplementedError):
            self.render_mode = None
        self.metadata: dict[str, Any] = {"render_modes": [self.render_mode] if self.render_mode else []}

    @abstractmethod
    def reset(self) -> Obs:
        """Start a new episode in every env. The infos go to `reset_infos`."""

    @abstractmethod
    def step_async(self, actions: np.ndarray) -> None:
        """Hand each env its action."""

    @abstractmethod
    def step_wait(self) -> VecEnvStepReturn:
        """Return what came of the actions given to `step_async`."""

    @abstractmethod
    def close(self) -> None:
        """Release the envs."""

    @abstractmethod
    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """An attribute of each env, looked for through its wrappers."""

    @abstractmethod
    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute in each env."""

    @abstractmethod
    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call a method of each env."""

    @abstractmethod
    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Whether each env has a Gymnasium wrapper of this class."""

    def step(self, actions: np.ndarray) -> VecEnvStepReturn:
        self.step_async(actions)
        return self.step_wait()

    def has_attr(self, attr_name: str) -> bool:
        try:
            self.get_attr(attr_name)
        except AttributeError:
            return False
        return True

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Give env `i` the seed `seed + i` at the next `reset`. None draws from NumPy's global generator."""
        first = int(np.random.randint(2**31 - 1)) if seed is None else checks.whole("seed", seed)
        self._seeds = [first + index for index in range(self.num_envs)]
        self._was_seeded = True
        return self._seeds

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """Pass these options to the next `reset`: one dict for all envs, or a list with one for each."""
        each = options if isinstance(options, list) else [options or {}] * self.num_envs
        if len(each) != self.num_envs:
            raise UsageError(f"set_options got {len(each)} dicts for {self.num_envs} envs. Give one dict, or one each.")
        self._options = [deepcopy(one) for one in each]

    def get_images(self) -> Sequence[np.ndarray | None]:
        """One RGB frame from each env."""
        return self.env_method("render")

    def render(self, mode: str | None = None) -> np.ndarray | None:
        """With `render_mode="rgb_array"`, all the envs' frames in one picture. Other modes draw as the env does."""
        if (mode, self.render_mode) == ("human", "rgb_array"):
            if reason := window.why_no_window():
                notice(f"Nothing was drawn: {reason}.")
            else:
                window.show(np.asarray(self.render()))
            return None
        if self.render_mode is None or mode not in (None, self.render_mode):
            wanted = mode or "rgb_array"
            notice(f"Nothing was drawn: the envs have render_mode={self.render_mode!r}. Make them with {wanted!r}.")
            return None
        if self.render_mode != "rgb_array":
            self.env_method("render")
            return None
        return tile_images([frame for frame in self.get_images() if frame is not None])

    @property
    def unwrapped(self) -> "VecEnv":
        return self

    def _reset_seeds(self) -> None:
        self._seeds = [None] * self.num_envs

    def _reset_options(self) -> None:
        self._options = [{} for _ in range(self.num_envs)]

    def _get_indices(self, indices: VecEnvIndices) -> Sequence[int]:
        every = range(self.num_envs)
        if indices is None:
            return every
        try:
            return [every[index] for index in (indices if isinstance(indices, Iterable) else [indices])]
        except (IndexError, TypeError):
            raise UsageError(f"indices={indices!r} is not valid: the envs are numbered 0 to {every[-1]}.") from None

    def _one_each(self, actions: Any) -> Any:
        try:
            count = -1 if isinstance(actions, dict) else len(actions)
        except TypeError:
            count = -1
        if count == self.num_envs:
            return actions
        if count < self.num_envs:
            raise UsageError(f"step needs one action for each of its {self.num_envs} envs, in a list. Got {actions!r}.")
        # SB3 drops them, and programs written for it must still run.
        notice(f"step got {len(actions)} actions for {self.num_envs} envs, and used only the first. Give one each.")
        return actions[: self.num_envs]


def is_vec_env(env: Any) -> bool:
    """Vec envs are known by their methods, so that other libraries' ones work too. Gymnasium's only look alike."""
    methods = ("num_envs", "step_async", "step_wait", "reset")
    return all(hasattr(env, name) for name in methods) and not isinstance(env, VectorEnv)


def layers(env: Any) -> list[Any]:
    """A vec env and each one inside it, outermost first."""
    found = []
    while env is not None:
        found.append(env)
        env = vars(env).get("venv")
    return found


def unwrap_vec_wrapper(env: VecEnv, vec_wrapper_class: type[WrapperT]) -> WrapperT | None:
    """The outermost vec wrapper of this class, if there is one."""
    return next((layer for layer in layers(env) if isinstance(layer, vec_wrapper_class)), None)


def is_vecenv_wrapped(env: VecEnv, vec_wrapper_class: type) -> bool:
    """Whether a vec wrapper of this class is around `env`. SB3's class of the same name counts as one of rlnb's."""
    return any(counts_as(layer, vec_wrapper_class) for layer in layers(env))


def tile_images(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Frames of one size in a grid that is as square as it can be."""
    rows = math.ceil(math.sqrt(len(frames)))
    columns = math.ceil(len(frames) / rows)
    cells = [*frames, *[np.zeros_like(frames[0])] * (rows * columns - len(frames))]
    return np.vstack([np.hstack(cells[row * columns : (row + 1) * columns]) for row in range(rows)])
