"""Playing a bounded number of steps for a diagnosis: with the policy, at random, and again from the same seed."""

import random
import time
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from rlnb.diagnosis.evidence import Replays
from rlnb.diagnosis.steps import CUT, GOES_ON, TERMINATED, TRUNCATED, Steps
from rlnb.masks import MaskLayout
from rlnb.notebook.stepping.action_sampler import ActionSampler
from rlnb.notebook.stepping.env_runner import EnvRunner
from rlnb.spaces import leaves, map_leaves, pick

# A probe ends at either limit. A replay is shorter.
MOST_STEPS, MOST_SECONDS, MOST_BYTES = 3000, 2.0, 2**26
REPLAY_STEPS, REPLAY_SEEDS = 300, 3
_ENDS = {"": GOES_ON, "terminated": TERMINATED, "truncated": TRUNCATED}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Prober:
    """Its methods are called inside `runner.exclusive()`, where the global generators are private ones."""

    def __init__(self, model: Any, runner: EnvRunner) -> None:
        self._model, self._runner = model, runner
        # An env may draw from a generator of its own, which the seed does not reach.
        attributes = getattr(runner.base_env, "__dict__", {})
        self._generators = {
            k: deepcopy(v) for k, v in attributes.items() if isinstance(v, _GENERATORS) and k != "_np_random"
        }

    def _reset(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)
        getattr(self._runner.base_env, "__dict__", {}).update(deepcopy(self._generators))
        self._runner.reset(seed)

    def _row(self) -> np.ndarray:
        obs, space = self._runner.obs, self._runner.env.observation_space
        return np.concatenate([np.ravel(pick(obs, path))[:4096] for path, _ in leaves(space)], dtype=float)

    def _episode(self, seed: int, action_seed: int, deadline: float, limit: int = REPLAY_STEPS) -> np.ndarray:
        """Each step's observation and reward, under random actions."""
        runner, sampler = self._runner, ActionSampler(self._runner.env.action_space, action_seed)
        self._reset(seed)
        rows = [np.append(self._row(), 0)]
        while not runner.endings[0] and len(rows) <= limit and time.monotonic() < deadline:
            runner.step(sampler.random_actions(1, runner.masks))
            rows.append(np.append(self._row(), runner.rewards[0]))
        return np.array(rows)

    def replays(self) -> Replays:
        """This comes first, while the env is new."""
        self._reset(0)
        start = self._row()
        self._reset(0)
        repeats = np.array_equal(start, self._row())
        first = self._episode(0, 0, time.monotonic() + MOST_SECONDS / 8)
        limit = len(first) - 1 if not self._runner.endings[0] else REPLAY_STEPS
        pairs, deadline = list[Any](), time.monotonic() + MOST_SECONDS / 2
        # Short episodes need more seeds, or two sets of actions might be the same by chance.
        while len(pairs) < REPLAY_SEEDS or (
            sum(len(each) - 1 for each, _ in pairs) < 50 and time.monotonic() < deadline
        ):
            pairs.append(tuple(self._episode(len(pairs) + 1, 2 * len(pairs) + k, np.inf, limit) for k in (1, 2)))
        later = self._episode(0, 0, np.inf, limit)
        return Replays(pairs, (first, later) if repeats else None)

    def play(self, with_policy: bool, on_step: Callable[[float], object]) -> Steps:
        model, runner, sampler = self._model, self._runner, ActionSampler(self._runner.env.action_space, 0)
        started, rows, illegal = time.monotonic(), list[tuple[Any, ...]](), []
        self._reset(10 + with_policy)
        most = min(
            MOST_STEPS, MOST_BYTES // sum(pick(runner.obs, p).nbytes for p, _ in leaves(runner.env.observation_space))
        )
        while (share := max(len(rows) / most, (time.monotonic() - started) / MOST_SECONDS)) < 1 or not rows:
            if runner.needs_reset:
                runner.reset()
            inputs, starts, masks = model._observe(runner.obs), runner.episode_starts, runner.masks
            if with_policy:
                actions = sampler.policy_actions(model, inputs, False, starts, masks)
            else:
                actions = sampler.random_actions(1, masks if model._needs_masks else None)
            if masks is not None:
                illegal.append(not MaskLayout(model.action_space).allows(masks, actions)[0])
            runner.step(actions)
            rows.append((inputs, np.ravel(actions[0]), runner.rewards[0], _ENDS[runner.endings[0]], starts[0]))
            on_step(share)
        observations, *columns = zip(*rows, strict=True)
        inputs = map_leaves(lambda _, *parts: np.concatenate(parts), model.observation_space, *observations)
        actions, rewards, ends, starts = map(np.array, columns)
        ends[-1] = ends[-1] or CUT
        rewards = rewards if model._normalizer is None else model._normalizer.normalize_reward(rewards).astype(float)
        return Steps(
            model.observation_space,
            inputs,
            actions,
            rewards,
            ends,
            starts,
            float(np.mean(illegal)) if illegal else None,
        )
