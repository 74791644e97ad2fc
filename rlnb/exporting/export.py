"""`rlnb.export`: writes a policy that maps raw observations to env actions, and verifies it against the model."""

import importlib
import os
import tempfile
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rlnb.checkpoints.archive import replacing
from rlnb.errors import UsageError, notice, suggest
from rlnb.exporting.exportable import Exportable, Input
from rlnb.nets.outputs import float_bounds
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, categories, map_arrays, map_leaves
from rlnb.vec.transforms import rescale

if TYPE_CHECKING:
    from rlnb.training.agent.base import BaseAlgorithm

# Each module has `write`, `runner` and `usage`, and is imported only when it is needed.
FORMATS = {".onnx": "onnx_format", ".pt2": "torch_format", ".py": "numpy_format"}
CHECKED_OBSERVATIONS = 128
# A fraction of half a Box's range. Runtimes sum in different orders, which usually causes differences near 1e-6.
TOLERANCE = 1e-3
# The share of an integer Box's values that may lie so near a half that two runtimes round them apart.
ROUNDING_TIES = 0.01


class ExportMismatchError(UsageError, RuntimeError):
    """The written file did not act as the model does."""


@dataclass(frozen=True)
class Export:
    """What `rlnb.export` wrote. `usage` is Python that runs it on one observation, `obs`."""

    path: Path
    largest_difference: float
    usage: str
    _notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        summary = (
            f"Wrote {self.path}. On {CHECKED_OBSERVATIONS} observations, its largest difference from model.act is "
            f"{self.largest_difference:.2g}."
        )
        return "\n".join([summary, *self._notes])


def export(model: "BaseAlgorithm", path: str | os.PathLike[str]) -> Export:
    """Write the deterministic policy, with normalisation, channel order and action bounds inside, for any batch size.

    The suffix picks the format: `.onnx`, `.pt2`, or for MLP policies `.py`, which needs only NumPy. The file is first
    run against `model.act`. If they differ this raises, and writes nothing. `RescaleAction` is inside too, and the
    report names the env's other wrappers, which are not.
    """
    if not hasattr(model, "_stateful_parts") or not isinstance(path, str | os.PathLike):
        raise UsageError(
            f"export takes a model and a path: export(model, 'policy.onnx'). It got {model!r:.40} and {path!r:.40}."
        )
    target = Path(os.path.expanduser(path))
    if target.suffix not in FORMATS:
        raise UsageError(f"The suffix of {os.fspath(path)!r} must name a format. {suggest(target.suffix, FORMATS)}")
    writer = importlib.import_module(f"rlnb.exporting.{FORMATS[target.suffix]}")
    with model._control.hold(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        module, draft, generator = Exportable(model), Path(folder, f"policy{target.suffix}"), np.random.default_rng(0)
        parts = iter(module.inputs)
        batch = map_leaves(lambda _: _observations(next(parts), generator), module.raw_space)
        with warnings.catch_warnings(action="ignore"):  # torch's exporters warn about their own internals.
            writer.write(module, map_arrays(lambda array: array[:2].copy(), batch), _metadata(model, module), draft)
            difference = _largest_difference(model, module, writer.runner(module, draft), batch)
        with replacing(target) as file:
            file.write(draft.read_bytes())
    cautions = module.wrappers.warnings() + [
        f"Not in the file: your {name}(). It changed none of the checked actions, but the file lacks it where it does."
        for name in _overrides(model, traced=target.suffix != ".py")
    ]
    for caution in cautions:
        notice(f"{target.name}: {caution}")
    notes = (*cautions, *module.wrappers.reminders())
    comments = [f"# {line}" for note in notes for line in textwrap.wrap(note, 80)]
    return Export(target, difference, "\n".join([*comments, writer.usage(module, target)]), notes)


def _overrides(model: "BaseAlgorithm", traced: bool = True) -> list[str]:
    """The user's own methods on the way to an action that a file cannot hold. Tracing does follow `_predict`."""
    found = [name for name in ("act", "predict") if is_overridden(model, name)]
    of_policy = ["predict"] if traced else ["predict", "_predict"]
    return found + [f"policy.{name}" for name in of_policy if is_overridden(model.policy, name)]


def _observations(part: Input, generator: np.random.Generator) -> np.ndarray:
    """Test observations, drawn from the normaliser's statistics if any, with some outliers that get clipped."""
    space, shape = part.space, (CHECKED_OBSERVATIONS, *part.space.shape)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return (generator.integers(categories(space).reshape(space.shape), size=shape) + space.start).astype(
            space.dtype
        )
    if isinstance(space, spaces.MultiBinary):
        return generator.integers(2, size=shape).astype(space.dtype)
    low, high = space.low.astype(float), space.high.astype(float)
    bounded = np.abs([low, high]).max(axis=0) < 1e6
    values = np.where(
        bounded,
        generator.uniform(np.where(bounded, low, 0), np.where(bounded, high, 1), shape),
        generator.normal(size=shape),
    )
    if (scaling := part.scaling) is not None:
        mean, std = (scaling.repeated(each) for each in (scaling.mean, scaling.std))
        values[8:] = mean + std * generator.normal(size=shape)[8:]
        values[8:16] = mean + 20 * (values[8:16] - mean)
    values = values.clip(low, high).astype(space.dtype)
    if scaling is not None and scaling.frames > 1:
        np.split(values, scaling.frames, scaling.axis)[0][-8:] = 0
    return values


def _largest_difference(
    model: "BaseAlgorithm", module: Exportable, run: Callable[[Obs], np.ndarray], batch: Obs
) -> float:
    expected, space = np.asarray(model.act(batch)), module.action_space
    if module.wrappers.rescaled_to is not None:
        expected = rescale(expected, model.action_space, space)
    got = np.concatenate([run(map_arrays(itemgetter(rows), batch)) for rows in (slice(1), slice(1, None))])
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        raise _mismatch(model, f"it gives {got.dtype} {got.shape} for {expected.dtype} {expected.shape}")
    differences = np.abs(got.astype(float) - expected)
    if isinstance(space, spaces.Box):
        low, high = float_bounds(space)
        radius = high / 2 - low / 2
        if not module.policy.squash_output and module.wrappers.rescaled_to is None:
            # Bounds far beyond every action would let any file pass.
            radius = np.minimum(radius, max(1, np.abs(expected.astype(float)).max()))
        agrees = differences <= TOLERANCE * radius
        if got.dtype.kind == "f":  # In a narrow range far from 0, neighbouring floats are further apart than that.
            agrees |= np.nextafter(got, expected) == expected
        elif (~agrees).mean() <= ROUNDING_TIES:
            agrees |= differences == 1
    else:
        # Rounding decides between two tied actions. A tie is accepted if a tiny change flips the model's choice too.
        for factor in (1 - 1e-5, 1 + 1e-5) if differences.any() else ():
            nudged = map_arrays(lambda array, by=factor: array * by if array.dtype.kind == "f" else array, batch)  # type: ignore[misc]
            differences[model.act(nudged) == got] = 0
        agrees = differences == 0
    if not agrees.all():
        raise _mismatch(model, f"the largest difference is {differences.max():.3g}")
    return float(differences.max())


def _mismatch(model: "BaseAlgorithm", finding: str) -> ExportMismatchError:
    if overrides := _overrides(model):
        fix = (
            f"The model has an overridden {overrides[0]}(), which no export follows. Write that logic with torch in "
            "the policy's _predict(), which .onnx and .pt2 files hold, or export a model without it."
        )
    else:
        fix = "Look for layers that draw random numbers or keep state. A .py file also lacks your own _predict()."
    return ExportMismatchError(f"The export does not act as the model does: {finding}. Nothing was written. {fix}")


def _described(space: Any) -> dict[str, Any]:
    fields = {"type": type(space).__name__, "shape": list(space.shape), "dtype": space.dtype.name}
    for name in ("low", "high", "n", "nvec", "start"):
        if hasattr(space, name):
            values = np.asarray(getattr(space, name))
            if name in ("low", "high") and (values == values.flat[0]).all():
                values = values.flat[0]
            fields[name] = np.ma.masked_invalid(values).tolist()  # JSON has no infinity, so that bound is null.
    return fields


def _metadata(model: "BaseAlgorithm", module: Exportable) -> dict[str, Any]:
    return {
        "algorithm": type(model).__name__,
        "env_id": (model._env_recipe or {}).get("id"),
        "observation_space": {part.name: _described(part.space) for part in module.inputs},
        "action_space": _described(module.action_space),
        **module.wrappers.metadata(),
        "normalized": any(part.scaling is not None for part in module.inputs),
    }
