"""Telling whether a user has put a method of their own in place of one of rlnb's."""

import os

_PACKAGE = os.path.dirname(__file__) + os.sep


def is_overridden(instance: object, method: str) -> bool:
    """In a subclass, on the instance, or by patching rlnb's class."""
    code = getattr(getattr(getattr(instance, method), "__func__", None), "__code__", None)
    return code is None or not code.co_filename.startswith(_PACKAGE)
