"""rlnb: reinforcement learning for Jupyter, with the Stable-Baselines3 API.

Names are imported on first use, so `import rlnb` is instant and an env worker never loads torch.
"""

from typing import Any as _Any

from rlnb.compat import paths as _paths
from rlnb.version import __version__ as __version__

__all__ = _paths.PUBLIC_NAMES
_paths.serve_sb3_paths()


def __getattr__(name: str) -> _Any:
    globals()[name] = value = _paths.resolve("", name)
    return value


def __dir__() -> list[str]:
    return __all__
