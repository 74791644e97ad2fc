"""Noting the tensor operations that a function dispatches, forward and backward.

Tensors are identified by their storage, so a view is no operation. What depends on no input is computed once, now.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlnb.engines.recording.refusal import NotReplayable, refuse
from rlnb.engines.recording.tracer import Tracer
from rlnb.engines.torch_internals import (
    DisableTorchFunction,
    OpOverload,
    TorchDispatchMode,
    is_composite,
    name_of,
    storage_id,
    whole_storage,
    written_arguments,
)
from rlnb.engines.trees import map_tree, tensors_in

# The name of an operation that ends a replay unless all its argument's elements are true.
CHECK = "_is_all_true"
_SHAPE_ONLY = frozenset("zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty".split())
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def _written(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    return tensors_in(list(written_arguments(operator, args, kwargs)))


@dataclass
class Operation:
    operator: OpOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any

    @property
    def name(self) -> str:
        return name_of(self.operator)

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.operator.tags

    def written(self) -> list[Tensor]:
        return _written(self.operator, self.args, self.kwargs)


class Constant(NamedTuple):
    """From here on, the whole storage of `tensor` holds `values`."""

    tensor: Tensor
    values: Tensor


# Takes an operator and its arguments. Returns NotImplemented to have it recorded as it is, or else computes the result
# from other operations. Raises Unsupported if it can do neither.
Decompose = Callable[[OpOverload, tuple[Any, ...], dict[str, Any]], Any]


class Unsupported(NotReplayable):
    pass


def _frozen(tree: Any) -> Any:
    """With aliases for its tensors, since `unsqueeze_` and the like change a tensor's shape later."""
    return map_tree(lambda leaf: leaf.detach() if isinstance(leaf, Tensor) else leaf, tree)


class OperationRecorder(TorchDispatchMode):
    """
    Args:
        known_tensors: The tensors from outside that the function may use, by id. It may grow while recording.
    """

    def __init__(self, tracer: Tracer, known_tensors: dict[int, Tensor], decompose: Decompose) -> None:
        super().__init__()
        self._tracer, self._known_tensors, self._decompose = tracer, known_tensors, decompose
        self.operations: list[Operation | Constant] = []
        # By storage. Each is held, so that its id is not used again.
        self.inputs: dict[int, Tensor] = {}
        self.externals: dict[int, Tensor] = {}
        self._computed: dict[int, Tensor] = {}
        self._constants: dict[int, Tensor] = {}
        self._noted_constants: set[int] = set()
        self._copies_of_arrays: set[int] = set()
        # The externals that were written, and what they held before.
        self.overwritten: dict[int, tuple[Tensor, Tensor]] = {}
        self._decomposing: list[str] = []
        self._known_storages: dict[int, Tensor] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled here, and the wrapper would triple the time for each operation.

    def add_input(self, tensor: Tensor) -> None:
        with DisableTorchFunction():
            self._constants.pop(storage_id(tensor), None)
            self.inputs[storage_id(tensor)] = tensor

    def add_external(self, tensor: Tensor) -> None:
        self._constants.pop(storage_id(tensor), None)
        self.externals[storage_id(tensor)] = whole_storage(tensor)

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        was_paused, self._tracer.paused = self._tracer.paused, True
        try:
            with DisableTorchFunction():
                return self._dispatch(operator, args, kwargs or {})
        finally:
            self._tracer.paused = was_paused

    def _dispatch(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, read = name_of(operator), tensors_in([args, kwargs])
        if is_composite(operator):  # Autograd usually takes these apart, but does not see a decomposition's calls.
            with self:
                return operator.decompose(*args, **kwargs)
        if name == "lift_fresh":  # A tensor made from Python's or NumPy's numbers. A NumPy array is not to be written.
            copy = self._as_constants(args[0].clone())
            if not args[0].untyped_storage().resizable():
                self._copies_of_arrays.add(storage_id(copy))
            return copy
        if self._copies_of_arrays.intersection(map(storage_id, written := _written(operator, args, kwargs))):
            raise refuse("writes to a NumPy array through a tensor")
        if name.startswith(("set_", "resize_")) or (name == "view" and isinstance(args[1], torch.dtype)):
            raise self._unsupported(name)
        if operator.is_view or name in ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"):
            return operator(*args, **kwargs)
        if torch.Tag.inplace_view in operator.tags:
            if id(args[0]) in self._known_tensors:
                raise refuse("reshapes a tensor that outlives the call")
            return operator(*args, **kwargs)
        is_random = torch.Tag.nondeterministic_seeded in operator.tags
        if not is_random and (name in _SHAPE_ONLY or all(storage_id(each) in self._constants for each in read)):
            self._noted_constants -= set(map(storage_id, written))
            return self._as_constants(operator(*args, **kwargs))

        has_mask = name != "index" or any(each.dtype == torch.bool for each in read[1:])
        if has_mask and _READS_VALUES & set(operator.tags):
            if self._decomposing:
                raise self._unsupported(name)
            is_branch = torch.Tag.data_dependent_output in operator.tags
            raise refuse("branches on a tensor or reads its value" if is_branch else f"uses {name}, whose shape varies")
        if (result := self._decomposed(operator, args, kwargs)) is not NotImplemented:
            return result
        return self._note(operator, args, kwargs, read)

    def _decomposed(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if len(self._decomposing) > 16:  # Two definitions refer to each other.
            raise self._unsupported(name_of(operator))
        self._decomposing.append(name_of(operator))
        try:
            with self:
                return self._decompose(operator, args, kwargs)
        except Unsupported as error:
            raise self._unsupported(error.reason, error.reason) from None
        finally:
            self._decomposing.pop()

    def _unsupported(self, name: str, detail: str = "") -> NotReplayable:
        outermost = self._decomposing[0] if self._decomposing else name
        return refuse(f"uses the operation {outermost}{detail}, which has no kernel")

    def _note(self, operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], read: list[Tensor]) -> Any:
        self.use(read)
        operation = Operation(operator, _frozen(args), _frozen(kwargs), None)
        for tensor in operation.written():
            if (storage := storage_id(tensor)) in self.inputs:
                raise refuse("changes its input in place")
            if storage in self.externals and storage not in self.overwritten:
                self.overwritten[storage] = whole_storage(tensor), whole_storage(tensor).clone()
            if self._constants.pop(storage, None) is not None:
                self._computed[storage] = tensor
        result = operator(*args, **kwargs)
        self.operations.append(operation)
        if operation.name == CHECK:
            if not result:
                raise refuse("fails a check of its values", lasting=False)
            return self._as_constants(result)
        operation.result = _frozen(result)
        for tensor in tensors_in(operation.result):
            if storage_id(tensor) not in self.externals:
                self._computed[storage_id(tensor)] = tensor
        return result

    def _as_constants(self, result: Any) -> Any:
        self._constants |= {storage_id(tensor): tensor.detach() for tensor in tensors_in(result)}
        return result

    def use(self, tensors: list[Tensor]) -> None:
        """Make sure that a replay can find these tensors' values."""
        for tensor in tensors:
            storage = storage_id(tensor)
            if storage in self._constants:
                if storage not in self._noted_constants:
                    self._noted_constants.add(storage)
                    self.operations.append(Constant(whole_storage(tensor), whole_storage(tensor).clone()))
            elif not (storage in self._computed or storage in self.inputs or storage in self.externals):
                if storage not in self._known_storages:
                    self._known_storages = {storage_id(each): each for each in self._known_tensors.values()}
                if storage not in self._known_storages:
                    raise refuse("uses a tensor that comes from outside in a way that a replay cannot follow")
                self.externals[storage] = whole_storage(tensor)
