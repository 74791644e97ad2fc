"""Serialization to rlnb's file format, a zip of `manifest.json` and `.npy` arrays. Reading one runs no code."""

import difflib
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces

from rlnb.checkpoints.consistency import check_model, check_normalizer, check_policy, check_replay_buffer
from rlnb.checkpoints.zips import MAX_MANIFEST_BYTES, RefusedFileError, is_unzipped, open_zip, read_array, zipped
from rlnb.errors import MissingFileError, UsageError
from rlnb.files import File as File
from rlnb.files import replacing as replacing

FORMAT_VERSION = 1
_CHECKS = {
    "model": check_model,
    "normalizer": check_normalizer,
    "policy": check_policy,
    "replay buffer": check_replay_buffer,
}

# For each kind of space: its class, and the constructor arguments that rebuild it.
_SPACES: dict[str, tuple[Any, Callable[[Any], dict[str, Any]]]] = {
    "Box": (spaces.Box, lambda s: {"low": s.low, "high": s.high, "shape": s.shape, "dtype": s.dtype.name}),
    "Discrete": (spaces.Discrete, lambda s: {"n": s.n, "start": s.start, **_unusual_dtype(s)}),
    "MultiDiscrete": (spaces.MultiDiscrete, lambda s: {"nvec": s.nvec, "start": s.start, "dtype": s.dtype.name}),
    "MultiBinary": (spaces.MultiBinary, lambda s: {"n": s.n}),
    "Dict": (spaces.Dict, lambda s: {"spaces": list(s.spaces.items())}),
    "Tuple": (spaces.Tuple, lambda s: {"spaces": s.spaces}),
}


def _unusual_dtype(space: spaces.Discrete) -> dict[str, str]:
    # Older Gymnasium releases have no such argument.
    return {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}


def path_to_write(path: File, suffix: str) -> File:
    """`suffix` is added to a name that has none, or that is a folder's."""
    if isinstance(path, str | os.PathLike) and (not Path(path).suffix or os.path.isdir(os.path.expanduser(path))):
        return f"{Path(path)}{suffix}"
    return path


def path_to_read(path: File, suffix: str) -> File:
    """The file that saving to `path` would have written, if it exists, or the folder that it was unzipped to."""
    if not isinstance(path, str | os.PathLike):
        return path
    # Release 0.1 took "~" for the name of a folder.
    for name in (os.path.expanduser(path), os.path.join(os.curdir, path)):
        if os.path.isfile(longer := f"{Path(name).absolute()}{suffix}") and not (
            Path(name).suffix and os.path.isfile(name)
        ):
            return longer
        if os.path.isfile(name):
            return name
    folder = Path(os.path.expanduser(path).removesuffix(suffix))
    return folder if is_unzipped(folder) else path


def write_archive(target: File, kind: str, state: dict[str, Any]) -> None:
    """Write plain data, arrays and spaces. A failure at any point leaves the file that was there."""
    arrays: list[np.ndarray] = []
    manifest = json.dumps({"format": FORMAT_VERSION, "kind": kind, "state": _encode(state, arrays)})
    if len(manifest) > MAX_MANIFEST_BYTES:
        raise UsageError(
            f"This {kind} holds too many values outside arrays to be read again. Save it without its infos."
        )
    with replacing(target) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", manifest)
        if kind == "model":  # huggingface_sb3's package_to_hub copies this member to the repository's config.json.
            archive.writestr("data", json.dumps({"algorithm": state["algorithm"], "load_with": "rlnb.load"}))
        for index, array in enumerate(arrays):
            with archive.open(f"arrays/{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(source: File, kind: str) -> dict[str, Any]:
    """Read what `write_archive` wrote, or raise an error that says what the file is instead."""
    with reading(source, kind) as file, open_zip(file) as archive:
        return read_state(archive, kind)


@contextmanager
def reading(source: File, kind: str) -> Iterator[IO[bytes]]:
    """Open a file, and turn whatever goes wrong while it is parsed into an error that names it."""
    path = Path(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) else None
    name = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "The file"
    if path is not None and not path.is_file() and not is_unzipped(path):
        if path.is_dir():
            raise MissingFileError(f"{name} is a folder, not a {kind}. {_similar_files_hint(path / path.name)}")
        raise MissingFileError(f"There is no file {name}. {_similar_files_hint(path)}")
    if path is None and not hasattr(source, "read"):
        raise UsageError(f"Give the path of a {kind}, or a file opened with 'rb'. This is {source!r}.")
    with ExitStack() as stack:
        file: Any = source if path is None else None if path.is_dir() else stack.enter_context(open(path, "rb"))
        try:
            yield (file := zipped(path) if path is not None and file is None else file)
        except RefusedFileError as error:
            raise UsageError(f"{name} {error}") from None
        except UsageError:
            raise
        except MemoryError as error:
            raise UsageError(f"{name} is damaged, or needs more memory than this machine has ({error}).") from None
        except Exception as error:  # Parsing damaged bytes can raise almost any exception.
            if file is None:  # The folder could not be read.
                raise
            file.seek(0)
            begins_as_zip = (
                file.read(2) == b"PK" and isinstance(error, zipfile.BadZipFile) and "not a zip" in str(error)
            )
            problem = (
                "is truncated, probably by a copy or download that did not finish"
                if begins_as_zip
                else f"is damaged, or is not a {kind} ({error})"
            )
            raise UsageError(f"{name} {problem}. Try another copy.") from error


def _similar_files_hint(path: Path) -> str:
    names = [
        each.name for each in path.parent.glob("*") if each.is_file() and each.suffix in (".zip", ".pkl", path.suffix)
    ]
    if closest := difflib.get_close_matches(path.name, names, n=3, cutoff=0):
        return f"Did you mean {' or '.join(repr(str(path.with_name(name))) for name in closest)}?"
    return f"The working folder is {os.getcwd()!r}."


def read_state(archive: zipfile.ZipFile, kind: str) -> dict[str, Any]:
    if "manifest.json" not in archive.namelist():
        inner = next((name for name in archive.namelist() if name.endswith((".zip", ".pkl"))), None)
        fix = "Check the path." if inner is None else f"Unzip it to a folder, and load a file of it, such as {inner!r}."
        raise RefusedFileError(f"is a zip, but not a {kind} that rlnb can read. {fix}")
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] > FORMAT_VERSION:
        raise RefusedFileError(
            f"has format {manifest['format']}, and this rlnb reads up to {FORMAT_VERSION}. Upgrade rlnb."
        )
    if manifest["kind"] != kind:
        raise RefusedFileError(f"holds a {manifest['kind']}, not a {kind}. Check the path.")
    unread = set(archive.namelist())

    def array(index: int) -> np.ndarray:
        unread.remove(name := f"arrays/{index}.npy")  # Using one array twice would let a small file fill the memory.
        return read_array(archive, name)

    state = _decode(manifest["state"], array)
    _CHECKS[kind](state)
    return state


def can_store(value: Any) -> bool:
    arrays: list[np.ndarray] = []
    try:
        _encode(value, arrays)
    except UsageError:
        return False
    return not any(array.dtype.hasobject for array in arrays)


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Convert a value to JSON. A type that JSON lacks becomes an object with one key that starts with "$"."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encode(item, arrays) for key, item in value.items()}
        return {"$dict": _encode([list(pair) for pair in value.items()], arrays)}
    for name, (space_class, arguments) in _SPACES.items():
        if isinstance(value, space_class):
            return {"$space": [name, _encode(arguments(value), arrays)]}
    raise UsageError(f"{value!r} cannot be saved: a file holds only numbers, text, arrays and array spaces.")


def _decode(value: Any, array: Callable[[int], np.ndarray]) -> Any:
    match value:
        case {"$float": text}:
            return float(text)
        case {"$array": index}:
            return array(index)
        case {"$tuple": items}:
            return tuple(_decode(items, array))
        case {"$dict": pairs}:
            return dict(_decode(pairs, array))
        case {"$space": [name, arguments]}:
            given = _decode(arguments, array)
            if name == "Box" and not np.shape(given["low"]) == np.shape(given["high"]) == tuple(given["shape"]):
                raise ValueError(f"a Box declares the shape {given['shape']}, which its bounds do not have")
            return _SPACES[name][0](**given)
        case dict():
            return {key: _decode(item, array) for key, item in value.items()}
        case list():
            return [_decode(item, array) for item in value]
    return value
