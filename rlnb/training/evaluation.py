"""Measuring a policy by playing episodes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.vec.make import as_vec_env
from rlnb.vec.wrappers.monitor import is_monitored
from rlnb.vec.wrappers.normalize import unwrap_vec_normalize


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
) -> Any:
    """The mean and standard deviation of the return over `n_eval_episodes`.

    Args:
        model: A model, a policy, or anything else with `predict`.
        env: An id, an env or a vec env. One with no statistics of its own sees the model's, frozen. The model's
            training env may be used: its statistics are left alone, and training goes on from fresh episodes.
        deterministic: Take the most likely action rather than a sample.
        render: Call `env.render()` after each step.
        callback: Called with `(locals, globals)` after each step of each env.
        reward_threshold: Raise an AssertionError unless the mean is above this.
        return_episode_rewards: Return the lists of returns and lengths instead.
        warn: Warn when the env has no `Monitor`.
    """
    wanted = checks.count("n_eval_episodes", n_eval_episodes)
    if not hasattr(model, "predict"):
        raise UsageError(f"evaluate_policy takes the model first and the env second, but the first is {model!r}.")
    with _ready_to_evaluate(model, env) as vec_env:
        monitored = is_monitored(vec_env)
        if warn and not monitored:
            notice(
                "The evaluation env has no Monitor, so wrappers that change rewards or end episodes early change "
                "the result too. Wrap the env in Monitor first, or pass warn=False."
            )
        returns, lengths = _play(model, vec_env, wanted, deterministic, render, callback, monitored)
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
        is_agent = hasattr(type(model), "_evaluating_on")
        yield afterwards.enter_context(model._evaluating_on(vec_env)) if is_agent else vec_env


def _play(
    model: Any, env: Any, wanted: int, deterministic: bool, render: bool, callback: Any, monitored: bool
) -> tuple[list[float], list[int]]:
    # Each env owes a fixed share. Taking the first episodes to end would favour short ones.
    owed = np.array([len(range(index, wanted, env.num_envs)) for index in range(env.num_envs)])
    totals, steps = np.zeros(env.num_envs), np.zeros(env.num_envs, int)
    episode_rewards: list[float] = []
    episode_lengths: list[int] = []
    normalizer = unwrap_vec_normalize(env)
    observations, states, dones = env.reset(), None, np.ones(env.num_envs, bool)
    while owed.any():
        actions, states = model.predict(observations, state=states, episode_start=dones, deterministic=deterministic)
        new_observations, rewards, dones, infos = env.step(actions)
        totals += rewards if normalizer is None else normalizer.old_reward
        steps += 1
        for i in owed.nonzero()[0].tolist():
            reward, done, info = rewards[i], dones[i], infos[i]
            if callback is not None:
                callback(dict(locals()), {})
            # Under a Monitor, a done with no record is a wrapper's doing (a lost life, say), and the episode goes on.
            if done and ("episode" in info or not monitored):
                episode = info["episode"] if monitored else {"r": totals[i], "l": steps[i]}
                episode_rewards.append(float(episode["r"]))
                episode_lengths.append(int(episode["l"]))
                owed[i] -= 1
        totals[dones], steps[dones], observations = 0, 0, new_observations
        if render:
            env.render()
    return episode_rewards, episode_lengths
