"""Telling whether a user has put a method of their own in place of one of rlnb's."""

import inspect
import os
from collections.abc import Collection
from types import CodeType

_PACKAGE = os.path.dirname(__file__) + os.sep


def is_overridden(instance: object, method: str) -> bool:
    """In a subclass, on the instance, or by patching rlnb's class."""
    code = getattr(getattr(getattr(instance, method), "__func__", None), "__code__", None)
    return code is None or not code.co_filename.startswith(_PACKAGE)


def is_used_by_subclass(instance: object, attribute: str, ignoring: Collection[str] = ()) -> bool:
    """Whether any method that the user wrote for this object's class, other than those ignored, names the attribute."""

    def names(code: CodeType) -> bool:
        return attribute in code.co_names or any(names(each) for each in code.co_consts if isinstance(each, CodeType))

    for cls in type(instance).__mro__:
        for name, member in () if cls.__module__.startswith(("rlnb.", "torch.")) else vars(cls).items():
            function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            if name not in ignoring and inspect.isfunction(function) and names(inspect.unwrap(function).__code__):
                return True
    return False
