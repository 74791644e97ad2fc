"""torch's operations in terms of the few that have kernels. They are applied while recording.

An operation that is not here takes torch's own decomposition, if it has one. Each function has the signature of the
ATen operation of its name, and returns NotImplemented for a form that it leaves alone. None may return a view of an
argument, because the caller may write to the result.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rlnb.engines.fused.operators import DELEGATED, LOWERED
from rlnb.engines.recording.operations import Unsupported
from rlnb.engines.torch_internals import OpOverload, is_all_true, name_of, torch_decomposition
from rlnb.engines.trees import tensors_in

aten = torch.ops.aten
_RULES: dict[str, Callable[..., Any]] = {}
# These all fit in a float32. Others, such as an image's uint8, can only be converted.
_DTYPES = (torch.float32, torch.int64, torch.int32, torch.bool)
_CONVERSIONS = ("_to_copy", "copy_", "clone", "convert_element_type")
_MEAN, _SUM = 1, 2


def decompose(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, tensors = name_of(operator), tensors_in([args, kwargs])
    if any(not each.is_cpu for each in tensors) or kwargs.get("out") is not None:
        raise Unsupported(" in that form")
    wanted = kwargs.get("dtype") or (args[0].dtype if name == "copy_" else None)
    # A number that NumPy has computed is float64, and does not make the result so.
    has_float32 = any(each.dtype == torch.float32 and each.ndim for each in tensors)
    read = [] if name in _CONVERSIONS else [each.dtype for each in tensors if each.ndim or not has_float32]
    if odd := next((dtype for dtype in (wanted, *read) if dtype not in (None, *_DTYPES)), None):
        raise Unsupported(f" on {odd}")

    is_prim = operator.namespace == "prims"
    if not is_prim and name in _RULES and (result := _RULES[name](*args, **kwargs)) is not NotImplemented:
        return result
    is_random = torch.Tag.nondeterministic_seeded in operator.tags and "dropout" not in name and "attention" not in name
    if not is_prim and (name in LOWERED or name in DELEGATED or is_random):
        return NotImplemented
    if name.startswith("_foreach_"):
        single = getattr(aten, name.removeprefix("_foreach_"))
        columns = [each if isinstance(each, list | tuple) else [each] * len(args[0]) for each in args]
        results = [single(*row, **kwargs) for row in zip(*columns, strict=True)]
        return None if name.endswith("_") else results
    if name.endswith("_") and not name.endswith("__") and hasattr(aten, name[:-1]):
        return args[0].copy_(getattr(aten, name[:-1])(*args, **kwargs))
    if (rule := torch_decomposition(operator)) is None or (result := rule(*args, **kwargs)) is NotImplemented:
        raise Unsupported("")
    return result


def rule(*names: str) -> Callable[[Callable[..., Any]], None]:
    return lambda function: _RULES.update(dict.fromkeys(names, function))


def _tensor(value: Any, like: Tensor) -> Tensor:
    return value if isinstance(value, Tensor) else torch.scalar_tensor(value, dtype=torch.result_type(like, value))


def _dims(x: Tensor, dims: Sequence[int] | int | None) -> list[int]:
    return [dims] if isinstance(dims, int) else list(dims or range(x.ndim))


def _count(x: Tensor, dims: Sequence[int] | int | None) -> int:
    return math.prod(x.shape[dim] for dim in _dims(x, dims)) if x.ndim else 1


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses.mean() if reduction == _MEAN else losses.sum() if reduction == _SUM else losses


def _share(grad: Tensor, x: Tensor, reduction: int) -> Tensor:
    return grad / x.numel() if reduction == _MEAN else grad


_RULES.update(
    neg=lambda x: x * -1,
    reciprocal=lambda x: torch.ones(()) / x,
    rsqrt=lambda x: torch.ones(()) / x.sqrt(),
    ceil=lambda x: -(-x).floor(),
    trunc=lambda x: torch.where(x < 0, x.ceil(), x.floor()),
    sign=lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    sgn=lambda x: x.sign(),
    relu=lambda x: x.clamp(min=0),
    clamp_min=lambda x, low: torch.maximum(x, _tensor(low, x)),
    clamp_max=lambda x, high: torch.minimum(x, _tensor(high, x)),
    hardtanh=lambda x, low=-1, high=1: x.clamp(low, high),
    hardtanh_backward=lambda grad, x, low, high: torch.where((x <= low) | (x >= high), 0, grad),
    leaky_relu=lambda x, slope=0.01: torch.where(x > 0, x, x * slope),
    leaky_relu_backward=lambda grad, x, slope, _: torch.where(x > 0, grad, grad * slope),
    sigmoid_backward=lambda grad, y: grad * y * (1 - y),
    softplus=lambda x, beta=1, limit=20: torch.where(x * beta > limit, x, (x * beta).exp().log1p() / beta),
    softplus_backward=lambda grad, x, beta, limit: torch.where(x * beta > limit, grad, grad * (x * beta).sigmoid()),
    atanh=lambda x: 0.5 * (x.log1p() - (-x).log1p()),
    expm1=lambda x: torch.where(x.abs() < 1, 2 * (x / 2).tanh() / (1 - (x / 2).tanh()), x.exp() - 1),
    log2=lambda x: x.log() / math.log(2),
    log10=lambda x: x.log() / math.log(10),
    isnan=lambda x: x != x,
    isinf=lambda x: x.abs() == math.inf,
    logical_not=lambda x: x == 0,
    logical_and=lambda x, y: x.bool() * y.bool(),
    logical_or=lambda x, y: torch.maximum(x.bool(), y.bool()),
    logical_xor=lambda x, y: x.bool() != y.bool(),
    masked_fill=lambda x, mask, value: torch.where(mask, _tensor(value, x).to(x.dtype), x),
    fill_=lambda x, value: x.copy_(_tensor(value, x)),
    zero_=lambda x: x.fill_(0),
    addcmul=lambda x, a, b, value=1: x + a * b * value,
    addcdiv=lambda x, a, b, value=1: x + a / b * value,
    rsub=lambda x, other, alpha=1: _tensor(other, x) - x * alpha,
    dot=lambda x, y: (x * y).sum(),
    mv=lambda matrix, vector: matrix.mm(vector[:, None])[:, 0],
    mean=lambda x, dim=None, keepdim=False, dtype=None: x.sum(_dims(x, dim), keepdim) / _count(x, dim),
    amin=lambda x, dim=(), keepdim=False: (-(-x).amax(dim, keepdim)).to(x.dtype),
    argmin=lambda x, dim=None, keepdim=False: (-x).argmax(dim, keepdim),
    any=lambda x, dim=None, keepdim=False: x.bool().sum(_dims(x, dim), keepdim) > 0,
    all=lambda x, dim=None, keepdim=False: (x == 0).sum(_dims(x, dim), keepdim) == 0,
    std=lambda x, *args, **kwargs: aten.var(x, *args, **kwargs).sqrt(),
    _softmax_backward_data=lambda grad, y, dim, _: y * (grad - (grad * y).sum(dim, keepdim=True)),
    _log_softmax_backward_data=lambda grad, y, dim, _: grad - y.exp() * grad.sum(dim, keepdim=True),
    mse_loss=lambda x, target, reduction=_MEAN: _reduced((x - target).square(), reduction),
    mse_loss_backward=lambda grad, x, target, reduction: (x - target) * (2 * _share(grad, x, reduction)),
    stack=lambda parts, dim=0: torch.cat([part.unsqueeze(dim) for part in parts], dim),
    embedding=lambda weight, indices, *_: weight.index_select(0, indices.flatten()).view(*indices.shape, -1),
    _foreach_norm=lambda tensors, order=2, dtype=None: [torch.linalg.vector_norm(each, order) for each in tensors],
)


def _for_bools(otherwise: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(*args: Any) -> Tensor:
        if any(each.dtype != torch.bool for each in tensors_in(args)):
            return NotImplemented
        return otherwise(args[0], *(_tensor(each, args[0]) for each in args[1:]))

    return function


for _name in ("and", "or", "xor", "not"):
    _RULES[f"bitwise_{_name}"] = _for_bools(getattr(torch, f"logical_{_name}"))


@rule("add")
def _add(x: Tensor, y: Any, alpha: float = 1) -> Any:
    if torch.result_type(x, y) == torch.bool:
        return x.logical_or(_tensor(y, x))
    return NotImplemented if alpha == 1 else x + y * alpha


@rule("sub")
def _sub(x: Tensor, y: Any, alpha: float = 1) -> Any:
    return NotImplemented if alpha == 1 else x - y * alpha


@rule("div")
def _div(x: Tensor, y: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "floor":
        return torch.floor_divide(x, y)
    return NotImplemented if rounding_mode is None else (x / y).trunc().to(torch.result_type(x, y))


@rule("round")
def _round(x: Tensor, decimals: int = 0) -> Any:
    return (x * 10.0**decimals).round() / 10.0**decimals if decimals else NotImplemented


@rule("pow")
def _pow(x: Any, exponent: Any) -> Any:
    if isinstance(exponent, Tensor) or not x.is_floating_point():
        return NotImplemented
    if exponent in (1, 2, 3, 4):
        return x.clone() if exponent == 1 else x * x ** (exponent - 1)
    if exponent in (-0.5, -1, -2, -3):
        return (x**-exponent).reciprocal()
    return x.sqrt() if exponent == 0.5 else NotImplemented


@rule("log1p")
def _log1p(x: Tensor) -> Tensor:
    """The second factor undoes the rounding of 1 + x."""
    rounded = 1 + x
    return torch.where((rounded == 1) | (x == math.inf), x, rounded.log() * (x / (rounded - 1)))


@rule("clamp")
def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    raised = x if min is None else x.clamp_min(min)
    return raised if max is None else raised.clamp_max(max)


@rule("elu")
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x * scale, ((x * input_scale).exp() - 1) * (alpha * scale))


@rule("smooth_l1_loss")
def _smooth_l1(x: Tensor, target: Tensor, reduction: int = _MEAN, beta: float = 1.0) -> Tensor:
    size = (x - target).abs()
    return _reduced(
        torch.where(size < beta, size * size * (0.5 / beta), size - 0.5 * beta) if beta else size, reduction
    )


@rule("smooth_l1_loss_backward")
def _smooth_l1_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    return (((x - target) / beta).clamp(-1, 1) if beta else (x - target).sign()) * _share(grad, x, reduction)


def _extreme(values: Callable[..., Tensor], places: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        return values(x) if dim is None else (values(x, dim, keepdim), places(x.float(), dim, keepdim))

    return function


_RULES.update(max=_extreme(torch.amax, torch.argmax), min=_extreme(torch.amin, torch.argmin))


@rule("var")
def _var(x: Tensor, dim: Any = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
    deviations, freedom = x - x.mean(_dims(x, dim), True), _count(x, dim) - (1 if correction is None else correction)
    return deviations.square().sum(_dims(x, dim), keepdim) / max(freedom, 0)


@rule("linalg_vector_norm")
def _vector_norm(x: Tensor, order: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    if order == 2:
        return NotImplemented
    sizes, dims = x.abs(), _dims(x, dim)
    if order == 0 or math.isinf(order):
        return ((x != 0).float().sum if order == 0 else sizes.amax if order > 0 else sizes.amin)(dims, keepdim)
    return (sizes**order).sum(dims, keepdim) ** (1 / order)


@rule("_softmax")
def _softmax(x: Tensor, dim: int, _: bool) -> Tensor:
    weights = (x - x.amax(dim, keepdim=True)).exp()
    return weights / weights.sum(dim, keepdim=True)


@rule("_log_softmax")
def _log_softmax(x: Tensor, dim: int, _: bool) -> Tensor:
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


@rule("native_layer_norm")
def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
    dims = list(range(-len(shape), 0))
    mean = x.mean(dims, keepdim=True)
    scale = ((x - mean).square().mean(dims, keepdim=True) + eps).rsqrt()
    result = (x - mean) * scale
    result = result if weight is None else result * weight
    return result if bias is None else result + bias, mean, scale


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Tensor, x: Tensor, shape: list[int], mean: Tensor, scale: Tensor, weight: Any, bias: Any, wanted: list[bool]
) -> tuple[Tensor | None, ...]:
    dims, normal = list(range(-len(shape), 0)), (x - mean) * scale
    by_normal = grad if weight is None else grad * weight
    by_x = (by_normal - by_normal.mean(dims, True) - normal * (by_normal * normal).mean(dims, True)) * scale
    found = by_x, (grad * normal).reshape(-1, *shape).sum(0), grad.reshape(-1, *shape).sum(0)
    return tuple(each if is_wanted else None for each, is_wanted in zip(found, wanted, strict=True))


@rule("addmm")
def _addmm(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    if beta == alpha == 1 and bias.shape == b.shape[1:]:
        return NotImplemented
    return a.mm(b) * alpha + bias * beta if beta else a.mm(b) * alpha


def _along(index: Tensor, dim: int, shape: Sequence[int]) -> Tensor:
    """A vector of indices, repeated along every other dimension."""
    sizes = [index.numel() if axis == dim % len(shape) else size for axis, size in enumerate(shape)]
    return index.long().reshape([-1 if axis == dim % len(shape) else 1 for axis in range(len(shape))]).expand(sizes)


_RULES.update(
    index_select=lambda x, dim, index: x.gather(dim, _along(index, dim, x.shape)),
    index_add=lambda x, dim, index, source, alpha=1: x.scatter_add(dim, _along(index, dim, x.shape), source * alpha),
)


@rule("flip")
def _flip(x: Tensor, dims: list[int]) -> Tensor:
    for dim in dims if x.ndim else ():
        x = x.index_select(dim, torch.arange(x.shape[dim] - 1, -1, -1))
    return x.clone()


@rule("scatter")
def _scatter(x: Tensor, dim: int, index: Tensor, source: Any, reduce: str | None = None) -> Any:
    if reduce is not None:
        raise Unsupported(" with reduce")
    return NotImplemented


@rule("embedding_dense_backward")
def _embedding_backward(grad: Tensor, indices: Tensor, count: int, padding: int, by_frequency: bool) -> Any:
    if by_frequency:
        return NotImplemented
    rows, indices = grad.reshape(-1, grad.shape[-1]), indices.flatten()
    rows = rows if padding < 0 else rows.masked_fill((indices == padding)[:, None], 0)
    return grad.new_zeros(count, grad.shape[-1]).index_add(0, indices, rows)


def _flat_places(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """For `x[indices]`, the place of each element of the result in `x.flatten()`."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype == torch.bool for index in given.values()):
        raise Unsupported(" with a mask")
    strides, picked = torch.empty(x.shape).stride(), torch.zeros((), dtype=torch.int64)
    for dim, index in given.items():
        is_all_true((index >= -x.shape[dim]) & (index < x.shape[dim]))
        picked = picked + torch.where(index < 0, index + x.shape[dim], index) * strides[dim]
    # Indexing a constant with zeros gives the rest of each place, in the layout that torch's rules give the result.
    zeros = [None if index is None else torch.zeros(index.shape, dtype=torch.int64) for index in indices]
    rest = aten.index(torch.arange(x.numel()).view(x.shape), zeros)
    first = min(given) if max(given) - min(given) < len(given) else 0
    return rest + picked.view(*picked.shape, *[1] * (rest.ndim - first - picked.ndim))


@rule("index", "_unsafe_index")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    places = _flat_places(x, indices)
    return x.flatten().gather(0, places.flatten()).view(places.shape)


@rule("index_put", "_unsafe_index_put")
def _index_put(x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False) -> Tensor:
    if len(indices) == 1 and indices[0].dtype == torch.bool and values.numel() == 1 and not accumulate:
        return x.masked_fill(indices[0].view(*indices[0].shape, *[1] * (x.ndim - indices[0].ndim)), values.view(()))
    places, scatter = _flat_places(x, indices), torch.scatter_add if accumulate else torch.scatter
    return scatter(x.flatten(), 0, places.flatten(), values.expand(places.shape).flatten()).view(x.shape)


@rule("_index_put_impl_")
def _index_put_in_place(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False, _: bool = False) -> Tensor:
    return x.copy_(aten.index_put(x, indices, values, accumulate))


@rule("select_backward")
def _select_backward(grad: Tensor, shape: list[int], dim: int, index: int) -> Tensor:
    result = grad.new_zeros(shape)
    result.select(dim, index).copy_(grad)
    return result


@rule("slice_backward")
def _slice_backward(grad: Tensor, shape: list[int], dim: int, start: int, end: int, step: int) -> Tensor:
    result = grad.new_zeros(shape)
    aten.slice(result, dim, start, end, step).copy_(grad)
    return result
