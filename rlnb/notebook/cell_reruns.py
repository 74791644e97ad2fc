"""Ending the background runs and widgets that a notebook has moved on from, so that none goes on unseen."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from rlnb.notebook.kernel import current_request
from rlnb.training.evaluation import shares_envs
from rlnb.training.run import Run, live_runs


@dataclass
class _Origin:
    """Where a run was started. `cell` is the cell's id, or its source where the front end sends no ids."""

    cell: str
    execution: Any
    names: set[str]


_origins: WeakKeyDictionary[Run, _Origin] = WeakKeyDictionary()
_cells_of_views: dict[Any, str] = {}


def remember(run: Run, shell: Any) -> None:
    _origins[run] = _Origin(_watched_cell(shell), current_request(shell).get("header"), _names(run.model, shell))


def remember_view(view: Any, shell: Any) -> None:
    _cells_of_views[view] = _watched_cell(shell)


def forget_view(view: Any) -> None:
    _cells_of_views.pop(view, None)


def _watched_cell(shell: Any) -> str:
    if _before_cell not in shell.events.callbacks["pre_run_cell"]:
        shell.events.register("pre_run_cell", _before_cell)
    request = current_request(shell)
    return request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code", "")


def stop_runs_replaced_by(model: Any, shell: Any) -> None:
    """Stop the runs on this model, on its env, and on a model whose variable it has taken since an earlier cell."""
    for run in live_runs():
        origin = _origins.get(run)
        if run.model is model:
            run.stop()
        elif shares_envs(run.model.env, model.env):
            _stop(run, "it was stepping the same env")
        elif (
            origin and origin.execution != current_request(shell).get("header") and origin.names & _names(model, shell)
        ):
            _stop(run, "this model has replaced its one")


def _before_cell(info: Any) -> None:
    cell = getattr(info, "cell_id", None) or info.raw_cell
    for view in [view for view, origin in _cells_of_views.items() if origin == cell]:
        view._discard()
    for run in live_runs():
        if run in _origins and _origins[run].cell == cell:
            _stop(run, "its cell is running again")


def _stop(run: Run, reason: str) -> None:
    run.stop()
    print(f"Stopped an earlier background run at {run.model.num_timesteps:,} steps, because {reason}.")


def _names(model: Any, shell: Any) -> set[str]:
    # Names with an underscore are IPython's own record of outputs.
    return {name for name, value in list(shell.user_ns.items()) if value is model and not name.startswith("_")}
