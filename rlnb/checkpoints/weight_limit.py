"""Building a checkpoint's networks no larger than its weights call for, whatever its settings say."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.nn.parameter import is_lazy

from rlnb.checkpoints.consistency import arrays_in


class TooManyWeightsError(Exception):
    """The networks that a file's settings describe are far larger than the weights that it holds."""


@contextmanager
def building_at_most(weights: dict[str, Any], spare: int) -> Iterator[None]:
    """Stop this thread once it has declared far more parameters than `weights` can fill, plus `spare`.

    A layer declares its parameters before it initialises them, so their memory has not been touched yet.
    """
    sizes, thread = [math.prod(array.shape) for array in arrays_in(weights)], threading.get_ident()
    # A layer takes about as much memory and time as this many weights, however small it is.
    overhead = 1000
    left = 4 * (sum(sizes) + overhead * len(sizes)) + spare

    def count(module: Any, name: str, parameter: Any) -> None:
        nonlocal left
        if threading.get_ident() == thread and parameter is not None:
            left -= overhead + (0 if is_lazy(parameter) else parameter.numel())
            if left < 0:
                raise TooManyWeightsError(f"its settings describe far more than the {sum(sizes):,} weights it holds")

    with register_module_parameter_registration_hook(count):
        yield
