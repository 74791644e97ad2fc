"""Serialization to rlnb's file format, a zip of `manifest.json` and `.npy` arrays. Reading one runs no code."""

import difflib
import json
import math
import os
import secrets
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil
from gymnasium import spaces

from rlnb.errors import MissingFileError, UsageError

FORMAT_VERSION = 1
MAX_MANIFEST_BYTES, MAX_UNPACKED_BYTES = 64 * 2**20, 256 * 2**30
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


class RefusedFileError(Exception):
    """Says what is wrong with a file. `reading` puts the file's name in front."""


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
    is_path = isinstance(source, str | os.PathLike)
    name = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "The file"
    if isinstance(source, str | os.PathLike) and not os.path.isfile(source):
        raise MissingFileError(f"There is no file {name}. {_similar_files_hint(Path(source))}")
    if not is_path and not hasattr(source, "read"):
        raise UsageError(f"Give the path of a {kind}, or a file opened with 'rb'. This is {source!r}.")
    with open(source, "rb") if isinstance(source, str | os.PathLike) else nullcontext(source) as file:
        try:
            yield file
        except RefusedFileError as error:
            raise UsageError(f"{name} {error}") from None
        except UsageError:
            raise
        except Exception as error:  # Parsing damaged bytes can raise almost any exception.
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


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """Open a zip unless it is too large. Declared sizes are safe to use: `zipfile` never reads beyond them."""
    file.seek(0)
    if file.read(1) == b"\x80":
        raise RefusedFileError(
            "is a pickle, as SB3's statistics and replay buffers are. Only VecNormalize.load reads one."
        )
    archive = zipfile.ZipFile(file)
    limit = min(MAX_UNPACKED_BYTES, psutil.virtual_memory().total)
    for member in archive.infolist():
        if member.filename in ("manifest.json", "data") and member.file_size > MAX_MANIFEST_BYTES:
            raise RefusedFileError(
                f"has a manifest of {member.file_size:,} bytes, and the limit is {MAX_MANIFEST_BYTES:,}."
            )
    if (size := sum(member.file_size for member in archive.infolist())) > limit:
        raise RefusedFileError(f"would unpack to {size:,} bytes, and the limit on this machine is {limit:,}.")
    return archive


def read_state(archive: zipfile.ZipFile, kind: str) -> dict[str, Any]:
    if "manifest.json" not in archive.namelist():
        raise RefusedFileError(f"is a zip, but not a {kind} that rlnb can read. Check the path.")
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] > FORMAT_VERSION:
        raise RefusedFileError(
            f"has format {manifest['format']}, and this rlnb reads up to {FORMAT_VERSION}. Upgrade rlnb."
        )
    if manifest["kind"] != kind:
        raise RefusedFileError(f"holds a {manifest['kind']}, not a {kind}. Check the path.")
    return _decode(manifest["state"], cache(partial(_read_array, archive)))


def _read_array(archive: zipfile.ZipFile, index: int) -> np.ndarray:
    with archive.open(f"arrays/{index}.npy") as member:
        # Read through once first: the checksum is tested at the end, and NumPy must not parse damaged bytes.
        while member.read(2**20):
            pass
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


@contextmanager
def replacing(target: File) -> Iterator[IO[bytes]]:
    """Write a file atomically: it replaces `target` only once it is complete and synced to disk."""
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
            return _SPACES[name][0](**_decode(arguments, array))
        case dict():
            return {key: _decode(item, array) for key, item in value.items()}
        case list():
            return [_decode(item, array) for item in value]
    return value
