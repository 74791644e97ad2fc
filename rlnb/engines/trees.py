"""Arguments and results are trees: tuples, named tuples, lists and dicts, with arrays or tensors as leaves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor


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


def as_tensors(tree: Any, device: torch.device) -> Any:
    """A tree that already holds tensors is left alone: its arrays, such as a priority's index, are for the host."""
    if tensors_in(tree):
        return tree
    return map_tree(lambda leaf: torch.as_tensor(leaf, device=device) if isinstance(leaf, np.ndarray) else leaf, tree)


def as_arrays(tree: Any) -> Any:
    return map_tree(lambda leaf: leaf.numpy(force=True) if isinstance(leaf, Tensor) else leaf, tree)
