"""Arguments and results are trees: tuples, named tuples, lists and dicts, with arrays or tensors as leaves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlnb.devices import to_device


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, tuple | list) and not isinstance(tree, torch.Size):
        parts = [map_tree(function, part) for part in tree]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    if isinstance(tree, dict):
        return {key: map_tree(function, part) for key, part in tree.items()}
    return function(tree)


def leaves_of(tree: Any) -> list[Any]:
    if not isinstance(tree, tuple | list | dict):
        return [tree]
    return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves_of(part)]


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves_of(tree) if isinstance(leaf, Tensor)]


def as_tensors(arguments: tuple[Any, ...], device: torch.device) -> Any:
    """Arguments that already hold tensors are left alone: their arrays, such as indices, are for the host."""
    if len(arguments) == 1 and type(arguments[0]) is np.ndarray:
        return (to_device(arguments[0], device),)
    if tensors_in(arguments):
        return arguments
    return map_tree(lambda leaf: to_device(leaf, device) if isinstance(leaf, np.ndarray) else leaf, arguments)


def _array(leaf: Any) -> Any:
    return leaf.numpy(force=leaf.requires_grad or not leaf.is_cpu) if isinstance(leaf, Tensor) else leaf


def as_arrays(tree: Any) -> Any:
    return (
        tuple(map(as_arrays, tree))
        if type(tree) is tuple
        else _array(tree)
        if type(tree) is Tensor
        else map_tree(_array, tree)
    )
