"""Every private part of torch that the engines use. If one is missing, importing this fails and training is eager."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction as DisableTorchFunction
from torch._C import _current_graph_task_id
from torch._decomp import decomposition_table
from torch._ops import OpOverload as OpOverload
from torch.optim import optimizer as _optimizer_module
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode

fused_adam, fused_adamw = torch._fused_adam_, torch._fused_adamw_
norms_of, add_to_each = torch._foreach_norm, torch._foreach_add_
# What torch.distributions validates its arguments with. A record keeps it as a check, and not as a branch.
is_all_true = torch._is_all_true
_CPU = torch._C.DispatchKey.CPU
C_MODULES = ("torch._C._nn", "torch._C._linalg", "torch._C._special", "torch._C._fft")
# An expression for a guard, in a tensor `{0}`.
HAS_NO_HOOKS = "not ({0}._backward_hooks or {0}._post_accumulate_grad_hooks)"
# So many bytes of each C++ object can be read: TensorImpl, StorageImpl and AutogradMeta.
LEAST_SIZES = {"tensor": 168, "storage": 48, "autograd": 144}
# Where `nn.Module.__getattr__` looks.
MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")


def has_hooks(tensor: Tensor) -> bool:
    return bool(tensor._backward_hooks or tensor._post_accumulate_grad_hooks)


def has_had_hooks(tensor: Tensor) -> bool:
    return tensor._backward_hooks is not None or tensor._post_accumulate_grad_hooks is not None


def addresses_of(tensor: Tensor) -> tuple[int, int]:
    """Those of the C++ objects behind a tensor and its storage."""
    return tensor._cdata, storage_id(tensor)


def step_hooks(optimizer: torch.optim.Optimizer) -> list[Any]:
    own = [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]
    return [*own, _optimizer_module._global_optimizer_pre_hooks, _optimizer_module._global_optimizer_post_hooks]


def is_in_backward() -> bool:
    return _current_graph_task_id() != -1


@cache
def is_composite(operation: OpOverload) -> bool:
    """Whether torch defines it only through other operations."""
    return (
        operation.namespace == "aten" and operation._can_decompose() and not operation.has_kernel_for_dispatch_key(_CPU)
    )


def name_of(operation: OpOverload) -> str:
    """Without its overload, such as "add" or "add_"."""
    return operation.overloadpacket.__name__


def written_arguments(operation: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Any]:
    if name_of(operation) == "native_batch_norm" and args[5]:
        yield args[3:5]  # Its schema does not declare that it updates the running statistics.
    for index, argument in enumerate(operation._schema.arguments):
        if argument.alias_info is not None and argument.alias_info.is_write:
            yield args[index] if index < len(args) else kwargs.get(argument.name)


def torch_decomposition(operation: OpOverload) -> Callable[..., Any] | None:
    """torch's own definition of an operation in simpler ones."""
    return getattr(operation, "prim_impl", None) or decomposition_table.get(operation)


def whole_storage(tensor: Tensor) -> Tensor:
    """Every element of the memory that a tensor is a view of."""
    return tensor.detach().as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)


def storage_id(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def override_stale_capture_stream(wanted: bool) -> bool:
    """Let a CUDA capture use parameters that autograd has tied to the default stream. Returns the setting before."""
    if (override := getattr(torch.autograd.graph, "set_override_stale_capture_stream", None)) is None:
        return wanted
    before = torch._C._override_stale_capture_stream()
    override(wanted)
    return before
