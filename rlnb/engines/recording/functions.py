"""Watching calls of torch's Python API: for symbols among the arguments, and for uses that dispatch no operation."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlnb.engines.recording.refusal import refuse
from rlnb.engines.recording.state import ReachedState
from rlnb.engines.recording.symbols import Numbers, Unread, is_symbol
from rlnb.engines.trees import leaves_of, map_tree, tensors_in

# What an engine records in place of a function.
Substitutes = Mapping[Callable[..., Any], Callable[..., Any]]
_READ = "numpy tolist data_ptr untyped_storage storage __array__ __dlpack__ __repr__ __format__ __reduce_ex__ apply_"
_REFUSED = {
    **dict.fromkeys(_READ.split(), "reads a tensor's values into Python"),
    **dict.fromkeys(["backward", "retain_grad", "grad", "grad_fn", "_version"], "works with autograd's state itself"),
    **dict.fromkeys(["__deepcopy__", "share_memory_"], "copies or moves a tensor's storage"),
}
_CHANGE_A_TENSOR = ("__set__", "__delete__", "requires_grad_", "detach_", "register_hook")
# These take a tensor wherever they take a number.
_ARITHMETIC = "add sub mul div truediv true_divide multiply divide subtract pow lt le gt ge eq ne".split()
_TAKE_TENSORS = frozenset(
    [
        *(form.format(name) for name in _ARITHMETIC for form in ("{}", "{}_", "__{}__", "__r{}__", "__i{}__")),
        *"where lerp lerp_ masked_fill masked_fill_ clamp clamp_ clip clamp_min clamp_max".split(),
    ]
)


class FunctionWatcher(TorchFunctionMode):
    def __init__(self, state: ReachedState, numbers: Numbers, substitutes: Substitutes) -> None:
        super().__init__()
        self._state, self._numbers, self._substitutes = state, numbers, substitutes

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        use = getattr(function.__self__, "__name__", "") if name == "__get__" else name  # type: ignore[attr-defined]
        if use in _REFUSED and function is not torch.autograd.grad:
            raise refuse(_REFUSED[use])
        if name in _CHANGE_A_TENSOR and self._state.existed(args[0]):
            raise refuse("changes a tensor's attributes, which outlive the call")
        if name == "__set__" and function.__self__.__name__ != "requires_grad":  # type: ignore[attr-defined]
            raise refuse("replaces a tensor's data or gradient")
        if name == "item":
            return Unread(args[0].detach().clone().reshape(()))
        args, kwargs = self._without_symbols(name, args, kwargs)
        if name == "one_hot" and (classes := [*args[1:], *kwargs.values(), -1][0]) > 0:
            # torch's own reads the largest index back. Scattering checks the range too.
            indices = args[0].unsqueeze(-1)
            return indices.new_zeros((*args[0].shape, classes)).scatter(-1, indices, 1)
        return self._substitutes.get(function, function)(*args, **kwargs)

    def _without_symbols(self, name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        found = [leaf for leaf in leaves_of([args, kwargs]) if is_symbol(leaf) or type(leaf) is Unread]
        if not found:
            return args, kwargs
        for each in found:
            if type(each) is Unread:
                each.refuse()
        has_floats = any(tensor.is_floating_point() for tensor in tensors_in(args))
        if name not in _TAKE_TENSORS or "alpha" in kwargs or not (has_floats or isinstance(found[0], float)):
            return map_tree(lambda leaf: self._numbers.fix(leaf) if is_symbol(leaf) else leaf, (args, kwargs))

        def as_tensor(leaf: Any) -> Any:
            if is_symbol(leaf):
                return self._numbers.as_tensor(leaf)
            is_other_bound = name.startswith(("clamp", "clip")) and isinstance(leaf, int | float)
            return torch.tensor(float(leaf), device=args[0].device) if is_other_bound else leaf

        return map_tree(as_tensor, (args, kwargs))


def as_diagnostic(value: Any, numbers: Numbers, device: torch.device) -> Tensor:
    if is_symbol(value):
        return numbers.as_tensor(value)
    if type(value) is Unread:
        return value.tensor
    return value.detach() if isinstance(value, Tensor) else torch.tensor(float(value), device=device)
