"""What compiled code calls in place of those parts of Gymnasium that check types or read the clock."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from rlnb.compiler.library.primitives import refuse
from rlnb.compiler.registry import Operand, implements
from rlnb.envs.lunar_lander import ExhaustOnlyIfDrawn
from rlnb.envs.monitor import Monitor


@implements(PassiveEnvChecker.step, OrderEnforcing.step, ExhaustOnlyIfDrawn.step)
def _step(wrapper: gym.Wrapper, action: Operand) -> Operand:
    return wrapper.env.step(action)


@implements(PassiveEnvChecker.reset, OrderEnforcing.reset)
def _reset(wrapper: gym.Wrapper, *, seed: Operand = None, options: Operand = None) -> Operand:
    return wrapper.env.reset(seed=seed, options=options)


@implements(Monitor.step, gym.wrappers.RecordEpisodeStatistics.step)
def _record(wrapper: gym.Wrapper, action: Operand) -> None:
    refuse("A wrapper here records episodes. Leave it out, since compile_env puts a Monitor around each env")


@implements(spaces.Discrete.contains)
def _is_choice(space: Operand, x: Operand) -> bool:
    return isinstance(x, (int, np.integer)) and space.start <= x < space.start + space.n


@implements(spaces.Box.contains)
def _is_in_box(space: Operand, x: Operand) -> bool:
    fits = np.shape(x) == space.low.shape and (
        not isinstance(x, np.ndarray) or x.dtype.itemsize <= space.dtype.itemsize
    )
    return fits and bool(np.all((space.low <= x) & (space.high >= x)))


@implements(spaces.MultiDiscrete.contains)
def _are_choices(space: Operand, x: Operand) -> bool:
    return np.shape(x) == space.nvec.shape and bool(np.all((space.start <= x) & (space.start + space.nvec > x)))


@implements(spaces.MultiBinary.contains)
def _are_bits(space: Operand, x: Operand) -> bool:
    return np.shape(x) == space.shape and bool(np.all(np.equal(x, 0) | np.equal(x, 1)))


@implements(spaces.Discrete.sample, spaces.Box.sample, spaces.MultiDiscrete.sample, spaces.MultiBinary.sample)
def _sample(space: spaces.Space, *_: Operand, **__: Operand) -> None:
    refuse(
        "A space's sample() draws from a generator that the env's seed does not set. "
        "Use self.np_random.integers(n) or self.np_random.uniform(low, high)"
    )


@implements(spaces.flatten)
def _flatten(space: Operand, x: Operand) -> Operand:
    if isinstance(space, spaces.Dict):
        return np.concatenate([_flatten(space.spaces[key], x[key]) for key in space.spaces])
    if isinstance(space, spaces.Tuple):
        return np.concatenate(tuple(_flatten(each, part) for each, part in zip(space.spaces, x, strict=True)))
    if isinstance(space, (spaces.Box, spaces.MultiBinary)):
        return np.asarray(x, space.dtype).flatten()
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    one_hot = np.zeros(sizes.sum(), space.dtype)
    one_hot[np.cumsum(sizes) - sizes + np.ravel(x - space.start)] = 1
    return one_hot
