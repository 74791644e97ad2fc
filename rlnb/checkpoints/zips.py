"""Opening a checkpoint's zip within limits, also once it has been unzipped or zipped again."""

import io
import math
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import psutil

MAX_MANIFEST_BYTES, MAX_UNPACKED_BYTES = 64 * 2**20, 256 * 2**30
# Deflate cannot pack tighter than 1,032 to 1. More takes another method, or members that overlap.
MAX_RATIO = 1100
# One of these marks the top of a checkpoint: rlnb's, or SB3's.
_MARKS = ("manifest.json", "policy.pth")
_MEMBERS = ("manifest.json", "arrays/*.npy", "data", "*.pth", "system_info.txt")


class RefusedFileError(Exception):
    """Says what is wrong with a file. `reading` puts the file's name in front."""


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """Open a zip unless it is too large. Declared sizes are safe to use: `zipfile` never reads beyond them."""
    packed = file.seek(0, io.SEEK_END)
    file.seek(0)
    if file.read(1) == b"\x80":
        raise RefusedFileError(
            "is a pickle, as SB3's statistics and replay buffers are. Only VecNormalize.load reads one."
        )
    _leave_out_top_folder(archive := zipfile.ZipFile(file))
    for member in archive.infolist():
        if member.filename in ("manifest.json", "data") and member.file_size > MAX_MANIFEST_BYTES:
            raise RefusedFileError(
                f"has a manifest of {member.file_size:,} bytes, and the limit is {MAX_MANIFEST_BYTES:,}."
            )
    _require_room(sum(member.file_size for member in archive.infolist()), MAX_RATIO * packed)
    return archive


def _require_room(size: int, limit: float = math.inf) -> None:
    if size > (limit := min(limit, MAX_UNPACKED_BYTES, psutil.virtual_memory().total)):
        raise RefusedFileError(f"would unpack to {size:,} bytes, and the limit for it on this machine is {limit:,}.")


def _leave_out_top_folder(archive: zipfile.ZipFile) -> None:
    paths = {member: PurePosixPath(member.filename.replace("\\", "/")) for member in archive.infolist()}
    tops = {path.parent for path in paths.values() if path.name in _MARKS}
    if len(tops) > 1 and PurePosixPath() not in tops:
        names = ", ".join(sorted(map(str, tops))[:5])
        raise RefusedFileError(f"holds several checkpoints, in the folders {names}. Unzip it, and load one folder.")
    if len(tops) == 1:
        top = tops.pop()
        archive.filelist = [member for member, path in paths.items() if path.is_relative_to(top)]
        for member in archive.filelist:
            member.filename = str(paths[member].relative_to(top))
        archive.NameToInfo = {member.filename: member for member in archive.filelist}


def is_unzipped(path: Path) -> bool:
    return any((path / name).is_file() for name in _MARKS)


def zipped(folder: Path) -> IO[bytes]:
    """A checkpoint that was unzipped, as some browsers do with a download, as a zip again."""
    paths = [path for pattern in _MEMBERS for path in folder.glob(pattern) if path.is_file()]
    _require_room(sum(path.stat().st_size for path in paths))
    with zipfile.ZipFile(file := io.BytesIO(), "w", strict_timestamps=False) as archive:
        for path in paths:
            archive.write(path, path.relative_to(folder))
    file.seek(0)
    return file


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        # Read through once first: the checksum is tested at the end, and NumPy must not parse damaged bytes.
        size = sum(map(len, iter(lambda: member.read(2**20), b"")))
        member.seek(0)
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
        # An axis of length 0 would let the others be of any length.
        if math.prod(shape) * max(dtype.itemsize, 1) > size or (shape and shape[0] > size):
            raise ValueError(f"{name} declares the shape {shape}, and has {size:,} bytes")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
