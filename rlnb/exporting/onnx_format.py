"""Writing an `.onnx` export."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from rlnb.errors import UsageError
from rlnb.exporting.exportable import Exportable
from rlnb.exporting.torch_format import traced
from rlnb.exporting.verification import Runner
from rlnb.spaces import Obs, pick

try:
    import onnx
    import onnxruntime
    import onnxscript  # noqa: F401  torch's exporter needs it.
except ImportError as error:
    raise UsageError(f'ONNX export needs {error.name}. Install it: pip install "rlnb[onnx]".') from None


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """torch's exporter logs warnings about packages that no policy uses."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def write(module: Exportable, example: Obs, metadata: dict[str, Any], path: Path) -> None:
    with _quiet_exporter():
        program: Any = torch.onnx.export(traced(module, example), dynamo=True, verbose=False)
    # The prefix keeps the graph's own names from clashing with a Dict's keys.
    model = onnx.compose.add_prefix(program.model_proto, "_/")
    graph = model.graph
    ours = [*(part.name for part in module.inputs), *module.other_inputs, "action", *["next_state"] * module.has_state]
    names = dict(zip([value.name for value in (*graph.input, *graph.output)], ours, strict=True))
    for value in (*graph.input, *graph.output):
        value.name, value.type.tensor_type.shape.dim[0].dim_param = names[value.name], "batch"
    del graph.value_info[:]
    for node in graph.node:
        node.input[:], node.output[:] = ([names.get(name, name) for name in ends] for ends in (node.input, node.output))
        del node.metadata_props[:]
    onnx.helper.set_model_props(model, {k: v if isinstance(v, str) else json.dumps(v) for k, v in metadata.items()})
    onnx.save(model, path)


def runner(module: Exportable, path: Path) -> Runner:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda obs, **others: session.run(None, {part.name: pick(obs, part.path) for part in module.inputs} | others)


def usage(module: Exportable, path: Path) -> str:
    feeds = ", ".join(
        f"{part.name!r}: np.array([obs{''.join(f'[{key!r}]' for key in part.path)}], {part.space.dtype.name!r})"
        for part in module.inputs
    )
    if "action_mask" in module.other_inputs:
        feeds += ", 'action_mask': np.array([action_mask], bool)"
    load = f"import numpy as np\nimport onnxruntime\n\nsession = onnxruntime.InferenceSession({str(path)!r})"
    if not module.has_state:
        return f"{load}\naction = session.run(['action'], {{{feeds}}})[0][0]"
    start = f"state = np.zeros({(1, *module.other_inputs['state'].shape[1:])}, 'float32')"
    return f"{load}\n{start}\n[action], state = session.run(['action', 'next_state'], {{{feeds}, 'state': state}})"
