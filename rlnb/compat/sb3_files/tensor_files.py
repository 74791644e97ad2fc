"""Reading the `.pth` files inside an SB3 zip: plain tensors, and no more of them than the file has bytes for."""

import io
import math
import warnings
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import torch

from rlnb.compat.sb3_files.pickle_limits import check_opcodes, check_unfolded

# A shared extractor is stored once, and listed under each network that uses it.
MAX_SHARING = 16


def read_tensors(data: bytes, open_zip: Callable[[IO[bytes]], zipfile.ZipFile]) -> Any:
    """Raises ValueError, with the reason, for anything else."""
    try:
        size = len(data)
        if data.startswith(b"PK"):  # Before torch 1.6 the file is several pickles and the tensors, end to end.
            with open_zip(io.BytesIO(data)) as inner:
                if sum(member.file_size for member in inner.infolist()) > size:
                    raise ValueError("it is compressed, which torch never does")
                for name in filter(lambda name: name.endswith("data.pkl"), inner.namelist()):
                    check_opcodes(pickled := inner.read(name))
                    size = len(pickled)
        with warnings.catch_warnings(action="ignore"):
            value = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        check_unfolded(value, size)
    except ValueError:
        raise
    except Exception as error:
        raise ValueError(f"it holds more than plain tensors ({type(error).__name__})") from None
    if sum(math.prod(each.shape) * each.element_size() for each in _tensors(value)) > MAX_SHARING * len(data):
        raise ValueError("its tensors declare more values than it holds")
    return value


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
    elif isinstance(value, torch.Tensor):
        yield value
