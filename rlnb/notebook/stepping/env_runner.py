"""`EnvRunner`, which steps and renders the env for the player, the dashboard, the inspector and `rlnb.record`."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.errors import UsageError
from rlnb.masks import is_maskable
from rlnb.notebook.stepping.env_copies import (
    CannotCopyError,
    copy_envs,
    is_stock,
    package_of,
    updating_statistics,
    wrap_like,
)
from rlnb.notebook.stepping.isolation import PrivateRandomState, affected_models, hold_training, is_training
from rlnb.notebook.stepping.rendering import Frame, OffscreenRenderer
from rlnb.spaces import Obs, layout
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.env_setup import prepare_env, shares_envs
from rlnb.vec.base import VecEnv, layers
from rlnb.vec.dummy import DummyVecEnv
from rlnb.vec.make import as_vec_env
from rlnb.vec.masks import MaskReader
from rlnb.vec.transforms import as_in_training, missing_transforms
from rlnb.vec.wrappers.normalize import VecNormalize, unwrap_vec_normalize

MAX_RENDERED_ENVS = 16


def env_of_model(model: BaseAlgorithm, requested: bool) -> Any:
    """The model's env or, for a loaded model that has none, a function that recreates it."""
    if model.env is not None:
        return model.env
    spec = gym.registry.get((model._env_recipe or {}).get("id") or "")
    if not requested and not str(getattr(spec, "entry_point", "")).startswith("gymnasium."):
        raise CannotCopyError("its env is not one of Gymnasium's own")
    return partial(model._remade_env, 1)


class EnvRunner:
    """Steps an env in a dedicated thread, and keeps its latest raw observations, rewards and returns, as batches.

    Call `reset`, `step` and `frames` inside `with runner.exclusive()`. A single env stops at the end of its episode.
    Several envs auto-reset, as in any vec env.

    Args:
        source: An id, a function, an env or a vec env. One that a model trains on is copied.
        requested: Whether the user asked for this env to be stepped. If not, it is always copied: see `copy_envs`.
        single: Use only the first env of a vec env.
        statistics: A `VecNormalize` without an env, which every step updates. A single env then auto-resets too.
    """

    env: VecEnv

    def __init__(
        self,
        source: Any,
        model: BaseAlgorithm | None = None,
        *,
        requested: bool = True,
        single: bool = False,
        statistics: VecNormalize | None = None,
    ) -> None:
        self.model, self._single, self._statistics = model, single, statistics
        self._thread = ThreadPoolExecutor(1, "rlnb-env")
        self._lock, self._random_state = threading.RLock(), PrivateRandomState()
        self._renderers: list[OffscreenRenderer] = []
        self._owned = self._is_exclusive = self.closed = False
        self._borrowed: Any = None
        # Code that is not Gymnasium's or rlnb's might use the global random generators.
        self._runs_user_code = requested
        self.obs: Obs = None
        # Which actions are legal now, where the env says so.
        self.masks: np.ndarray | None = None
        self.render_error = ""
        try:
            with self.exclusive():
                self._in_env_thread(self._set_up, source, requested)
                if model is not None:
                    self.env = as_in_training(self.env, model._env_recipe, model.action_space)
                has_choices = is_maskable(self.env.action_space)
                self._mask_reader = self._in_env_thread(MaskReader, self.env) if has_choices else None
        except BaseException:
            self.close()
            raise

    def _in_env_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Copy the caller's context, so that what the env prints appears in the caller's cell.
        return self._thread.submit(copy_context().run, function, *arguments).result()

    @contextmanager
    def exclusive(self, background: bool = False) -> Iterator[None]:
        """Take the env for the length of the block, and hold training at a safe point meanwhile.

        `background` means that the user's own code may be running in another thread. The global random generators are
        then swapped only if a model is training, because that code might be using them.
        """
        models = [each for each in affected_models(self.model) if self._runs_user_code or each is self.model]
        with hold_training(models), self._lock:
            swap = self._runs_user_code and not self._is_exclusive and (not background or any(map(is_training, models)))
            outer, self._is_exclusive = self._is_exclusive, True
            try:
                with self._random_state.activated() if swap else nullcontext():
                    yield
            finally:
                self._is_exclusive = outer

    def _set_up(self, source: Any, requested: bool) -> None:
        is_function = callable(source) and not isinstance(source, gym.Env)
        made = source() if is_function else source
        given = as_vec_env(made, monitor=False)
        self.batched, self.normalizer = hasattr(made, "num_envs"), unwrap_vec_normalize(given)
        if not requested or any(shares_envs(given, model.env) for model in affected_models(self.model)):
            inner = self._copy(given, requested)
        elif is_function or isinstance(source, str):
            self._owned, inner = True, self._borrow(given)
        else:
            try:
                # Prefer a copy of a vec env, which probably belongs to a model that cannot be seen from here.
                inner = self._copy(given, requested=False) if self.batched else self._borrow(given)
            except CannotCopyError:
                inner = self._borrow(given)
        self.env = self._wrap_for_model(inner, given, source)
        self.num_envs = self.env.num_envs
        self.base_env = self._renderers[0].unwrapped if self._renderers else None
        self.name = type(inner if self.base_env is None else self.base_env).__name__
        self.name = getattr(getattr(self.base_env, "spec", None), "id", self.name)
        self.fps = float(inner.metadata.get("render_fps") or 30)
        stock = [is_stock(renderer.env) for renderer in self._renderers] or [False]
        self._runs_user_code = not all(stock) or any(package_of(layer) != "rlnb" for layer in layers(self.env))

    def _with_renderers(self, envs: list[gym.Env]) -> VecEnv:
        self._renderers = [
            OffscreenRenderer(env, hide_episode_end=len(envs) == 1 and self._statistics is None) for env in envs
        ]
        return DummyVecEnv([partial(self._renderers.__getitem__, index) for index in range(len(envs))])

    def _copy(self, original: VecEnv, requested: bool) -> VecEnv:
        inner = self._with_renderers(copy_envs(original, 1 if self._single else original.num_envs, requested))
        self._owned, self._borrowed = True, None
        inner.seed(int(np.random.default_rng().integers(2**30)))
        return inner

    def _borrow(self, given: VecEnv) -> VecEnv:
        self._borrowed = inner = layers(given)[-1]
        if hasattr(inner, "envs"):
            return self._with_renderers(inner.envs[: 1 if self._single else None])
        if inner.render_mode == "human":
            raise UsageError("These envs have render_mode='human', and would open windows. Make them with 'rgb_array'.")
        return inner

    def _wrap_for_model(self, inner: VecEnv, given: VecEnv, source: Any) -> VecEnv:
        """Wrap `inner` in the vec wrappers that it came with, or else in those that the model needs."""
        model, statistics = self.model, self._statistics
        wrapped = wrap_like(inner, given, statistics)
        if model is None:
            return wrapped
        if self.normalizer is not None:
            statistics = None  # `wrap_like` has put them in place of the env's VecNormalize.
        is_models_id = isinstance(source, str) and source == (model._env_recipe or {}).get("id")
        if is_models_id and missing_transforms(wrapped, model._env_recipe, model.action_space):
            with suppress(UsageError):  # If the wrappers cannot be had, a notice names them.
                return self._like_training_env(model, statistics)
        if model.env is None and is_models_id and not _spaces_match(wrapped, model):
            self._release()
            remade = model._remade_env(1)
            wrapped, statistics = wrap_like(self._borrow(remade), remade, statistics), None
        elif model.env is not None and (statistics is not None or not _spaces_match(wrapped, model)):
            if layout(inner.observation_space) == layout(layers(model.env)[-1].observation_space):
                wrapped, statistics = wrap_like(inner, model.env, statistics), None
            elif is_models_id:
                self._release()
                wrapped, statistics = wrap_like(self._copy(model.env, requested=True), model.env, statistics), None
        if not _spaces_match(wrapped, model):
            model._fitted_env(given)  # Raises an error that says how the spaces differ, unless wrappers can fix that.
            fitted = model._fitted_env(wrap_like(inner, given))
            return wrap_like(layers(fitted)[-1], fitted, self._statistics)
        return updating_statistics(statistics, wrapped)

    def _like_training_env(self, model: BaseAlgorithm, statistics: VecNormalize | None) -> VecEnv:
        """Replace the env that was made from the model's id by one with the training env's wrappers."""
        original = model._remade_env(1) if model.env is None else model.env
        envs = layers(original)[-1].envs if model.env is None else copy_envs(original, 1, requested=True)
        self._release()
        self._borrowed, inner = None, self._with_renderers(envs)
        inner.seed(int(np.random.default_rng().integers(2**30)))
        return wrap_like(inner, original, statistics)

    def _advance_env(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.closed:
            raise UsageError("This widget is closed and no longer has an env. Create a new one.")
        if self._borrowed is not None:
            if any(is_training(m) and shares_envs(self._borrowed, m.env) for m in affected_models(self.model)):
                raise UsageError("A model has begun to train on this env. Run the cell again, to play a copy of it.")
            # This counter tells any model that uses the env to start from fresh episodes.
            self._borrowed._moves = getattr(self._borrowed, "_moves", 0) + 1
        return self._in_env_thread(function, *arguments)

    def reset(self, seed: int | None = None) -> None:
        if seed is not None:
            self.env.seed(seed)
        self.obs = self._advance_env(self.env.reset)
        count = self.num_envs
        self.actions: np.ndarray | None = None
        self.rewards, self.returns, self.lengths = np.zeros(count), np.zeros(count), np.zeros(count, int)
        self.endings, self.infos = [""] * count, list(layers(self.env)[-1].reset_infos)
        self._read_masks()

    def step(self, actions: np.ndarray) -> None:
        self.obs, rewards, dones, self.infos = self._advance_env(self.env.step, actions)
        continuing = np.array([not ending for ending in self.endings])
        self.actions, self.rewards = actions, np.array(rewards, float)
        self.returns, self.lengths = self.returns * continuing + self.rewards, self.lengths * continuing + 1
        self.endings = [
            ("truncated" if info.get("TimeLimit.truncated") else "terminated") if done else ""
            for done, info in zip(dones, self.infos, strict=True)
        ]
        if len(self._renderers) == 1:
            self.endings[0] = self.endings[0] or self._renderers[0].ending
        self._read_masks()

    def _read_masks(self) -> None:
        self.masks, reader, is_needed = None, self._mask_reader, getattr(self.model, "_needs_masks", False)
        if reader is not None and not self.needs_reset and (is_needed or reader.is_offered()):
            # For anyone but a model that takes masks they are only a hint, and a faulty one is no reason to stop.
            with nullcontext() if is_needed else suppress(UsageError):
                self.masks = self._in_env_thread(reader.read)

    @property
    def episode_starts(self) -> np.ndarray:
        """Which envs' latest observations are the first of an episode."""
        return (self.lengths == 0) | np.array([bool(ending) for ending in self.endings])

    @property
    def needs_reset(self) -> bool:
        """Whether `reset` must be called before the next `step`."""
        return self.obs is None or (len(self._renderers) == 1 and bool(self._renderers[0].ending))

    def frames(self) -> list[Frame]:
        """A frame for each of the first envs, or none if the env cannot render. An error goes to `render_error`."""
        try:
            frames = [] if self.render_error else self._in_env_thread(self._render)
        except Exception as error:
            self.render_error, frames = f"render() raised {type(error).__name__}: {error}", []
            if hasattr(self.base_env, "mujoco_renderer"):
                self.render_error += " Without a screen, MuJoCo needs EGL: apt install libegl1 libgl1-mesa-dri."
        return [] if any(frame is None for frame in frames) else frames

    def _render(self) -> list[Frame]:
        if self._renderers:
            return [renderer.frame() for renderer in self._renderers[:MAX_RENDERED_ENVS]]
        if self._borrowed.render_mode not in ("rgb_array", "ansi"):
            return []
        return list(self.env.get_images()[:MAX_RENDERED_ENVS])

    def first_frame(self) -> np.ndarray:
        frames = self.frames()
        if not frames or not isinstance(frames[0], np.ndarray):
            reason = self.render_error or "Give it 'rgb_array' in metadata['render_modes'], and a render() for it."
            raise UsageError(f"{self.name} draws no pictures. {reason}")
        return frames[0]

    def _release(self) -> None:
        for renderer in self._renderers:
            renderer.release(close=self._owned)
        if self._owned and not self._renderers and self._borrowed is not None:
            self._borrowed.close()
        self._renderers = []

    def close(self) -> None:
        """Close the envs that were created here. An env that the user passed in stays open."""
        with self._lock:
            if not self.closed:
                self.closed = True
                try:
                    self._in_env_thread(self._release)
                finally:
                    self._thread.shutdown()


def _spaces_match(env: VecEnv, model: BaseAlgorithm) -> bool:
    """Whether the env's spaces match the model's. Images may be channels-first or channels-last."""
    forms = [layout(each.observation_space) for each in (env, prepare_env(env))]
    return layout(model.observation_space) in forms and layout(env.action_space) == layout(model.action_space)
