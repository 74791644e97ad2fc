"""rlnb: reinforcement learning for Jupyter, with the Stable-Baselines3 API.

Names are imported on first use, so `import rlnb` is instant and an env worker never loads torch.
"""

from typing import Any as _Any

from rlnb.compat import importer as _importer
from rlnb.version import __version__ as __version__

__all__ = _importer.PUBLIC_NAMES
_importer.install()


def __getattr__(name: str) -> _Any:
    globals()[name] = value = _importer.resolve("", name)
    return value


def __dir__() -> list[str]:
    return __all__
