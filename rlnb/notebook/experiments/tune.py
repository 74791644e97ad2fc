"""`rlnb.tune`: a hyperparameter search, followed by a check of the best settings on fresh seeds."""

import html
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from rlnb import checks
from rlnb.experiments.backends import choose_backend
from rlnb.experiments.results import Failure
from rlnb.experiments.search import Search, quiet_optuna
from rlnb.experiments.search_spaces import Space
from rlnb.notebook.experiments.compare import Results, forward_warnings, run_comparison
from rlnb.notebook.experiments.execution import resumable, run_with_progress
from rlnb.notebook.experiments.failures import failures_html
from rlnb.notebook.experiments.progress import Progress, search_progress, search_title, settings_text
from rlnb.notebook.formatting import format_score


class Tuning:
    """The result of `rlnb.tune`.

    Attributes:
        best_settings: What the space gave for the best trial, such as the arguments for the algorithm.
        make_model: A function `(env, seed) -> model` with those settings, and so a variant for `compare`.
        study: The Optuna study.
        check: The `Results` of "tuned" and "default" on seeds that the search did not use, or None without a check.
        failures: The trials that failed, each with its number as its `label`.
    """

    def __init__(self, search: Search, check: Results | None) -> None:
        # `make_model` is not a method, so that it can be sent to a worker without the study.
        self._search, self.make_model = search, search.best_recipe()
        self.best_settings, self.study, self.check = deepcopy(self.make_model.settings), search.study, check
        self.failures = [
            Failure(str(number), trial.seed, trial.record.error, trial.record.traceback)
            for number, trial in search.trials.items()
            if trial.record.state == "failed"
        ]

    def plot(self) -> Any:
        """A matplotlib figure of the trials, of their scores against each parameter, and of the check."""
        from rlnb.notebook.experiments.plots import search_figure
        from rlnb.notebook.figures import pyplot_figure

        now = search_progress(self._search)
        return search_figure(pyplot_figure, now, [now["title"]], self.study, self.check)

    def _lines(self) -> list[str]:
        best = self._search.trials[number := self.study.best_trial.number]
        return [
            f"Trial {number} scored {format_score(best.record.score)}, with {settings_text(best.settings)}.",
            "The best of many noisy scores is optimistic. "
            + ("On seeds that the search did not use:" if self.check else "It has not been checked on other seeds."),
        ]

    def __repr__(self) -> str:
        failures = [failure["headline"] for failure in search_progress(self._search)["failures"]]
        check = repr(self.check).splitlines()[1:] if self.check else []
        return "\n".join([search_title(self._search), *failures, *self._lines(), *check])

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in self._lines())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="max-width: 700px">{lines}</div>'
            + (self.check._repr_html_() if self.check else "")
            + failures_html(search_progress(self._search)["failures"])
        )


def tune(
    algo: str | type,
    env: Any,
    *,
    n_trials: int,
    total_timesteps: int,
    space: Space | None = None,
    folder: Any = None,
    backend: str = "processes",
    n_workers: int | None = None,
    n_eval_episodes: int = 10,
    check_seeds: int = 5,
    seed: int = 0,
    ray_options: dict[str, Any] | None = None,
    callback: Callable[..., Any] | None = None,
) -> Tuning:
    """Search for settings with Optuna, in parallel and under a live view. Then check the best against the defaults.

    A trial that falls behind is pruned. After an interrupt, the same call runs only what is missing.

    Args:
        algo: An algorithm's name or class, which may be a subclass of your own.
        env: An id, an env class, or a function that makes an env.
        n_trials: How many trials in all, including those already in `folder`.
        total_timesteps: The steps that a trial trains for, unless it is pruned.
        space: A function from an Optuna trial to a dict of the algorithm's arguments, which may also have `n_envs`,
            `normalize` and `policy`. Each algorithm has a default.
        folder: Store the study here, or resume the one that is already there.
        backend, n_workers, n_eval_episodes, ray_options: As for `compare`.
        check_seeds: On how many fresh seeds the best settings and the defaults are trained again. 0 skips the check.
        seed: For the sampler. Trial `k` trains with `seed + k`.
        callback: A function that makes each run's callback, which may take `seed`.
    """
    check_seeds = checks.whole("check_seeds", check_seeds)
    search = Search(algo, env, n_trials, total_timesteps, space, folder, seed, n_eval_episodes, callback)

    def picture(now: Progress) -> bytes:
        from rlnb.notebook.experiments.plots import final_picture

        return final_picture(now)

    with choose_backend(backend, n_workers, ray_options) as chosen, quiet_optuna():
        chosen.require_sendable("The algorithm or the env's function", (search.algorithm, env, callback))
        search.resume()
        with resumable(search) as unfinished:
            run_with_progress(search, chosen, partial(search_progress, search), picture)
            forward_warnings(("In the trials", trial.record) for trial in search.trials.values())
            if not check_seeds:
                return Tuning(search, None)
            unfinished.append(check := search.check(check_seeds))
            return Tuning(search, run_comparison(check, chosen))
