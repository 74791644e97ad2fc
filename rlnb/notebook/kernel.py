"""Detecting a Jupyter kernel and static mode, and identifying the cell that is running."""

import os
import sys
from typing import Any


def notebook_shell() -> Any:
    """IPython's shell if this is a Jupyter kernel, or else None. It does not import IPython in a script."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if getattr(shell, "kernel", None) is not None else None


def static_mode() -> bool:
    """Whether `RLNB_STATIC` asks for pictures in place of live widgets."""
    return os.environ.get("RLNB_STATIC", "").lower() not in ("", "0", "false")


def current_request(shell: Any) -> dict[str, Any]:
    """The `execute_request` message of the cell that is running."""
    return shell.kernel.get_parent() or {}
