"""The code that a recorded function may call without being traced, because it is known to be pure.

Any other Python is traced, and any other compiled function is refused: there is no telling what it does.
"""

import builtins
import collections
import functools
import itertools
import operator
import types
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import nn

from rlnb.engines import torch_internals
from rlnb.nets.distributions import _like, normal_noise, uniform_noise


def _named(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


IMMUTABLE = (
    *(type(None), type(...), type(NotImplemented), int, float, complex, str, bytes, range, slice, Enum),
    *(np.generic, np.dtype, np.finfo, torch.dtype, torch.device, torch.layout, torch.memory_format, torch.finfo),
    *(types.UnionType, types.GenericAlias, types.CodeType),
)
# The tracer reads their arguments, and treats them as the attribute access that they are.
ATTRIBUTE_FUNCTIONS = (getattr, hasattr, setattr)
MUTATING_METHODS = frozenset(
    "append extend insert remove pop popitem clear sort reverse update setdefault add discard move_to_end "
    "fill put resize __setitem__ __delitem__ __setattr__ __delattr__".split()
)

_PURE = [
    *_named(builtins, "abs all any callable divmod format isinstance issubclass iter len max min next pow round"),
    *_named(builtins, "sorted sum repr id bool int float str tuple list dict set frozenset range slice zip map"),
    *_named(builtins, "filter enumerate reversed type super object"),
    *_named(operator, "add sub mul truediv neg matmul getitem itemgetter lt le gt ge eq ne and_ or_ index"),
    *_named(itertools, "accumulate chain combinations islice pairwise product repeat starmap zip_longest"),
    *_named(functools, "partial reduce"),
    *_named(collections, "OrderedDict defaultdict"),
    *_named(np, "array asarray ravel prod arange linspace zeros ones full eye sum mean std clip any all min max"),
    *_named(np, "concatenate stack cumsum where interp ndarray isscalar"),
    *_named(torch, "Tensor Size FloatTensor LongTensor tensor as_tensor from_numpy numel iinfo is_tensor"),
    *_named(torch, "is_grad_enabled get_default_dtype no_grad enable_grad set_grad_enabled is_autocast_enabled"),
    *_named(torch._C, "_get_tracing_state _has_torch_function _has_torch_function_unary _VariableFunctions"),
    *_named(torch._C, "_has_torch_function_variadic _are_functorch_transforms_active _log_api_usage_once"),
    *(torch.autograd.grad, torch.autograd.Function, torch.jit.is_scripting, torch.jit.is_tracing, torch._VF),
    *(torch.compiler.is_compiling, normal_noise, uniform_noise, _like, nn.Module.__getattr__),
]
_PURE_IDS = {id(each) for each in _PURE}
_PURE_CODE = {each.__code__ for each in _PURE if isinstance(each, types.FunctionType)}
# What these do to tensors is seen by the recorder, and they keep nothing else.
_PURE_MODULES = frozenset(
    "torch.nn.functional torch.functional torch._tensor torch.overrides torch._VF torch._jit_internal "
    "torch.nn._reduction torch.nn.parameter torch.autograd torch.autograd.graph torch.autograd.grad_mode "
    "torch.autograd.function torch._functorch.utils torch.utils._contextlib torch.utils._python_dispatch "
    "torch._ops torch._compile torch._dynamo.eval_frame torch.utils._pytree torch.compiler abc typing enum".split()
)
_NAMED_TUPLE_METHODS = ("_replace", "_make", "_asdict")
# Their attributes are checked one by one. Any other module of the standard library has a state or an effect.
_READABLE_MODULES = frozenset(
    "builtins math operator itertools functools collections dataclasses typing numbers abc enum contextlib".split()
)


def is_untraced(code: types.CodeType, module: str) -> bool:
    return (
        code in _PURE_CODE
        or module in _PURE_MODULES
        or module.startswith(
            ("rlnb.engines.", "torch.distributions.", "torch._library.", "numpy._core.", "numpy.lib.", "namedtuple_")
        )
        or (module == "collections" and code.co_name in _NAMED_TUPLE_METHODS)
    )


def is_readable_module(name: str) -> bool:
    return name.partition(".")[0] in _READABLE_MODULES


def is_pure(value: Any) -> bool:
    """Whether it is a function or a class that depends only on its arguments, and changes nothing but tensors."""
    if id(value) in _PURE_IDS or isinstance(value, np.ufunc):
        return True
    if isinstance(value, type):
        is_own_error = issubclass(value, BaseException) and value.__module__ == "builtins"
        return is_own_error or (issubclass(value, IMMUTABLE) and value.__module__ in ("builtins", "numpy", "torch"))
    if isinstance(value, types.MethodDescriptorType | types.WrapperDescriptorType):
        return value.__name__ not in MUTATING_METHODS
    if not isinstance(value, types.BuiltinFunctionType):
        return False
    if value.__module__ == "torch":
        return hasattr(torch.ops.aten, value.__name__)
    is_constructor = value.__name__ == "__new__"
    return is_constructor or value.__module__ in ("math", *torch_internals.C_MODULES)
