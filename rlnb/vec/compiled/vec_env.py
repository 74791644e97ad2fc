"""The vec env around a compiled `Stepper`."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.compiler.program import Compiled, Program
from rlnb.compiler.source import Refusal
from rlnb.envs.monitor import EpisodeOrderError, Monitor
from rlnb.envs.step_results import holds_arrays, snapshot
from rlnb.errors import UsageError
from rlnb.spaces import Obs, leaves, map_arrays
from rlnb.vec.base import VecEnvIndices, VecEnvStepReturn
from rlnb.vec.compiled import comparison, gymnasium_parts  # noqa: F401
from rlnb.vec.compiled.stepper import Stepper
from rlnb.vec.dummy import DummyVecEnv


def _recorder(env: Any) -> Monitor:
    """The user's own monitor, if the env came with one. It may write a file."""
    return _recorder(env.env) if isinstance(env.env, Monitor) else env


class CompiledVecEnv(DummyVecEnv):
    """What `compile_env` returns. `reset` runs in Python, with its seeds and options, and the steps do not."""

    _is_compiled = True

    def __init__(self, env_fns: Sequence[Callable[[], gym.Env]]) -> None:
        self._lock, self._compiled = threading.RLock(), None
        super().__init__(env_fns)
        self._name = type(self._group.envs[0].unwrapped).__name__
        self._checked: Program | None = None
        try:
            with self._explaining():
                if not holds_arrays(self.action_space) or not all(
                    holds_arrays(s) for _, s in leaves(self.observation_space)
                ):
                    raise Refusal("Its spaces have no fixed size. Use Box, Discrete, MultiDiscrete or MultiBinary")
                self._prepare()
                self._try_out(env_fns[0])
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        self._stepper = stepper = Stepper([_recorder(each) for each in self._group.envs])
        self._compiled = Compiled(stepper, stepper.methods, self._name, self._check)

    def _try_out(self, make: Callable[[], gym.Env]) -> None:
        """Compile now, from one more env, so that an error comes at once and these envs start untouched."""
        spare = DummyVecEnv([make])
        try:
            spare.seed(0)
            spare.reset()
            stepper = Stepper([monitor := _recorder(spare.envs[0])])
            monitor.unwrapped.np_random  # noqa: B018  # It is made at first use, which compiled code cannot do.
            self._checked = Compiled(
                stepper, stepper.methods, self._name, lambda p: comparison.check(p, monitor)
            ).push()
        except Refusal as refusal:
            if not refusal.lines:
                self._step_once(spare)
            raise
        else:
            self._step_once(spare)
        finally:
            if spare.envs[0].unwrapped is not self._group.envs[0].unwrapped:
                spare.close()

    def _step_once(self, spare: DummyVecEnv) -> None:
        """If a step's result has the wrong form, Python's route says so best."""
        try:
            spare.step(np.array([deepcopy(self.action_space).sample()]))
        except Exception as error:
            if isinstance(error, UsageError):
                raise

    def _check(self, program: Program) -> None:
        if program is not self._checked:
            comparison.check(program, self._stepper.monitors[0])
            self._checked = program

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            where = "".join(f"\n{line}" for line in dict.fromkeys(refusal.lines))
            raise UsageError(
                f"{self._name} cannot be compiled.{where}\n{refusal}.\n"
                "make_vec_env still works: it runs the env in Python."
            ) from None

    @property
    def envs(self) -> list[gym.Env]:
        """The Python instances, brought up to date."""
        with self._lock:
            if self._compiled is not None:
                self._compiled.pull()
        return self._group.envs

    @envs.setter
    def envs(self, _: list[gym.Env]) -> None:
        """The group holds them."""

    def _push(self) -> Compiled:
        """The caller holds the lock."""
        assert self._compiled is not None
        if not self._compiled.is_ready():
            if any(monitor.needs_reset for monitor in self._stepper.monitors):
                raise EpisodeOrderError("step() was called with no episode under way. Call reset() first.")
            with self._explaining():
                self._compiled.push()
        return self._compiled

    def reset(self) -> Obs:
        with self._lock:
            envs, obs = self.envs, super().reset()
            for env in envs:
                env.unwrapped.np_random  # noqa: B018
            return obs

    def step_wait(self) -> VecEnvStepReturn:
        stepper = self._stepper
        with self._lock:
            try:
                np.copyto(stepper.actions, np.reshape(self.actions, stepper.actions.shape), "same_kind")
            except (TypeError, ValueError):
                raise UsageError(
                    f"The actions {self.actions!r:.200} are not {self.num_envs} of {self.action_space}."
                ) from None
            self._moves += 1
            self._push().call("step")
            dones, infos = self._take_infos()
            for index in dones.nonzero()[0].tolist():
                total, length = float(stepper.returns[index]), int(stepper.lengths[index])
                infos[index]["episode"] = stepper.monitors[index]._record(total, length, infos[index])
            return map_arrays(np.ndarray.copy, stepper.observations), stepper.rewards.copy(), dones, infos

    def _take_infos(self) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """Of the latest step, without the monitor's part."""
        assert self._compiled is not None
        stepper, dones = self._stepper, self._stepper.dones.copy()
        read = self._compiled.read
        infos = [{**(each or {}), "TimeLimit.truncated": False} for each in read("infos")]
        if ended := dones.nonzero()[0].tolist():
            reset_infos = read("reset_infos")
            for index in ended:
                infos[index]["TimeLimit.truncated"] = bool(stepper.truncations[index])
                infos[index]["terminal_observation"] = snapshot(
                    map_arrays(itemgetter(index), stepper.last_observations)
                )
                self.reset_infos[index] = reset_infos[index] or {}
        self._latest_step = dones, infos
        return dones, infos

    def _action_masks(self) -> list[Any]:
        with self._lock:
            if "find_masks" not in self._stepper.methods or self._stepper.monitors[0].needs_reset:
                return self._group.action_masks()
            (compiled := self._push()).call("find_masks")
            return compiled.read("masks")

    def _ask(self, method: str, indices: VecEnvIndices, *args: Any) -> list[Any]:
        with self._lock:
            self.envs  # noqa: B018
            return super()._ask(method, indices, *args)

    def __getstate__(self) -> dict[str, Any]:
        self.envs  # noqa: B018
        return vars(self) | dict.fromkeys(["_lock", "_compiled", "_checked", "_stepper"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        self._prepare()
