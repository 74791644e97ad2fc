"""rlnb's one file format: a zip of `manifest.json` and `.npy` arrays. Reading it runs no code from the file."""

import json
import math
import os
import secrets
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces

from rlnb.errors import MissingFileError, UsageError, nearest

FORMAT_VERSION = 1
File = str | os.PathLike[str] | IO[bytes]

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
    if isinstance(path, str | os.PathLike) and (not Path(path).suffix or Path(path).is_dir()):
        return f"{Path(path)}{suffix}"
    return path


def path_to_read(path: File, suffix: str) -> File:
    """The file that saving to `path` would have written, if it exists."""
    if isinstance(path, str | os.PathLike):
        longer = f"{Path(path)}{suffix}"
        if os.path.isfile(longer) and not (Path(path).suffix and os.path.isfile(path)):
            return longer
    return path


def write_archive(target: File, kind: str, state: dict[str, Any]) -> None:
    """Write plain data, arrays and spaces. A failure at any point leaves the file that was there."""
    arrays: list[np.ndarray] = []
    manifest = {"format": FORMAT_VERSION, "kind": kind, "state": _encode(state, arrays)}
    with _replacing(target) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", json.dumps(manifest, indent=1))
        for index, array in enumerate(arrays):
            with archive.open(f"arrays/{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(source: File, kind: str) -> dict[str, Any]:
    """Read what `write_archive` wrote, or say what else the file is."""
    name = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "The file"
    if isinstance(source, str | os.PathLike) and not os.path.isfile(source):
        folder = Path(source).parent
        match = nearest(Path(source).name, (path.name for path in folder.glob("*") if path.is_file()))
        hint = f"Did you mean {str(folder / match)!r}?" if match else f"The working folder is {os.getcwd()!r}."
        raise MissingFileError(f"There is no file {name}. {hint}")
    try:
        with zipfile.ZipFile(source) as archive:
            if "manifest.json" not in archive.namelist():
                raise UsageError(f"{name} is a zip that rlnb did not write. Only rlnb's own files can be loaded.")
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["format"] > FORMAT_VERSION:
                raise UsageError(
                    f"{name} has format {manifest['format']}, and this rlnb reads up to {FORMAT_VERSION}. Upgrade rlnb."
                )
            if manifest["kind"] != kind:
                raise UsageError(f"{name} holds a {manifest['kind']}, not a {kind}. Check the path.")
            return _decode(manifest["state"], archive)
    except UsageError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} is damaged, or is not a {kind} saved by rlnb ({error}). Try another copy.") from error


@contextmanager
def _replacing(target: File) -> Iterator[IO[bytes]]:
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    path = Path(os.path.realpath(target))
    if path.is_dir():
        raise UsageError(f"{os.fspath(target)!r} is a folder. Give the path of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".rlnb-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Make JSON of a value. What JSON lacks becomes an object with one key that starts with "$"."""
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


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"$float": text}:
            return float(text)
        case {"$array": index}:
            with archive.open(f"arrays/{index}.npy") as member:
                # Read through once first: the checksum is tested at the end, and NumPy must not parse damaged bytes.
                while member.read(2**20):
                    pass
                member.seek(0)
                return np.lib.format.read_array(member, allow_pickle=False)
        case {"$tuple": items}:
            return tuple(_decode(items, archive))
        case {"$dict": pairs}:
            return dict(_decode(pairs, archive))
        case {"$space": [name, arguments]}:
            return _SPACES[name][0](**_decode(arguments, archive))
        case dict():
            return {key: _decode(item, archive) for key, item in value.items()}
        case list():
            return [_decode(item, archive) for item in value]
    return value
