"""Stopping background runs and closing widgets when their cell runs again or their model is replaced."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from rlnb.notebook.kernel import current_request, notebook_shell
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.env_setup import shares_envs
from rlnb.training.run import Run, live_runs


@dataclass
class _Origin:
    """Where a run was started. `cell` is the cell's id, or its source where the front end sends no ids."""

    cell: str
    execution: Any
    variable_names: set[str]


_origins: WeakKeyDictionary[Run, _Origin] = WeakKeyDictionary()
_widget_cells: dict[Any, str] = {}


def track_run(run: Run, shell: Any) -> None:
    _origins[run] = _Origin(
        _current_cell(shell), current_request(shell).get("header"), _variable_names(run.model, shell)
    )


def track_widget(widget: Any, shell: Any) -> None:
    _widget_cells[widget] = _current_cell(shell)


def untrack_widget(widget: Any) -> None:
    _widget_cells.pop(widget, None)


def _current_cell(shell: Any) -> str:
    if _before_cell not in shell.events.callbacks["pre_run_cell"]:
        shell.events.register("pre_run_cell", _before_cell)
    request = current_request(shell)
    metadata = request.get("metadata", {})
    cell_id = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
    return cell_id or request.get("content", {}).get("code", "")


def stop_runs_replaced_by(model: BaseAlgorithm, shell: Any) -> None:
    """Stop the runs that use this model or its env, or whose model had the same variable name in an earlier cell."""
    for run in live_runs():
        origin = _origins.get(run)
        if run.model is model:
            run.stop()
        elif shares_envs(run.model.env, model.env):
            _stop(run, "it was stepping the same env")
        elif (
            origin
            and origin.execution != current_request(shell).get("header")
            and origin.variable_names & _variable_names(model, shell)
        ):
            _stop(run, "a new model has replaced the one it was training")


def _before_cell(_: object) -> None:
    cell = _current_cell(notebook_shell())
    for widget in [widget for widget, origin in _widget_cells.items() if origin == cell]:
        widget._discard()
    for run in live_runs():
        if run in _origins and _origins[run].cell == cell:
            _stop(run, "its cell is running again")


def _stop(run: Run, reason: str) -> None:
    run.stop()
    print(f"Stopped an earlier background run at {run.model.num_timesteps:,} steps, because {reason}.")


def _variable_names(model: BaseAlgorithm, shell: Any) -> set[str]:
    # Names with a leading underscore belong to IPython's output cache.
    return {name for name, value in list(shell.user_ns.items()) if value is model and not name.startswith("_")}
