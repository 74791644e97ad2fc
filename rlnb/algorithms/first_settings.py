"""Good first settings for an env that has no preset, from its spaces and a short random probe."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.algorithms.loading import ALGORITHMS
from rlnb.envs.space_warnings import is_goal_space
from rlnb.masks import MaskLayout, is_maskable
from rlnb.spaces import is_image_space, leaves, pick
from rlnb.vec.base import VecEnv
from rlnb.vec.masks import MaskReader

PROBE_STEPS, PROBE_SECONDS = 2000, 1.0
# Above this many seconds a step, the time is better spent on learning more from each.
EXPENSIVE = 2e-3
# A budget is what fits in about this time, between two limits.
BUDGET_SECONDS, FEWEST_STEPS, MOST_STEPS = 20, 10_000, 300_000


@dataclass
class Probe:
    seconds: float
    # The median episode's length, or all the steps if none ended.
    length: float
    # The share of the steps whose reward differs from the one before, and the largest input.
    changing: float
    largest: float
    has_masks: bool
    has_goals: bool


@dataclass
class Choice:
    """Settings as in presets.toml, and the reason for each of the main ones."""

    algorithm: str
    settings: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def set(self, reason: str, **settings: Any) -> None:
        self.settings |= settings
        self.reasons |= dict.fromkeys(list(settings)[:1], reason)


def probe(env: VecEnv) -> Probe:
    space, generator, obs = env.action_space, np.random.default_rng(0), env.reset()
    reader = MaskReader(env) if is_maskable(space) else None
    masks = reader if reader is not None and reader.is_offered() else None
    rewards, ends, spent, largest = list[float](), [-1], 0.0, 0.0
    boxes = [path for path, leaf in leaves(env.observation_space) if isinstance(leaf, spaces.Box)]
    while len(rewards) < PROBE_STEPS and spent < PROBE_SECONDS:
        actions = np.array([space.sample()]) if masks is None else MaskLayout(space).sample(masks.read(), generator)
        started = time.perf_counter()
        obs, reward, done, _ = env.step(actions)
        spent += time.perf_counter() - started
        ends += [len(rewards)] * bool(done[0])
        rewards.append(float(reward[0]))
        largest = max([largest, *(float(np.abs(pick(obs, path)).max()) for path in boxes)])
    length = float(np.median(np.diff(ends))) if len(ends) > 1 else float(len(rewards))
    has_goals = is_goal_space(env.observation_space) and env.has_attr("compute_reward")
    changing = float(np.mean(np.diff(rewards, prepend=rewards[0]) != 0))
    return Probe(spent / len(rewards), length, changing, largest, masks is not None, has_goals)


def _algorithm(found: Probe, actions: spaces.Space) -> tuple[str, str]:
    off_policy = "SAC" if isinstance(actions, spaces.Box) else "DQN" if isinstance(actions, spaces.Discrete) else None
    if found.has_masks:
        return "MaskablePPO", "the env says which actions are legal"
    if found.has_goals and off_policy:
        return off_policy, "the env has goals, which hindsight replay needs"
    if found.seconds > EXPENSIVE and off_policy:
        return off_policy, f"a step takes {1000 * found.seconds:.1f} ms, so each is used many times"
    return "PPO", f"a step takes only {1e6 * found.seconds:,.0f} microseconds, so many can be spent"


def choose(env: VecEnv, algorithm: str | None) -> Choice:
    found, space = probe(env), env.observation_space
    name, reason = _algorithm(found, env.action_space) if algorithm is None else (algorithm, "as asked")
    choice = Choice(name, reasons={"algorithm": reason})
    has_images = any(is_image_space(leaf) for _, leaf in leaves(space))
    boxes = [path for path, leaf in leaves(space) if isinstance(leaf, spaces.Box) and not is_image_space(leaf)]
    on_policy = "gae_lambda" in ALGORITHMS[name]._declared
    choice.set("several give varied rollouts" if on_policy else "one is enough", n_envs=8 if on_policy else 1)
    normalize: dict[str, Any] = {
        "norm_obs": bool(boxes) and not isinstance(space, spaces.Tuple),
        "norm_reward": on_policy,
    }
    if normalize["norm_obs"] and isinstance(space, spaces.Dict):
        normalize["norm_obs_keys"] = [path[0] for path in boxes if len(path) == 1]
    scales = f"inputs reach {found.largest:.3g}" if normalize["norm_obs"] else "the inputs need no scaling"
    choice.set(scales + ", and the critic needs returns near 1" * on_policy, normalize=normalize)

    is_dense = found.changing > 0.5
    horizon = np.clip(found.length / 4, 10, 50) if is_dense else np.clip(2 * found.length, 50, 200)
    feedback = "most steps change the reward" if is_dense else "rewards come seldom"
    choice.set(f"episodes last about {found.length:.0f} steps, and {feedback}", gamma=round(1 - 1 / float(horizon), 3))
    if name.endswith("PPO"):
        rate = [2.5e-4, 2.5e-5] if has_images else [3e-3, 3e-4]
        choice.set(
            "large steps at first, and small ones to settle",
            learning_rate=rate,
            n_steps=128,
            batch_size=256,
            n_epochs=8,
        )
        if not isinstance(env.action_space, spaces.Box):
            choice.set("it keeps trying other choices", ent_coef=0.005)
    elif not on_policy:
        choice.set("a small network learns sooner", learning_rate=1e-4 if has_images else 1e-3, batch_size=128)
        choice.settings |= {"policy_kwargs": {"net_arch": [64, 64]}} | ({"buffer_size": 50_000} if has_images else {})
        if name.endswith("DQN"):
            choice.settings |= {"target_update_interval": 250, "exploration_fraction": 0.3, "train_freq": 2}
        if found.has_goals:
            choice.set("episodes are replayed with the goals that they reached", hindsight=True)
            choice.settings["learning_starts"] = int(2 * found.length)
    cost = found.seconds + (3e-3 if has_images else 2e-5 if on_policy else 1e-3)
    budget = int(float(f"{np.clip(BUDGET_SECONDS / cost, FEWEST_STEPS, MOST_STEPS):.1g}"))
    choice.set(f"about {budget * cost:.0f} s here", budget=budget)
    return choice


def as_code(choice: Choice, env: str, policy: str, algorithm: str, settings: dict[str, Any]) -> str:
    """`settings` are the choice's, with the user's changes."""

    def why(name: str) -> str:
        is_ours = name == "algorithm" or settings.get(name) == choice.settings.get(name)
        return f"  # {choice.reasons[name]}" if is_ours and name in choice.reasons else ""

    def text(name: str, value: Any) -> str:
        if name == "hindsight":
            return "replay_buffer_class=rlnb.HerReplayBuffer"
        is_schedule = name == "learning_rate" and isinstance(value, list)
        return (
            f"{name}=rlnb.LinearSchedule{tuple(value)}"
            if is_schedule
            else f"{name}={getattr(value, '__name__', None) or repr(value)}"
        )

    seed = f", seed={settings['seed']}" if "seed" in settings else ""
    seed += f", env_kwargs={settings['env_kwargs']!r}" if "env_kwargs" in settings else ""
    maker = "compile_env" if settings.get("compiled") else "make_vec_env"
    lines = [f"env = rlnb.{maker}({env}, n_envs={settings['n_envs']}{seed}){why('n_envs')}"]
    if options := settings["normalize"]:
        options = {"gamma": settings["gamma"]} | (options if isinstance(options, dict) else {})
        lines.append(
            f"env = rlnb.VecNormalize(env, {', '.join(text(*each) for each in options.items())}){why('normalize')}"
        )
    if "frame_stack" in settings:
        place = len(lines) if "gae_lambda" in ALGORITHMS[choice.algorithm]._declared else 1
        lines.insert(place, f"env = rlnb.VecFrameStack(env, {settings['frame_stack']})")
    lines += [f"model = {algorithm}({why('algorithm')}", f"    {policy!r},", "    env,"]
    own = ("n_envs", "normalize", "budget", "compiled", "policy", "env_kwargs", "frame_stack")
    lines += [f"    {text(name, value)},{why(name)}" for name, value in settings.items() if name not in own]
    return "\n".join([*lines, ")", f"rlnb.train(model, {settings['budget']:_}){why('budget')}"])
