"""Running an exported file, of any format, on one observation at a time."""

import json
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlnb.errors import MissingFileError, UsageError
from rlnb.nets.inputs import obs_as_tensor
from rlnb.spaces import Obs, leaves, map_leaves, pick

# From a batch of observations and the other inputs by name, to the actions and, with memory, the next state.
Run = Callable[[Obs, dict[str, np.ndarray]], Any]


def _numpy(path: Path, space: spaces.Space) -> tuple[dict[str, Any], Run]:
    module = runpy.run_path(str(path))
    return module["METADATA"], lambda obs, others: module["act"](obs, **others)


def _torch(path: Path, space: spaces.Space) -> tuple[dict[str, Any], Run]:
    policy = torch.export.load(path, extra_files=(files := {"rlnb.json": ""})).module()
    return json.loads(files["rlnb.json"]), lambda obs, others: policy(*obs_as_tensor((obs, *others.values()), "cpu"))


def _onnx(path: Path, space: spaces.Space) -> tuple[dict[str, Any], Run]:
    from rlnb.exporting.onnx_format import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    texts = session.get_modelmeta().custom_metadata_map
    metadata = {name: json.loads(text) for name, text in texts.items() if name.endswith(("_space", "_shape"))}
    names = [each.name for each in session.get_inputs()]

    def run(obs: Obs, others: dict[str, np.ndarray]) -> Any:
        values = [*(pick(obs, path) for path, _ in leaves(space)), *others.values()]
        outputs = session.run(None, dict(zip(names, values, strict=True)))
        return outputs if len(outputs) > 1 else outputs[0]

    return metadata, run


_LOADERS = {".py": _numpy, ".pt2": _torch, ".onnx": _onnx}


def require_exported(path: Path) -> None:
    if path.suffix not in _LOADERS:
        raise UsageError(
            f"{str(path)!r} is no policy. Give 'random', a function, a model, or a file that rlnb.export wrote: "
            f"{', '.join(_LOADERS)}. For a checkpoint, give rlnb.load(path)."
        )
    if not path.is_file():
        raise MissingFileError(f"There is no file {str(path)!r}. rlnb.export(model, path) writes one.")


class ExportedPolicy:
    """A `.py` or `.pt2` file can hold code, so load only files that you trust."""

    def __init__(self, path: Path, space: spaces.Space) -> None:
        try:
            self._metadata, self._run = _LOADERS[path.suffix](path, space)
            shapes = [tuple(part["shape"]) for part in self._metadata["observation_space"].values()]
        except (KeyError, json.JSONDecodeError):
            raise UsageError(f"{str(path)!r} was not written by rlnb.export. Give a function that runs it.") from None
        if shapes != [leaf.shape for _, leaf in leaves(space)]:
            raise UsageError(f"{str(path)!r} takes observations of the shapes {shapes}, but the env gives {space}.")
        self._space = space

    def predict(self, obs: Obs, state: Any = None, action_masks: Any = None) -> tuple[np.ndarray, Any]:
        batch, others = map_leaves(lambda leaf, part: np.array([part], leaf.dtype), self._space, obs), {}
        if (shape := self._metadata.get("action_mask_shape")) is not None:
            others["action_mask"] = np.ones((1, *shape), bool) if action_masks is None else np.array([action_masks])
        if (shape := self._metadata.get("state_shape")) is None:
            return np.asarray(self._run(batch, others))[0], None
        actions, state = self._run(
            batch, others | {"state": np.zeros((1, *shape), np.float32) if state is None else state}
        )
        return np.asarray(actions)[0], np.asarray(state)
