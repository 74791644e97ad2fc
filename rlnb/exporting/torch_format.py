"""Writing a `.pt2` export, which `torch.export.load` runs with no code of rlnb's."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlnb.errors import UsageError
from rlnb.exporting.exportable import Exportable
from rlnb.exporting.verification import Runner
from rlnb.nets.inputs import obs_as_tensor
from rlnb.spaces import Obs, map_arrays


def traced(module: Exportable, example: Obs) -> torch.export.ExportedProgram:
    """The module as a graph, for batches of any size. `example` must hold more than one observation."""
    batch = torch.export.Dim("batch")
    try:
        arguments = obs_as_tensor((example, *module.other_inputs.values()), "cpu")
        shapes = torch.export.ShapesCollection()
        map_arrays(lambda tensor: shapes.__setitem__(tensor, {0: batch}), arguments)
        program = torch.export.export(
            module, arguments, dynamic_shapes=shapes.dynamic_shapes(module, arguments), strict=False
        )
    except Exception as error:
        raise UsageError(
            "torch cannot trace this policy. In your own layers, write x.shape[0] for len(x), and let no `if` depend "
            f"on a tensor's values. torch says: {str(error).strip().splitlines()[0]}"
        ) from error
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds paths of this machine.
    return program


def write(module: Exportable, example: Obs, metadata: dict[str, Any], path: Path) -> None:
    torch.export.save(traced(module, example), path, extra_files={"rlnb.json": json.dumps(metadata)})


def runner(module: Exportable, path: Path) -> Runner:
    policy = torch.export.load(path).module()

    def run(obs: Obs, **others: np.ndarray) -> list[np.ndarray]:
        outputs = policy(*obs_as_tensor((obs, *others.values()), "cpu"))
        return [each.numpy() for each in (outputs if module.has_state else [outputs])]

    return run


def usage(module: Exportable, path: Path) -> str:
    def argument(part: Any, *keys: Any) -> str:
        if not hasattr(part, "spaces"):
            return f"torch.from_numpy(np.array([obs{''.join(f'[{key!r}]' for key in keys)}], {part.dtype.name!r}))"
        if isinstance(part.spaces, dict):
            return "{" + ", ".join(f"{key!r}: {argument(each, *keys, key)}" for key, each in part.spaces.items()) + "}"
        return "(" + "".join(f"{argument(each, *keys, index)}, " for index, each in enumerate(part.spaces)) + ")"

    load = f"import numpy as np\nimport torch\n\npolicy = torch.export.load({str(path)!r}).module()"
    inputs = argument(module.raw_space)
    if "action_mask" in module.other_inputs:
        inputs += ", torch.from_numpy(np.array([action_mask], bool))"
    if not module.has_state:
        return f"{load}\naction = policy({inputs}).numpy()[0]"
    start = f"state = torch.zeros{(1, *module.other_inputs['state'].shape[1:])}"
    return f"{load}\n{start}\nactions, state = policy({inputs}, state)\naction = actions.numpy()[0]"
