"""Where the code runs: in a script, in a live notebook, or in one that wants only pictures."""

import os
import sys
from typing import Any


def notebook_shell() -> Any:
    """IPython's shell if this is a Jupyter kernel. A script never imports IPython."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if getattr(shell, "kernel", None) is not None else None


def wants_pictures() -> bool:
    return os.environ.get("RLNB_STATIC", "").lower() not in ("", "0", "false")


def current_request(shell: Any) -> dict[str, Any]:
    """The message that made the kernel run the current cell."""
    return shell.kernel.get_parent() or {}
