"""From a record's operations to instructions.

Booleans and integers are held as float32, which is exact below 2^24. Integer arithmetic checks that it stays there.
"""

from typing import Any

import torch
from torch import Tensor

from rlnb.engines.fused.instructions import Buffer, Builder, Instruction, Operand, Step, TorchCall, View
from rlnb.engines.fused.kernels.encoding import Function, Kernel
from rlnb.engines.fused.operators import ELEMENTWISE, LOWERED, MIRRORED, OWN, REDUCTIONS
from rlnb.engines.recording.operations import CHECK, Constant, Operation
from rlnb.engines.recording.record import Record
from rlnb.engines.recording.refusal import NotReplayable
from rlnb.engines.torch_internals import storage_id, whole_storage
from rlnb.engines.trees import tensors_in

LARGEST_EXACT = 2**24
_INTEGERS = (torch.int64, torch.int32)


class Lowering:
    """
    Args:
        smallest_for_blas: A product whose every side is at least this long goes to torch's BLAS.
    """

    def __init__(self, record: Record, smallest_for_blas: int) -> None:
        self._build, self._smallest_for_blas = Builder(), smallest_for_blas
        self.checks_integers = False
        operations = [each for each in record.operations if isinstance(each, Operation)]
        self._mutable = {storage_id(tensor) for each in operations for tensor in each.written()}
        # By storage: where its first element lies. A storage that holds one number throughout has no shape.
        self._homes: dict[int, View] = {}
        # The outside tensors that are not float32, with their copies in the program.
        self.converted: list[tuple[Tensor, View, bool]] = []
        for tensor in [*record.inputs, *(tensor for _, tensor in record.draws)]:
            self._allocate(tensor)
        for tensor in record.externals:
            is_written = storage_id(tensor) in self._mutable
            if tensor.dtype == torch.float32:
                self._homes[storage_id(tensor)] = View(
                    Buffer(len(tensor), None, tensor.data_ptr(), is_written), 0, (1,), (1,)
                )
            else:
                self.converted.append((tensor, self._allocate(tensor), is_written))
        for each in record.operations:
            self._constant(each) if isinstance(each, Constant) else self._lower(each)

    @property
    def steps(self) -> list[Step]:
        return self._build.steps

    def view(self, value: Any) -> View:
        if not isinstance(value, Tensor):
            return self._build.constant(value)
        if not value.numel():
            return self._build.temporary(value.shape)
        home = self._homes[storage_id(value)]
        if not home.shape:
            return home.expanded(value.shape)
        return View(home.buffer, home.offset + int(value.storage_offset()), tuple(value.shape), value.stride())

    def _allocate(self, tensor: Tensor) -> View:
        if (size := len(whole_storage(tensor))) >= LARGEST_EXACT:
            raise NotReplayable(f"it has a tensor of {size:,} elements")
        buffer = Buffer(size, is_mutable=storage_id(tensor) in self._mutable)
        self._homes[storage_id(tensor)] = View(buffer, 0, (size,), (1,))
        return self.view(tensor)

    def _constant(self, constant: Constant) -> None:
        values, storage = self._build.constant(constant.values.double().numpy()), storage_id(constant.tensor)
        if storage in self._mutable:
            self._build.copy(self._allocate(constant.tensor), values)
        else:
            self._homes[storage] = values.reshaped(()) if values.is_one_number else values

    def _bind(self, tensor: Tensor, view: View) -> None:
        """Make a new tensor hold the view's values, without a copy where neither is written to later."""
        can_share = not (storage_id(tensor) in self._mutable or view.buffer.is_mutable)
        if can_share and view.is_one_number:
            self._homes[storage_id(tensor)] = view.reshaped(())
        elif can_share and view.has_strides(tensor.stride()) and not tensor.storage_offset():
            self._homes[storage_id(tensor)] = view.reshaped((1,))
        else:
            self._build.copy(self._allocate(tensor), view)

    def _exact(self, value: Any, view: View) -> View:
        is_integer = value.dtype in _INTEGERS if isinstance(value, Tensor) else False
        if is_integer:
            self.checks_integers = True
            limit = self._build.constant(LARGEST_EXACT).expanded(view.shape)
            self._build.check(self._build.elementwise(Function.GT, limit, self._build.elementwise(Function.ABS, view)))
        return view

    def _lower(self, operation: Operation) -> None:
        name, args, result = operation.name, operation.args, operation.result
        if name not in LOWERED or self._is_for_blas(operation):
            self._delegate(operation)
        elif name in OWN:
            OWN[name](self._build, list(map(self.view, args)), list(map(self._allocate, result)))
        elif name == CHECK:
            self._build.check(self.view(args[0]))
        elif name in ELEMENTWISE or name in MIRRORED:
            self._elementwise(name, args, result)
        elif name in REDUCTIONS:
            self._reduce(REDUCTIONS[name], args if name != "linalg_vector_norm" else (args[0], *args[2:]), result)
        else:
            getattr(self, f"_{name.strip('_')}")(operation, *args)

    def _elementwise(self, name: str, args: tuple[Any, ...], result: Tensor) -> None:
        function, args = (MIRRORED[name], args[::-1]) if name in MIRRORED else (ELEMENTWISE[name], args)
        # In the order of the result's memory, which torch takes from the arguments'.
        order = sorted(range(result.ndim), key=lambda dim: -result.stride()[dim])
        views = [self.view(each).expanded(result.shape).permuted(order) for each in args]
        if not result.is_floating_point() and name != "where":
            views = [self._exact(*pair) for pair in zip(args, views, strict=True)]
        view = self._build.elementwise(function, *views)
        view = view if name == "where" else self._exact(result, view)
        self._bind(result, view.permuted([order.index(dim) for dim in range(result.ndim)]))

    def _reduce(self, function: Function, args: tuple[Any, ...], result: Tensor) -> None:
        x, dims = args[0], [*args, None][1]
        dims = [dims] if isinstance(dims, int) else dims or range(x.ndim)
        view = self._build.reduce(function, self._cast(x, result.dtype, function), [d % x.ndim for d in dims if x.ndim])
        if function == Function.SUM_OF_SQUARES:
            view = self._build.elementwise(Function.SQRT, view)
        elif function != Function.ARGMAX and x.dtype != torch.bool:
            self._exact(result, view)
        self._bind(result, self._build.contiguous(view).reshaped(result.shape))

    def _cumsum(self, operation: Operation, x: Tensor, dim: int) -> None:
        view, dim = self._cast(x, operation.result.dtype), dim % max(x.ndim, 1)
        if x.ndim and x.shape[dim] > 1:
            order = [*range(dim), x.ndim - 1, *range(dim, x.ndim - 1)]
            view = self._exact(operation.result, self._build.reduce(Function.CUMSUM, view, [dim]).permuted(order))
        self._bind(operation.result, view)

    def _cast(self, source: Tensor, dtype: torch.dtype, purpose: Function = Function.SUM) -> View:
        view, build = self.view(source), self._build
        if purpose != Function.SUM:
            return self._exact(source, view)
        zero = build.constant(0).expanded(view.shape)
        if dtype == torch.bool and source.dtype != torch.bool:
            return build.elementwise(Function.NE, view, zero)
        if dtype in _INTEGERS and source.is_floating_point():
            size = build.elementwise(Function.FLOOR, build.elementwise(Function.ABS, view))
            is_negative, negated = (
                build.elementwise(Function.GT, zero, view),
                build.elementwise(Function.SUB, zero, size),
            )
            return build.elementwise(Function.WHERE, is_negative, negated, size)
        return view

    def _clone(self, operation: Operation, source: Tensor) -> None:
        self._bind(operation.result, self._cast(source, operation.result.dtype))

    _to_copy = _clone

    def _copy(self, operation: Operation, target: Tensor, source: Tensor, *_: Any) -> None:
        view = self._cast(source, target.dtype)
        if view.buffer is self.view(target).buffer:  # They may overlap.
            self._build.copy(spare := self._build.temporary(view.shape), view)
            view = spare
        self._build.copy(self.view(target), view)

    def _cat(self, operation: Operation, parts: list[Tensor], dim: int = 0) -> None:
        parts, result = [part for part in parts if part.numel()], operation.result
        if len(parts) == 1:
            self._bind(result, self.view(parts[0]))
            return
        whole, start = self._allocate(result), 0
        for part in parts:
            piece = whole._replace(offset=start * whole.strides[dim], shape=tuple(part.shape))
            self._build.copy(piece, self.view(part))
            start += part.shape[dim]

    def _is_for_blas(self, operation: Operation) -> bool:
        if operation.name not in ("mm", "addmm", "bmm"):
            return False
        sides = (*operation.args[-2].shape[-2:], operation.args[-1].shape[-1])
        return min(sides) >= self._smallest_for_blas or not min(sides) or not operation.result.is_floating_point()

    def _addmm(self, operation: Operation, bias: Tensor | None, a: Tensor, b: Tensor) -> None:
        left, right = (self.view(each).expanded((1, *each.shape)[-3:]) for each in (a, b))
        product = self._build.matmul(left, right, None if bias is None else self.view(bias))
        self._bind(operation.result, product.reshaped(operation.result.shape))

    def _mm(self, operation: Operation, a: Tensor, b: Tensor) -> None:
        self._addmm(operation, None, a, b)

    _bmm = _mm

    def _at_least_1d(self, value: Any, shape: Any = None) -> View:
        view = self.view(value)
        if shape is None:
            return view.expanded(view.shape or (1,))
        return view._replace(shape=shape) if view.shape else view.expanded(shape)

    def _gather(self, operation: Operation, x: Tensor, dim: int, index: Tensor) -> None:
        view = self._build.index(Function.GATHER, self._at_least_1d(x), dim % max(x.ndim, 1), self._at_least_1d(index))
        self._bind(operation.result, view.reshaped(operation.result.shape))

    def _scatter(self, operation: Operation, x: Tensor, dim: int, index: Tensor, source: Any) -> None:
        self._build.copy(self._allocate(operation.result), self.view(x))
        function, indices = Function[operation.name.upper()], self._at_least_1d(index)
        whole, values = self._at_least_1d(operation.result), self._at_least_1d(source, indices.shape)
        self._build.index(function, whole, dim % max(x.ndim, 1), indices, values)

    _scatter_add = _scatter

    def _fused_adam(self, operation: Operation, *lists: list[Tensor]) -> None:
        options, is_decoupled = operation.kwargs, operation.name == "_fused_adamw_"
        decay = [0, options["weight_decay"]] if is_decoupled else [options["weight_decay"], 0]
        settings = self._build.constant([1 - options["beta1"], 1 - options["beta2"], options["eps"], *decay, -1])
        for *arrays, step in zip(*lists[:4], lists[5], strict=True):
            numbers = [*map(self.view, (step, options["lr"], options["grad_scale"])), settings]
            operands = [Operand(*self.view(each)[:2]) for each in arrays]
            operands += [Operand(each.buffer, each.offset, (0, 0, 0)) for each in numbers]
            self.steps.append(Instruction(Kernel.ADAM, 0, (1, 1, arrays[0].numel(), 0), operands, results=4))

    _fused_adamw = _fused_adam

    def _delegate(self, operation: Operation) -> None:
        views = {id(each): self.view(each) for each in tensors_in([operation.args, operation.kwargs])}
        for each in tensors_in([operation.args, operation.kwargs]):
            self._exact(each, views[id(each)])
        written = operation.written()
        results = [] if written else tensors_in(operation.result)
        views |= {id(each): self._allocate(each) for each in results}
        has_effect = operation.is_random or not (results or written)
        self.steps.append(TorchCall(operation, views, [views[id(each)] for each in results + written], has_effect))
        for each in results + written:
            self._exact(each, views[id(each)])
