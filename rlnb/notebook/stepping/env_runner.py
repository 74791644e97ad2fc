"""An env set up to be watched: what the player, the dashboard's view, the inspector and the recorder all step."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.errors import UsageError
from rlnb.notebook.stepping.env_copies import CannotCopyError, copy_envs, feeding, is_stock, package_of, wrap_like
from rlnb.notebook.stepping.isolation import OwnDice, holding, is_training, models_in_reach
from rlnb.notebook.stepping.rendering import Camera, Frame
from rlnb.spaces import Obs, layout
from rlnb.training.evaluation import shares_envs
from rlnb.training.fitting import env_for, prepare_env
from rlnb.vec.base import VecEnv, layers
from rlnb.vec.dummy import DummyVecEnv
from rlnb.vec.make import as_vec_env
from rlnb.vec.normalize import VecNormalize, unwrap_vec_normalize

MOST_DRAWN = 16


def own_env(model: Any, asked: bool) -> Any:
    """The model's env, or for a loaded model a function that makes it again."""
    if model.env is not None:
        return model.env
    spec = gym.registry.get((model._env_recipe or {}).get("id") or "")
    if not asked and not str(getattr(spec, "entry_point", "")).startswith("gymnasium."):
        raise CannotCopyError("its env is not one of Gymnasium's own")
    return partial(model._remade_env, 1)


class Stage:
    """Gives raw observations, in batches, in the form that `model.act` takes. Use it inside `with stage.turn()`.

    A lone env stops at the end of its episode. Several start their next ones by themselves, as in any vec env.

    Args:
        source: An id, a function, an env or a vec env. One that a model trains on is copied.
        asked: Whether the user asked for this env to be played. If not, only a copy will do: see `copy_envs`.
        single: Use only the first env of a vec env.
        statistics: A `VecNormalize` around no env, to be fed with all that happens. Episodes then follow on.
    """

    def __init__(
        self,
        source: Any,
        model: Any = None,
        *,
        asked: bool = True,
        single: bool = False,
        statistics: VecNormalize | None = None,
    ) -> None:
        self.model, self._single, self._statistics = model, single, statistics
        self._thread = ThreadPoolExecutor(1, "rlnb-env")
        self._turns, self._dice = threading.RLock(), OwnDice()
        self._cameras: list[Camera] = []
        self._owned = self._in_turn = self.closed = False
        self._borrowed: Any = None
        # Whether code that is not Gymnasium's or rlnb's runs in the env, which might use the global generators.
        self._foreign = asked
        self.obs: Obs = None
        self.drawing_error = ""
        try:
            with self.turn():
                self._call(self._set_up, source, asked)
        except BaseException:
            self.close()
            raise

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # In the caller's context, so that what an env prints lands in the caller's cell.
        return self._thread.submit(copy_context().run, function, *arguments).result()

    @contextmanager
    def turn(self, unattended: bool = False) -> Iterator[None]:
        """Training waits meanwhile. `unattended` says that the user's own code may be running in another thread."""
        models = models_in_reach(self.model) if self._foreign else [self.model] * (self.model is not None)
        with holding(models), self._turns:
            swap = self._foreign and not self._in_turn and (not unattended or any(map(is_training, models)))
            outer, self._in_turn = self._in_turn, True
            try:
                with self._dice.in_use() if swap else nullcontext():
                    yield
            finally:
                self._in_turn = outer

    def _set_up(self, source: Any, asked: bool) -> None:
        is_function = callable(source) and not isinstance(source, gym.Env)
        made = source() if is_function else source
        given = as_vec_env(made, monitor=False)
        self.batched, self.normalizer = hasattr(made, "num_envs"), unwrap_vec_normalize(given)
        if not asked or any(shares_envs(given, model.env) for model in models_in_reach(self.model)):
            inner = self._copy(given, asked)
        elif is_function or isinstance(source, str):
            self._owned, inner = True, self._borrow(given)
        else:
            try:
                # A vec env is likely to be some model's, which nothing here can know of.
                inner = self._copy(given, asked=False) if self.batched else self._borrow(given)
            except CannotCopyError:
                inner = self._borrow(given)
        self.env = self._fitted(inner, given, source)
        self.num_envs = self.env.num_envs
        self.core = self._cameras[0].unwrapped if self._cameras else None
        self.name = type(inner if self.core is None else self.core).__name__
        self.name = getattr(getattr(self.core, "spec", None), "id", self.name)
        self.fps = float(inner.metadata.get("render_fps") or 30)
        stock = [is_stock(camera.env) for camera in self._cameras] or [False]
        self._foreign = not all(stock) or any(package_of(layer) != "rlnb" for layer in layers(self.env))

    def _filmed(self, envs: list[gym.Env]) -> VecEnv:
        self._cameras = [Camera(env, stops_at_end=len(envs) == 1 and self._statistics is None) for env in envs]
        return DummyVecEnv([partial(self._cameras.__getitem__, index) for index in range(len(envs))])

    def _copy(self, original: VecEnv, asked: bool) -> VecEnv:
        inner = self._filmed(copy_envs(original, 1 if self._single else original.num_envs, asked))
        self._owned, self._borrowed = True, None
        inner.seed(int(np.random.default_rng().integers(2**30)))
        return inner

    def _borrow(self, given: VecEnv) -> VecEnv:
        self._borrowed = inner = layers(given)[-1]
        if hasattr(inner, "envs"):
            return self._filmed(inner.envs[: 1 if self._single else None])
        if inner.render_mode == "human":
            raise UsageError("These envs have render_mode='human', and would open windows. Make them with 'rgb_array'.")
        return inner

    def _fitted(self, inner: VecEnv, given: VecEnv, source: Any) -> VecEnv:
        """`inner` in the wrappers that it came with, or else in those that the model needs."""
        model, statistics = self.model, self._statistics
        own = wrap_like(inner, given, statistics)
        if model is None:
            return own
        if self.normalizer is not None:
            statistics = None  # They have taken its place.
        is_models_id = isinstance(source, str) and source == (model._env_recipe or {}).get("id")
        if model.env is None and is_models_id and not _fits(own, model):
            self._release()
            remade = model._remade_env(1)
            own, statistics = wrap_like(self._borrow(remade), remade, statistics), None
        elif model.env is not None and (statistics is not None or not _fits(own, model)):
            if layout(inner.observation_space) == layout(layers(model.env)[-1].observation_space):
                own, statistics = wrap_like(inner, model.env, statistics), None
            elif is_models_id:
                self._release()
                own, statistics = wrap_like(self._copy(model.env, asked=True), model.env, statistics), None
        if not _fits(own, model):
            env_for(model, given)  # Raises, and says how the envs differ.
        return feeding(statistics, own)

    def _move(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.closed:
            raise UsageError("This widget is closed, and has let go of its env. Make a new one.")
        if self._borrowed is not None:
            if any(is_training(m) and shares_envs(self._borrowed, m.env) for m in models_in_reach(self.model)):
                raise UsageError("A model has begun to train on this env. Run the cell again, to play a copy of it.")
            # Any model that has this env then knows to start from fresh episodes.
            self._borrowed._moves = getattr(self._borrowed, "_moves", 0) + 1
        return self._call(function, *arguments)

    def reset(self, seed: int | None = None) -> None:
        if seed is not None:
            self.env.seed(seed)
        self.obs = self._move(self.env.reset)
        count = self.num_envs
        self.actions: np.ndarray | None = None
        self.rewards, self.returns, self.lengths = np.zeros(count), np.zeros(count), np.zeros(count, int)
        self.endings, self.infos = [""] * count, list(layers(self.env)[-1].reset_infos)

    def step(self, actions: np.ndarray) -> None:
        self.obs, rewards, dones, self.infos = self._move(self.env.step, actions)
        going_on = np.array([not ending for ending in self.endings])
        self.actions, self.rewards = actions, np.array(rewards, float)
        self.returns, self.lengths = self.returns * going_on + self.rewards, self.lengths * going_on + 1
        self.endings = [
            ("truncated" if info.get("TimeLimit.truncated") else "terminated") if done else ""
            for done, info in zip(dones, self.infos, strict=True)
        ]
        if len(self._cameras) == 1:
            self.endings[0] = self.endings[0] or self._cameras[0].ending

    @property
    def over(self) -> bool:
        """Whether only `reset` can go on."""
        return self.obs is None or (len(self._cameras) == 1 and bool(self._cameras[0].ending))

    def frames(self) -> list[Frame]:
        """One for each of the first envs, or none if the env cannot draw. A failure is kept in `drawing_error`."""
        try:
            frames = [] if self.drawing_error else self._call(self._draw)
        except Exception as error:
            self.drawing_error, frames = f"render() raised {type(error).__name__}: {error}", []
            if hasattr(self.core, "mujoco_renderer"):
                self.drawing_error += " Without a screen, MuJoCo needs EGL: apt install libegl1 libgl1-mesa-dri."
        return [] if any(frame is None for frame in frames) else frames

    def _draw(self) -> list[Frame]:
        if self._cameras:
            return [camera.frame() for camera in self._cameras[:MOST_DRAWN]]
        if self._borrowed.render_mode not in ("rgb_array", "ansi"):
            return []
        return list(self.env.get_images()[:MOST_DRAWN])

    def first_picture(self) -> np.ndarray:
        frames = self.frames()
        if not frames or not isinstance(frames[0], np.ndarray):
            reason = self.drawing_error or "Give it 'rgb_array' in metadata['render_modes'], and a render() for it."
            raise UsageError(f"{self.name} draws no pictures. {reason}")
        return frames[0]

    def _release(self) -> None:
        for camera in self._cameras:
            camera.release(close=self._owned)
        if self._owned and not self._cameras and self._borrowed is not None:
            self._borrowed.close()
        self._cameras = []

    def close(self) -> None:
        """Close the envs that were made here. One that the user made stays open."""
        with self._turns:
            if not self.closed:
                self.closed = True
                try:
                    self._call(self._release)
                finally:
                    self._thread.shutdown()


def _fits(env: VecEnv, model: Any) -> bool:
    """Images may have their channels on either side."""
    forms = [layout(each.observation_space) for each in (env, prepare_env(env))]
    return layout(model.observation_space) in forms and layout(env.action_space) == layout(model.action_space)
