"""What the checks look at, and what they give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlnb.diagnosis.progress import Progress
from rlnb.diagnosis.steps import Steps

# With fewer steps than this, a statistic of them says little.
FEWEST_STEPS = 200
NEEDS_STEPS = "it needs an env to probe, or a buffer with more steps"


class Skipped(Exception):
    """A check lacks what it needs. The message says what."""


class Plot(NamedTuple):
    """A line, or bars if `xs` are names. `level` is a threshold to draw across it."""

    xs: Any
    ys: Any
    x_label: str
    y_label: str
    level: float | None = None
    is_logarithmic: bool = False


@dataclass(frozen=True)
class Change:
    """A fix that needs no edit of the env. `wrapper` goes around each env, outside its monitor."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    normalize: Mapping[str, bool] = field(default_factory=dict)
    wrapper: Callable[[Any], Any] | None = None
    n_stack: int = 1
    algorithm: str | None = None


@dataclass
class Finding:
    """
    Attributes:
        code: The cause, such as "reward-scale". docs/troubleshooting.md explains each.
        evidence: What shows it, in this run's numbers.
        fix: Lines to paste.
    """

    code: str
    evidence: str
    fix: str
    # From 0 to 1. A cause ranks above its symptoms, and a proof above a statistic.
    _weight: float = field(repr=False)
    _plot: Plot | None = field(default=None, repr=False)
    _change: Change | None = field(default=None, repr=False)


@dataclass
class Replays:
    """What the env gave from one seed, as (observations and rewards of each step) for each attempt."""

    # With different random actions. A list of such pairs, one for each seed.
    by_actions: list[tuple[np.ndarray, np.ndarray]]
    # With the same actions, before and after other episodes. None if resets alone already differ.
    by_history: tuple[np.ndarray, np.ndarray] | None


@dataclass
class Evidence:
    """A copy of all that is known of a run. `played` has the trained policy's steps, and `others` more random ones."""

    algorithm: str
    settings: dict[str, Any]
    action_space: spaces.Space
    history: dict[str, tuple[np.ndarray, np.ndarray]]
    progress: Progress
    # Episodes so far that were truncated, or None if that was not recorded.
    truncations: int | None
    played: Steps | None
    others: Steps | None
    replays: Replays | None
    values: np.ndarray | None
    names: dict[tuple[Any, int], str]
    # Adam and RMSprop move a weight by about their rate in a step. None for any other optimiser.
    rate: float | None
    optimizer_steps: int
    initial_weight: float
    scales_rewards: bool
    has_memory: bool
    ignores_masks: bool

    @property
    def gamma(self) -> float:
        return float(self.settings["gamma"])

    @property
    def is_on_policy(self) -> bool:
        return "gae_lambda" in self.settings

    @property
    def samples(self) -> list[Steps]:
        return [each for each in (self.played, self.others) if each is not None and len(each) >= FEWEST_STEPS]

    def steps(self) -> Steps:
        if not self.samples:
            raise Skipped(NEEDS_STEPS)
        return self.samples[0]

    def episodes(self) -> Progress:
        if not self.progress.is_known:
            raise Skipped("too few episodes have ended")
        return self.progress

    def series(self, name: str) -> np.ndarray:
        return self.history[name][1] if name in self.history else np.zeros(0)

    def curve(self, name: str, label: str, level: float | None = None, is_logarithmic: bool = False) -> Plot | None:
        if name not in self.history:
            return None
        steps, values = self.history[name]
        return Plot(steps, values.clip(min=1e-6) if is_logarithmic else values, "steps", label, level, is_logarithmic)

    def with_settings(self, **settings: Any) -> tuple[str, Change]:
        listed = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        return f"model = rlnb.{self.algorithm}(model.policy_class, env, {listed})  # and your other settings", Change(
            settings
        )
