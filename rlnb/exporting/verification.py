"""Running a written file beside the model, on made-up observations, and comparing their actions."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.exporting.exportable import Exportable, Input
from rlnb.masks import MaskLayout
from rlnb.nets.outputs import float_bounds
from rlnb.overrides import is_overridden
from rlnb.spaces import Obs, categories, map_arrays, map_leaves
from rlnb.vec.transforms import rescale

if TYPE_CHECKING:
    from rlnb.training.agent.base import BaseAlgorithm

CHECKED_OBSERVATIONS = 128
# A policy with memory plays two episodes side by side, as long as its longest recent one, within this limit.
LONGEST_EPISODE = 1000
# A fraction of half a Box's range. Runtimes sum in different orders, which usually causes differences near 1e-6.
TOLERANCE = 1e-3
# The share of an integer Box's values that may lie so near a half that two runtimes round them apart.
ROUNDING_TIES = 0.01
# From observations, and the module's other inputs by name, to the actions and, with memory, the next state.
Runner = Callable[..., list[np.ndarray]]


class ExportMismatchError(UsageError, RuntimeError):
    """The written file did not act as the model does."""


class Trial:
    """The observations and the masks that a file is checked on."""

    def __init__(self, model: "BaseAlgorithm", module: Exportable) -> None:
        self._model, self._module, generator, parts = model, module, np.random.default_rng(0), iter(module.inputs)
        longest = max((int(episode["l"]) for episode in model.ep_info_buffer), default=0) * module.has_state
        self.size = max(CHECKED_OBSERVATIONS, 2 * min(longest, LONGEST_EPISODE))
        self._batch = map_leaves(lambda _: _observations(next(parts), self.size, generator), module.raw_space)
        self._masks = {}
        if "action_mask" in module.other_inputs:
            layout = MaskLayout(model.action_space)
            scores = np.split(generator.random((self.size, layout.size)), layout.starts[1:], axis=1)
            legal = [part >= np.minimum(0.5, part.max(axis=1, keepdims=True)) for part in scores]
            self._masks["action_mask"] = np.hstack(legal)

    def example(self) -> Obs:
        return map_arrays(lambda array: array[:2].copy(), self._batch)

    def _played(self, run: Runner, batch: Obs) -> tuple[np.ndarray, np.ndarray | None]:
        """The action for each observation, and the last state."""
        state = {name: zeros for name, zeros in self._module.other_inputs.items() if name == "state"}
        actions = []
        for rows in [slice(i, i + 2) for i in range(0, self.size, 2)] if state else [slice(1), slice(1, None)]:
            obs, masks = map_arrays(itemgetter(rows), (batch, self._masks))
            chosen, *after = run(obs, **masks, **state)
            state = dict(zip(state, after, strict=True))
            actions.append(chosen)
        return np.concatenate(actions), state.get("state")

    def _run_model(self, obs: Obs, action_mask: Any = None, state: Any = None) -> list[np.ndarray]:
        model: Any = self._model
        masks = {} if action_mask is None else {"action_masks": action_mask}
        if state is None:
            return [np.asarray(model.act(obs, **masks))]
        actions, after = model.act_with_state(obs, tuple(state.transpose(1, 2, 0, 3)), **masks)
        return [actions, np.stack(after).transpose(2, 0, 1, 3)]

    def largest_difference(self, run: Runner) -> float:
        """Raises unless the file acts as the model does."""
        model, module, space = self._model, self._module, self._module.action_space
        (got, state), (expected, models_state) = (self._played(each, self._batch) for each in (run, self._run_model))
        if module.wrappers.rescaled_to is not None:
            expected = rescale(expected, model.action_space, space)
        if (got.shape, got.dtype) != (expected.shape, expected.dtype):
            raise _mismatch(model, f"it gives {got.dtype} {got.shape} for {expected.dtype} {expected.shape}")
        if state is not None and not np.allclose(state, models_state, TOLERANCE, TOLERANCE):  # type: ignore[arg-type]
            raise _mismatch(model, f"its state differs after {self.size // 2} steps")
        differences = np.abs(got.astype(float) - expected)
        if isinstance(space, spaces.Box):
            agrees = _within_rounding(got, expected, module)
        else:
            # Rounding decides between two tied actions. A tie is accepted if a tiny change flips the model's choice.
            for factor in (1 - 1e-5, 1 + 1e-5) if differences.any() else ():
                nudged = map_arrays(partial(_scaled, factor), self._batch)
                differences[self._played(self._run_model, nudged)[0] == got] = 0
            agrees = differences == 0
        if not agrees.all():
            raise _mismatch(model, f"the largest difference is {differences.max():.3g}")
        return float(differences.max())


def _scaled(factor: float, array: np.ndarray) -> np.ndarray:
    return array * factor if array.dtype.kind == "f" else array


def _within_rounding(got: np.ndarray, expected: np.ndarray, module: Exportable) -> np.ndarray:
    (low, high), differences = float_bounds(module.action_space), np.abs(got.astype(float) - expected)
    radius = high / 2 - low / 2
    if not module.policy.squash_output and module.wrappers.rescaled_to is None:
        # Bounds far beyond every action would let any file pass.
        radius = np.minimum(radius, max(1, np.abs(expected.astype(float)).max()))
    agrees = differences <= TOLERANCE * radius
    if got.dtype.kind == "f":  # In a narrow range far from 0, neighbouring floats are further apart than that.
        agrees |= np.nextafter(got, expected) == expected
    elif (~agrees).mean() <= ROUNDING_TIES:
        agrees |= differences == 1
    return agrees


def overrides_in(model: "BaseAlgorithm", traced: bool = True) -> list[str]:
    """The user's own methods on the way to an action that a file cannot hold. Tracing does follow `_predict`."""
    found = [name for name in ("act", "predict") if is_overridden(model, name)]
    of_policy = ["predict"] if traced else ["predict", "_predict"]
    return found + [f"policy.{name}" for name in of_policy if is_overridden(model.policy, name)]


def _observations(part: Input, count: int, generator: np.random.Generator) -> np.ndarray:
    """Test observations, drawn from the normaliser's statistics if any, with some outliers that get clipped."""
    space, shape = part.space, (count, *part.space.shape)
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


def _mismatch(model: "BaseAlgorithm", finding: str) -> ExportMismatchError:
    if overrides := overrides_in(model):
        fix = (
            f"The model has an overridden {overrides[0]}(), which no export follows. Write that logic with torch in "
            "the policy's _predict(), which .onnx and .pt2 files hold, or export a model without it."
        )
    else:
        fix = "Look for layers that draw random numbers or keep state. A .py file also lacks your own _predict()."
    return ExportMismatchError(f"The export does not act as the model does: {finding}. Nothing was written. {fix}")
