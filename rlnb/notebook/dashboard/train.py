"""`rlnb.train`: training under a live dashboard."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import FrameType
from typing import Any

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.metrics.episode_metrics import metric_ways
from rlnb.notebook import cell_reruns
from rlnb.notebook.arguments import require_model
from rlnb.notebook.dashboard.baselines import WithBaselines
from rlnb.notebook.kernel import notebook_shell, static_mode
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.callbacks.base import as_callback
from rlnb.training.run import Display, Run

# `learn` checks these too, but only after any earlier run has been stopped to make way for it.
_LEARN_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "callback": lambda _, callback: as_callback(callback),
    "log_interval": checks.optional(checks.count),
    "progress_bar": checks.flag,
    "reset_num_timesteps": checks.flag,
}


def train(
    model: BaseAlgorithm,
    total_timesteps: int | None = None,
    *,
    background: bool = False,
    preview_env: Any = None,
    baselines: Mapping[str, Any] | None = None,
    metrics: Any = None,
    **learn_kwargs: Any,
) -> Run:
    """Train under a live dashboard, which a picture replaces at the end. In a script, under a tqdm bar.

    Interrupt pauses the training, and `rlnb.train(model)` resumes it.

    Args:
        model: An rlnb model.
        total_timesteps: How many more steps to train. None finishes the current budget, or a preset's.
        background: Return at once and train in a thread, with Pause, Resume and Stop buttons and sliders.
        preview_env: An id, function or env in which to show the policy playing, or False for no preview.
            By default, a copy of the training env if that is one of Gymnasium's own.
        baselines: Labels, each with a return or a policy to draw as a level line. A policy plays ten episodes first, in
            `preview_env` or else in the training env.
        metrics: Keys of `info` to sum over each episode, log and draw, or a dict of keys and "sum", "mean", "max" or
            "last". The model keeps them for later runs, and [] ends that.
        learn_kwargs: Passed to `model.learn`, such as `callback` and `tb_log_name`.
    """
    require_model("rlnb.train", model)
    background = checks.flag("background", background)
    checks.optional(checks.whole)("total_timesteps", total_timesteps)
    checks.known_keywords("rlnb.train", learn_kwargs, model.learn, reserved=["total_timesteps"])
    for name in learn_kwargs.keys() & _LEARN_CHECKS.keys():
        _LEARN_CHECKS[name](name, learn_kwargs[name])
    if total_timesteps is None and not model._budget.total:
        total_timesteps = model.budget
        if total_timesteps is None:
            raise UsageError("This model has no run to resume. Give a number of steps: rlnb.train(model, 100_000).")
    if total_timesteps is None and (refused := sorted(learn_kwargs.keys() - {"callback", "progress_bar"})):
        raise UsageError(f"{refused[0]} belongs to a new budget. Leave it out, or give a number of steps.")

    ways, shell = metric_ways("metrics", metrics), notebook_shell()
    display = _display(shell, model, preview_env, learn_kwargs)
    cell_reruns.stop_runs_replaced_by(model, shell)
    if metrics is not None:
        model._report.set_metrics(ways)
    if baselines is not None:
        display = WithBaselines(display, model, baselines, preview_env)
    if total_timesteps is None:
        learn = partial(model.resume, **learn_kwargs)
    else:
        learn_kwargs.setdefault("reset_num_timesteps", model.num_timesteps == 0)
        learn = partial(model.learn, total_timesteps, **learn_kwargs)
    run = Run(model, display, background)
    try:
        run._start(learn)
    except KeyboardInterrupt as interrupt:
        if model._has_work():
            steps, total, _ = run._progress()
            line = f"Paused at {steps:,} of {total:,} steps. Call {_call_again(sys._getframe(1), model)} to resume."
            # IPython shows this in place of a traceback.
            interrupt._render_traceback_ = lambda: [line]  # type: ignore[attr-defined]
            interrupt.args = (line,)
        raise
    if background and shell is not None:
        cell_reruns.track_run(run, shell)
    return run


def _call_again(caller: FrameType, model: BaseAlgorithm) -> str:
    """The call that resumes the run, with the user's own name for the model."""
    names = [
        name
        for name, value in (caller.f_globals | dict(caller.f_locals)).items()
        if value is model and name[0].isalpha()
    ]
    # Of several names, the calling code is likely to have used the one that was meant.
    names.sort(key=lambda name: name not in caller.f_code.co_names + caller.f_code.co_varnames)
    return f"rlnb.train({names[0]})" if names else "rlnb.train on the same model"


def _display(shell: Any, model: BaseAlgorithm, preview_env: Any, learn_kwargs: dict[str, Any]) -> Display:
    if shell is not None:
        from rlnb.notebook.dashboard.dashboard import Dashboard, StaticDashboard

        return StaticDashboard() if static_mode() else Dashboard(model, preview_env)
    if preview_env is not None and preview_env is not False:
        notice("preview_env is for the dashboard, which only a notebook shows. rlnb.record saves an episode as a file.")
    from rlnb.notebook.dashboard.terminal import TerminalBar

    # Turn off the progress bar of `learn`, because two bars would overwrite each other.
    shown = bool(learn_kwargs.get("progress_bar", True))
    learn_kwargs["progress_bar"] = False
    return TerminalBar(shown)
