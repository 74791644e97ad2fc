"""Choosing a torch device, and reporting the versions of the system and its packages."""

import platform

import gymnasium
import numpy as np
import torch

from rlnb.errors import UsageError, notice, suggest
from rlnb.version import __version__

# Apple's GPU.
WITHOUT_FLOAT64 = {"mps"}


def get_device(device: torch.device | str = "auto") -> torch.device:
    """The torch device for a name. "auto" is CUDA where there is one; a missing GPU gives the CPU, with a notice."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        hint = suggest("cuda" if device == "gpu" else device, ["auto", "cpu", "cuda", "mps"])
        raise UsageError(f"device={device!r} is not known. {hint}") from None
    if chosen.type in ("cuda", "mps") and not getattr(torch, chosen.type).is_available():
        notice(f"device={str(device)!r} is not available on this machine, so the CPU is used.")
        return torch.device("cpu")
    return chosen


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """The one way from NumPy to a network's device. On the CPU the tensor shares the array's memory."""
    tensor = torch.as_tensor(array)
    return (tensor.float() if tensor.dtype is torch.float64 and device.type in WITHOUT_FLOAT64 else tensor).to(device)


def get_system_info(print_info: bool = True) -> tuple[dict[str, str], str]:
    """The versions that matter in a bug report, as a dict and as lines of text."""
    versions = {
        "OS": platform.platform(),
        "Python": platform.python_version(),
        "rlnb": __version__,
        "PyTorch": str(torch.__version__),
        "GPU Enabled": str(torch.cuda.is_available()),
        "Numpy": np.__version__,
        "Gymnasium": gymnasium.__version__,
    }
    text = "".join(f"- {name}: {version}\n" for name, version in versions.items())
    if print_info:
        print(text)
    return versions, text


def best_device(network: torch.nn.Module, device: torch.device | str) -> torch.device:
    """Like `get_device`, but "auto" keeps networks without convolutions on the CPU, where they are faster."""
    if device == "auto" and not any(isinstance(layer, torch.nn.Conv2d) for layer in network.modules()):
        return torch.device("cpu")
    return get_device(device)
