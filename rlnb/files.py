"""The one door for writing: a file is replaced whole or grows by whole records, whatever happens to the disk."""

import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from rlnb.errors import UsageError, notice

File = str | os.PathLike[str] | IO[bytes]


class UnwritableFolderError(UsageError, OSError):
    """A folder that takes no files."""


class FileInUseError(PermissionError):
    """A file that cannot be replaced. `kept` is the file that has the new data."""

    kept: Path


def real_path(path: str | os.PathLike[str]) -> Path:
    """With `~` and links followed, and unaffected by a later change of the working folder."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def writable_folder(name: str, path: str | os.PathLike[str]) -> Path:
    """Make a folder and try it, so that it fails now and not an hour into a run. `name` is the user's argument."""
    try:
        (folder := real_path(path)).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        refusal = UnwritableFolderError(
            f"Nothing can be written in {os.fspath(path)!r}, the folder for {name}: {cause}. "
            "Make room or allow writing there, or give another folder."
        )
        refusal.errno = error.errno
        raise refusal from error
    return folder


def name_inside(argument: str, name: str) -> str:
    """`name`, changed if need be so that it stays inside the folder that it is joined to. It may name subfolders."""
    relative = os.path.splitdrive(name)[1].lstrip("/\\")
    inside = re.sub(r"(?<![^/\\])\.\.(?=[/\\])", "__", relative).replace("\0", "_")
    if inside != name:
        notice(f"{argument}={name!r} is no name inside its folder, so {inside!r} is used.")
    return inside


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system's error for a full disk names no file, and others would name a draft."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and (error.filename is None or ".rlnb-" in str(error.filename)):
            error.filename = str(path)
            del error.filename2
        error.add_note(f"{path} is as it was. Once it can be written, model.resume() continues a run that stopped.")
        raise


@contextmanager
def replacing(target: File) -> Iterator[IO[bytes]]:
    """Write a file atomically: it replaces `target`, and takes its permissions, once it is complete and synced."""
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    if (path := real_path(target)).is_dir():
        raise UsageError(f"{os.fspath(target)!r} is a folder. Give the path of a file.")
    if path.exists() and not path.is_file():  # A device or a pipe must not be renamed over.
        with open(path, "wb") as file:
            yield file
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".rlnb-{secrets.token_hex(6)}.tmp")
    try:
        with _naming(path):
            with open(draft, "xb") as file:
                with suppress(OSError):  # There may be no old file, and some file systems have no permissions.
                    shutil.copymode(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            _put_in_place(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _put_in_place(draft: Path, path: Path) -> None:
    """Windows replaces no file that is open. A virus scanner or a syncing tool soon lets go, and a viewer may not."""
    for pause in (0.02, 0.1, 0.4, 0.0):
        with suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(pause)
    os.rename(draft, kept := _free_name(path, lambda number: f"{path.stem}.new{number}{path.suffix}"))
    error = FileInUseError(
        f"{path} cannot be replaced, probably because a program has it open. The new data is in {kept}. "
        "Close that program, and rename the file or write it again."
    )
    error.kept = kept
    raise error


def _free_name(beside: Path, name: Callable[[int], str]) -> Path:
    return next(path for path in (beside.with_name(name(number)) for number in count(1)) if not path.exists())


def keep_copy(path: Path, data: bytes, reason: str) -> None:
    """Save what a log held before some of it is dropped, and say so."""
    copy = _free_name(path, lambda number: f"{path.name}.{number}.bak")
    with replacing(copy) as file:
        file.write(data)
    notice(f"{path} {reason}. It is kept as it was in {copy.name}.")


class LogFile:
    """A file that grows by whole records. Those that the disk refuses wait here, and go out with the next.

    It is opened for each write, so a log that is never closed leaks nothing. `header` begins it if it is empty.
    """

    def __init__(self, path: str | os.PathLike[str], header: bytes = b"") -> None:
        self.path, self.header, self.waiting = real_path(path), header, bytearray()
        self._previous = self.path.with_name(f".{self.path.name}.previous")
        self._is_new = False
        writable_folder(self.path.name, self.path.parent)

    def start_anew(self, empty_lines: int = 0) -> None:
        """Empty the file. If it has more lines than an empty log does, it is set aside for `take_previous`.

        Logs are opened before anyone knows whether their run is a new one or is resumed.
        """
        if not self.path.exists():
            self._previous.unlink(missing_ok=True)
        elif self.read().count(b"\n") > empty_lines:
            try:
                os.replace(self.path, self._previous)
            except PermissionError:  # Windows moves no file that is open.
                shutil.copyfile(self.path, self._previous)
            self.path.touch()
            with suppress(OSError):
                shutil.copymode(self._previous, self.path)
        self.path.write_bytes(b"")
        self._is_new = True
        self._write()

    @contextmanager
    def take_previous(self) -> Iterator[bytes]:
        """What `start_anew` set aside, or nothing. It is deleted once the caller has put it back."""
        found = self._is_new and self._previous.is_file()
        yield self._previous.read_bytes() if found else b""
        self._is_new = False
        if found:
            self._previous.unlink()

    def read(self) -> bytes:
        return self.path.read_bytes() if self.path.is_file() else b""

    def rewrite(self, data: bytes) -> None:
        try:
            with replacing(self.path) as file:
                file.write(data)
        except FileInUseError as error:
            # A reader usually allows writing. The copy keeps the data until that has succeeded.
            try:
                self.path.write_bytes(data)
            except PermissionError:
                raise error from None
            error.kept.unlink()

    def write(self, record: bytes) -> None:
        """Add a record to those that the next `flush` writes."""
        self.waiting += record

    def flush(self) -> None:
        if self.waiting:
            try:
                self._write()
            except FileNotFoundError:  # The folder was deleted, perhaps to make room.
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._write()

    def _write(self) -> None:
        with _naming(self.path), open(self.path, "ab", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            data = memoryview((b"" if size else self.header) + self.waiting)
            try:
                while data:
                    data = data[file.write(data) :]
            except BaseException:
                with suppress(OSError):
                    file.truncate(size)
                raise
            self.waiting.clear()
