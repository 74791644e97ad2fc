"""Measuring a policy by playing episodes."""

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from gymnasium import registry

from rlnb import checks
from rlnb.envs.old_gym import is_env
from rlnb.envs.step_results import episode_in
from rlnb.errors import UsageError, notice
from rlnb.masks import is_maskable
from rlnb.training.policies import Policy, is_model, require_policy
from rlnb.vec import cautions, window
from rlnb.vec.base import VecEnv, is_vec_env, layers
from rlnb.vec.finite import FiniteCheck
from rlnb.vec.make import as_vec_env
from rlnb.vec.masks import MaskReader
from rlnb.vec.wrappers.conforming import conforming
from rlnb.vec.wrappers.monitor import is_monitored
from rlnb.vec.wrappers.normalize import normalizers

# An episode that lasts this long gets a notice, unless its env has a time limit.
LONG_EPISODE_STEPS, LONG_EPISODE_SECONDS = 10_000, 60.0
# From the number of steps taken to the keyword argument, if any, that gives `predict` the present action masks.
MaskSource = Callable[[int], dict[str, np.ndarray]]


def evaluate_policy(
    model: Any,
    env: Any,
    n_eval_episodes: int = 10,
    deterministic: bool = True,
    render: bool = False,
    callback: Callable[[dict[str, Any], dict[str, Any]], Any] | None = None,
    reward_threshold: float | None = None,
    return_episode_rewards: bool = False,
    warn: bool = True,
    use_masking: bool | None = None,
) -> Any:
    """The mean and standard deviation of the return over `n_eval_episodes`.

    Args:
        model: A model, or anything else with `predict`. Or a function from one raw observation to an action, an
            exported file, or "random".
        env: An id, an env or a vec env. It gets the model's frame stack and frozen statistics if it lacks them. The
            training env may be used: its statistics are left alone, and training continues from fresh episodes.
        deterministic: Take the most likely action rather than a sample.
        render: Call `env.render()` after each step.
        callback: Called with `(locals, globals)` after each step of each env.
        reward_threshold: Raise an AssertionError unless the mean is above this.
        return_episode_rewards: Return the lists of returns and lengths instead.
        warn: Warn when the env has no `Monitor`.
        use_masking: Give `predict` the env's action masks. By default, it gets them if the model takes masks.
    """
    wanted = checks.count("n_eval_episodes", n_eval_episodes)
    if is_env(model) or is_vec_env(model) or (isinstance(model, str) and model in registry):
        raise UsageError(f"evaluate_policy takes the model first and the env second, but the first is {model!r}.")
    require_policy("evaluate_policy's first argument", model)
    use_masking = checks.optional(checks.flag)("use_masking", use_masking)
    with _ready_to_evaluate(model, env) as vec_env:
        monitored = is_monitored(vec_env)
        if warn and not monitored:
            notice(
                "The evaluation env has no Monitor, so wrappers that change rewards or end episodes early change "
                "the result too. Wrap the env in Monitor first, or pass warn=False."
            )
        for caution in cautions.on_window(vec_env) if window.in_notebook() else ():
            notice(caution)
        vec_env = conforming(vec_env)
        if not hasattr(model, "predict"):
            model = Policy(model, vec_env.observation_space, vec_env.action_space, np.random.randint(2**31 - 1))
        masks = _mask_source(model, vec_env, use_masking)
        returns, lengths = _play(model, vec_env, wanted, deterministic, render, callback, masks, monitored)
    mean = float(np.mean(returns))
    if reward_threshold is not None and not mean > reward_threshold:
        raise AssertionError(f"The mean return {mean:.2f} is not above the threshold {reward_threshold:.2f}.")
    return (returns, lengths) if return_episode_rewards else (mean, float(np.std(returns)))


@contextmanager
def _ready_to_evaluate(model: Any, env: Any) -> Iterator[Any]:
    vec_env = as_vec_env(env, monitor=False)
    with ExitStack() as afterwards:
        if isinstance(env, str):
            afterwards.callback(vec_env.close)
        for normalizer in normalizers(vec_env) if isinstance(model, Policy) or not hasattr(model, "predict") else ():
            # Such a policy takes raw observations, and must leave the statistics alone.
            afterwards.callback(normalizer._assign, {"training": normalizer.training, "norm_obs": normalizer.norm_obs})
            normalizer._assign({"training": False, "norm_obs": False})
        yield afterwards.enter_context(model._evaluating_on(vec_env)) if is_model(model) else vec_env


def _mask_source(model: Any, env: VecEnv, use_masking: bool | None) -> MaskSource:
    can_take = "action_masks" in inspect.signature(model.predict).parameters
    if use_masking is None:
        is_wanted, use_masking = getattr(model, "_takes_masks", can_take), getattr(model, "_needs_masks", False)
    elif (is_wanted := use_masking) and not (can_take or getattr(model, "_takes_masks", False)):
        raise UsageError(
            f"{type(model).__name__}.predict takes no action_masks. Use MaskablePPO, or use_masking=False."
        )
    if not (use_masking or (is_wanted and is_maskable(env.action_space))):
        return lambda step: {}
    reader = MaskReader(env)
    return lambda step: (
        {"action_masks": reader.read(step, "the evaluation")} if use_masking or reader.is_offered() else {}
    )


def _play(
    model: Any,
    env: Any,
    wanted: int,
    deterministic: bool,
    render: bool,
    callback: Any,
    masks: MaskSource,
    monitored: bool,
) -> tuple[list[float], list[int]]:
    # Each env owes a fixed share. Taking the first episodes to end would favour short ones.
    owed = np.array([len(range(index, wanted, env.num_envs)) for index in range(env.num_envs)])
    totals, (steps, unrecorded) = np.zeros(env.num_envs), np.zeros((2, env.num_envs), int)
    episode_rewards: list[float] = []
    episode_lengths: list[int] = []
    scalers, finite, patience = normalizers(env), FiniteCheck(env.observation_space), _Patience(env)
    # A worker that is restarted truncates its episodes, and those count in no score.
    restarts = getattr(layers(env)[-1], "restart", False) is True
    observations, states, dones = env.reset(), None, np.ones(env.num_envs, bool)
    finite.observations(observations)
    taken = 0
    while owed.any():
        actions, states = model.predict(
            observations, state=states, episode_start=dones, deterministic=deterministic, **masks(taken)
        )
        taken += env.num_envs
        new_observations, rewards, dones, infos = env.step(actions)
        finite.step(new_observations, rewards, [], infos)
        totals += scalers[-1].old_reward if scalers else rewards
        steps += 1
        for i in owed.nonzero()[0].tolist():
            reward, done, info = rewards[i], dones[i], infos[i]
            if callback is not None:
                callback(dict(locals()), {})
            if not done:
                patience.check(steps[i])
                continue
            episode, truncated = episode_in(info) if monitored else None, info.get("TimeLimit.truncated")
            if episode is not None or not monitored or (truncated and not restarts):
                episode_rewards.append(float(totals[i] if episode is None else episode["r"]))
                episode_lengths.append(int(steps[i] if episode is None else episode["l"]))
                totals[i] = steps[i] = unrecorded[i] = 0
                owed[i] -= 1
                patience.restart()
                continue
            # A termination with no record is a lost life, and the episode continues, unless the Monitor was reset.
            # One is let pass, since a Gymnasium vector env reports one for the step that it spends on a reset.
            unrecorded[i] += not truncated
            if unrecorded[i] > 1 and env.get_attr("rewards", i) == [[]]:
                notice("A wrapper outside the Monitor ends the episodes, so they are scored without the Monitor.")
                return _play(model, env, wanted, deterministic, render, callback, masks, monitored=False)
        observations = new_observations
        if render:
            env.render()
    return episode_rewards, episode_lengths


class _Patience:
    """Says once that an episode may never end."""

    def __init__(self, env: Any) -> None:
        self._env, self._watching = env, True
        self.restart()

    def restart(self) -> None:
        self._deadline = time.monotonic() + LONG_EPISODE_SECONDS

    def check(self, steps: int) -> None:
        if self._watching and (steps >= LONG_EPISODE_STEPS or time.monotonic() > self._deadline):
            self._watching = False
            if not cautions.has_time_limit(self._env):
                notice(
                    f"An evaluation episode has not ended after {steps:,} steps, and the env has no time limit, so it "
                    "may never end. If so, interrupt, and wrap the env in gymnasium.wrappers.TimeLimit."
                )
