"""Reading a model's file, of rlnb's or SB3's, and applying what `load` was given to its stored settings."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from rlnb.checkpoints.archive import File, path_to_read, read_state, reading
from rlnb.checkpoints.consistency import check_model
from rlnb.checkpoints.parameters import WeightsMismatchError
from rlnb.checkpoints.values import class_names
from rlnb.checkpoints.weight_limit import TooManyWeightsError, building_at_most
from rlnb.checkpoints.zips import open_zip
from rlnb.compat.sb3_files.adapting import own_recipe
from rlnb.compat.sb3_files.model_zip import is_sb3_file, read_sb3_file
from rlnb.errors import UsageError, notice, suggest

Model = TypeVar("Model")


def read_model(path: File) -> dict[str, Any]:
    with reading(path_to_read(path, ".zip"), "model") as file, open_zip(file) as archive:
        if not is_sb3_file(archive):
            return read_state(archive, "model")
        check_model(state := read_sb3_file(archive, open_zip))
        return state


@contextmanager
def errors_as_damage() -> Iterator[None]:
    """Where only a file's values are handled, any error but rlnb's own means that one is not what it should be."""
    try:
        yield
    except UsageError:
        raise
    except MemoryError as error:
        raise UsageError(f"This checkpoint is damaged, or needs more memory than there is ({error}).") from None
    except (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"This checkpoint is damaged ({type(error).__name__}: {error}). Try another copy.") from error


def build_for_weights(build: Callable[[], Model], weights: dict[str, Any], classes: Collection[type]) -> Model:
    """Call a constructor that uses `classes`, and stop it if the networks grow far beyond the stored weights."""
    is_stock = all(str(getattr(each, "__module__", "")).startswith("rlnb.") for each in classes)
    try:
        # Code of the user's may build a large network and keep only a part of it.
        with building_at_most(weights, spare=2**20 if is_stock else 2**29):
            return build()
    except (TooManyWeightsError, MemoryError, RuntimeError, TypeError) as error:
        is_size = isinstance(error, TooManyWeightsError | MemoryError) or re.search("alloc|[oO]verflow", str(error))
        if isinstance(error, UsageError) or not (is_size or is_stock):
            raise
        raise WeightsMismatchError(
            f"The settings do not fit this checkpoint's weights, or this machine ({error}). Check any "
            "policy_kwargs or n_steps given to load. Otherwise the file is damaged: try another copy."
        ) from error


def split_custom_objects(
    custom_objects: dict[str, Any], state: dict[str, Any], hyperparameters: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Into values that replace stored ones, and classes by name."""
    with errors_as_damage():
        names = set(class_names([state["class"], state["recipe"]]))
    given = dict(custom_objects)
    # SB3's users pass zeros here to get round schedules that would not unpickle.
    dummies = [name for name in ("lr_schedule", "clip_range") if name in given and _is_zero(given[name])]
    if dummies:
        notice(f"The stored schedules load without help, so they are kept in place of {' and '.join(dummies)} = 0.")
        given = {name: value for name, value in given.items() if name not in dummies}
    if "lr_schedule" in given:
        given["learning_rate"] = given.pop("lr_schedule")
    # The same dict is often passed for every algorithm, so a name that only another one has is let through.
    given = {name: value for name, value in given.items() if name != "clip_range" or name in hyperparameters}
    given.pop("exploration_schedule", None)  # Also passed to get round a pickle. The stored settings rebuild it.
    for name in given.keys() - {*state["recipe"], *hyperparameters, *names}:
        raise UsageError(
            f"custom_objects names {name!r}, which is not in this file. {suggest(name, [*state['recipe'], *names])}"
        )
    if "sb3" in state:  # Its other attributes, such as _last_obs, are never used, so need no stand-in.
        used = {*names, *hyperparameters, *own_recipe(state, hyperparameters)}
        given = {name: value for name, value in given.items() if name in used}
    return {k: v for k, v in given.items() if k not in names}, {k: v for k, v in given.items() if k in names}


def _is_zero(value: Any) -> bool:
    return all(value(progress) == 0 for progress in (0.0, 0.5, 1.0)) if callable(value) else value == 0
