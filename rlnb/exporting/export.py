"""`rlnb.export`: writes a policy that maps raw observations to env actions, and verifies it against the model."""

import importlib
import os
import tempfile
import textwrap
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlnb.checkpoints.archive import replacing
from rlnb.errors import UsageError, notice, suggest
from rlnb.exporting.exportable import Exportable
from rlnb.exporting.verification import CHECKED_OBSERVATIONS, Trial, overrides_in
from rlnb.exporting.verification import ExportMismatchError as ExportMismatchError

if TYPE_CHECKING:
    from rlnb.training.agent.base import BaseAlgorithm

# Each module has `write`, `runner` and `usage`, and is imported only when it is needed.
FORMATS = {".onnx": "onnx_format", ".pt2": "torch_format", ".py": "numpy_format"}
_REMINDERS = {
    "action_mask": "action_mask is true for each legal action, as the env's action_masks() gives it.",
    "state": "Pass each state on to the next call, and start it again with each episode.",
}


@dataclass(frozen=True)
class Export:
    """What `rlnb.export` wrote. `usage` is Python that runs it on one observation, `obs`."""

    path: Path
    largest_difference: float
    usage: str
    _notes: tuple[str, ...] = ()
    _checked: int = CHECKED_OBSERVATIONS

    def __repr__(self) -> str:
        summary = (
            f"Wrote {self.path}. On {self._checked:,} observations, its largest difference from model.act is "
            f"{self.largest_difference:.2g}."
        )
        return "\n".join([summary, *self._notes])


def export(model: "BaseAlgorithm", path: str | os.PathLike[str]) -> Export:
    """Write the deterministic policy, with normalisation, channel order and action bounds inside, for any batch size.

    The suffix picks the format: `.onnx`, `.pt2`, or for MLP policies `.py`, which needs only NumPy. The file is first
    run against `model.act`. If they differ this raises, and writes nothing. `RescaleAction` is inside too, and the
    report names the env's other wrappers, which are not. A policy with masks or memory takes those as inputs too.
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
        module, draft = Exportable(model), Path(folder, f"policy{target.suffix}")
        trial = Trial(model, module)
        with warnings.catch_warnings(action="ignore"):  # torch's exporters warn about their own internals.
            writer.write(module, trial.example(), _metadata(model, module), draft)
            difference = trial.largest_difference(writer.runner(module, draft))
        with replacing(target) as file:
            file.write(draft.read_bytes())
    cautions = module.wrappers.warnings() + [
        f"Not in the file: your {name}(). It changed none of the checked actions, but the file lacks it where it does."
        for name in overrides_in(model, traced=target.suffix != ".py")
    ]
    for caution in cautions:
        notice(f"{target.name}: {caution}")
    notes = (*cautions, *module.wrappers.reminders(), *(_REMINDERS[name] for name in module.other_inputs))
    comments = [f"# {line}" for note in notes for line in textwrap.wrap(note, 80)]
    return Export(target, difference, "\n".join([*comments, writer.usage(module, target)]), notes, trial.size)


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
        **{f"{name}_shape": list(example.shape[1:]) for name, example in module.other_inputs.items()},
        "action_space": _described(module.action_space),
        **module.wrappers.metadata(),
        **(model._env_recipe or {}).get("names", {}),
        "normalized": any(part.scaling is not None for part in module.inputs),
    }
