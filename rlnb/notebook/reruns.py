"""Stopping background runs that a notebook has moved on from, so that none trains on unseen."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from rlnb.training.evaluation import shares_envs
from rlnb.training.run import Run, live_runs


@dataclass
class _Origin:
    """Where a run was started. `cell` is the cell's id, or its source where the front end sends no ids."""

    cell: str
    execution: Any
    names: set[str]


_origins: WeakKeyDictionary[Run, _Origin] = WeakKeyDictionary()


def remember(run: Run, shell: Any) -> None:
    request = _request(shell)
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code", "")
    _origins[run] = _Origin(cell, request.get("header"), _names(run.model, shell))
    if _before_cell not in shell.events.callbacks["pre_run_cell"]:
        shell.events.register("pre_run_cell", _before_cell)


def stop_runs_replaced_by(model: Any, shell: Any) -> None:
    """Stop the runs on this model, on its env, and on a model whose variable it has taken since an earlier cell."""
    for run in live_runs():
        origin = _origins.get(run)
        if run.model is model:
            run.stop()
        elif shares_envs(run.model.env, model.env):
            _stop(run, "it was stepping the same env")
        elif origin and origin.execution != _request(shell).get("header") and origin.names & _names(model, shell):
            _stop(run, "this model has replaced its one")


def _before_cell(info: Any) -> None:
    for run in live_runs():
        if run in _origins and _origins[run].cell == (getattr(info, "cell_id", None) or info.raw_cell):
            _stop(run, "its cell is running again")


def _stop(run: Run, reason: str) -> None:
    run.stop()
    print(f"Stopped an earlier background run at {run.model.num_timesteps:,} steps, because {reason}.")


def _request(shell: Any) -> dict[str, Any]:
    return shell.kernel.get_parent() or {}


def _names(model: Any, shell: Any) -> set[str]:
    # Names with an underscore are IPython's own record of outputs.
    return {name for name, value in list(shell.user_ns.items()) if value is model and not name.startswith("_")}
