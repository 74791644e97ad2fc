"""Testing a diagnosis: the present set-up and each of its fixes, as the variants of a comparison."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

from gymnasium import spaces

from rlnb.algorithms.loading import algorithm_named
from rlnb.diagnosis.evidence import Change, Finding
from rlnb.envs.old_gym import is_env
from rlnb.errors import UsageError
from rlnb.notebook.experiments.compare import Results, compare
from rlnb.notebook.formatting import format_score
from rlnb.notebook.stepping.env_copies import CannotCopyError, copy_envs
from rlnb.notebook.stepping.env_runner import env_of_model
from rlnb.vec.make import as_vec_env, make_vec_env
from rlnb.vec.recipe import Recipe, with_missing_wrappers
from rlnb.vec.wrappers.normalize import VecNormalize
from rlnb.vec.wrappers.observations import VecFrameStack

PRESENT = "as it is"
# A fix has helped if a run with it beats one without at least this often. With three seeds, 8 pairs in 9.
CLEARLY = 0.85


class TriedFixes(Results):
    """`Results`, which also say which fixes helped.

    Attributes:
        helped: Their codes, the best first.
    """

    @property
    def helped(self) -> list[str]:
        better = [code for code in self.scores if code != PRESENT and self.probability(code, PRESENT).value >= CLEARLY]
        return sorted(better, key=lambda code: -self.iqm(code).value)

    def _cautions(self) -> list[str]:
        before = format_score(self.iqm(PRESENT).value)
        lines = [
            f"The fix for {code} helped: {format_score(self.iqm(code).value)} against {before}." for code in self.helped
        ]
        if others := [code for code in self.scores if code not in (PRESENT, *self.helped)]:
            lines.append(
                f"No clear gain from the fix for {', '.join(others)}." if lines else "None of the fixes clearly helped."
            )
        return lines + super()._cautions()


@dataclass
class Variant:
    """A model's set-up as plain values, with a change."""

    algorithm: Any
    policy: Any
    settings: dict[str, Any]
    n_envs: int
    recipe: Recipe | None
    normalize: dict[str, Any] | None
    change: Change

    def __call__(self, env: Any, seed: int) -> Any:
        change, algorithm, policy, settings = self.change, self.algorithm, self.policy, deepcopy(self.settings)
        env = make_vec_env(env, self.n_envs, seed, wrapper_class=change.wrapper)
        env = env if self.recipe is None else with_missing_wrappers(env, self.recipe)
        if change.algorithm is not None:
            algorithm, is_dict = algorithm_named(change.algorithm), isinstance(env.observation_space, spaces.Dict)
            policy = next(name for name in algorithm.policy_aliases if name.startswith("Multi" if is_dict else "Mlp"))
            kept = algorithm._declared.keys() - {"policy_kwargs"} if "gae_lambda" in settings else {"gamma"}
            settings = {name: value for name, value in settings.items() if name in kept}
        settings |= change.settings
        if change.n_stack > 1:
            env = VecFrameStack(env, change.n_stack)
        if self.normalize is not None or change.normalize:
            options: Any = (self.normalize or {"norm_obs": False, "norm_reward": False}) | dict(change.normalize)
            if options["norm_obs"] and isinstance(space := env.observation_space, spaces.Dict):
                boxes = [key for key in space if isinstance(space[key], spaces.Box)]
                options["norm_obs_keys"] = options.get("norm_obs_keys") or boxes
            if "gamma" in change.settings or self.normalize is None:
                options["gamma"] = settings["gamma"]
            env = VecNormalize(env, **options)
        return algorithm(policy, env, **settings | {"seed": seed, "tensorboard_log": None, "verbose": 0})


def _maker(model: Any, env: Any) -> Any:
    if isinstance(env, str) or (callable(env) and not is_env(env)):
        return env
    try:
        source = env_of_model(model, requested=False) if env is None else env
        return partial(
            deepcopy, copy_envs(as_vec_env(source() if isinstance(source, partial) else source), 1, False)[0]
        )
    except CannotCopyError as reason:
        raise UsageError(
            f"Each run needs an env of its own, and this one cannot be copied: {reason}. "
            "Give a class or function that makes one: try_fixes(env)."
        ) from None


def try_fixes(
    model: Any, env: Any, findings: list[Finding], seeds: Any, steps: int, options: dict[str, Any]
) -> Results:
    changes = {finding.code: finding._change for finding in findings if finding._change is not None}
    if not changes:
        left = (
            f"The fix for {', '.join(each.code for each in findings)} is yours to make."
            if findings
            else "There is no finding."
        )
        raise UsageError(f"There is no fix that can be tried without editing the env or training longer. {left}")
    normalize = None if model._normalizer is None else model._normalizer._state()["settings"] | {"training": True}
    settings = model._changed_settings() | {"gamma": model.gamma}
    variant = partial(Variant, type(model), model.policy_class, settings, model.n_envs, model._env_recipe, normalize)
    variants = {label: variant(change) for label, change in {PRESENT: Change(), **changes}.items()}
    results = compare(variants, _maker(model, env), seeds=seeds, total_timesteps=steps, **options)
    return TriedFixes(results._records, results._conditions, results._folder)
