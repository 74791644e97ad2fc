"""Errors for envs that raise, crash or hang in another process, and the serialization of their exceptions."""

import linecache
import os
import pickle
import re
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlnb.vec.remote.serialization import pack_result

_PACKAGE = str(Path(__file__).parents[2]) + os.sep


class WorkerError(RuntimeError):
    """An env in another process raised, died or hung."""

    def __str__(self) -> str:
        return self.args[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerError, self.args


def timeout_error(message: str) -> WorkerError:
    return rebuild_exception(message, [pickle.dumps(TimeoutError)])


def traceback_from_dump(dump: str) -> str:
    """The env's own frames in a dump of faulthandler's, as a traceback with their source. Empty if there are none."""
    frames = [
        (file, int(line), name, linecache.getline(file, int(line)).strip())
        for file, line, name in re.findall(r'File "(.*)", line (\d+) in (.*)', _unescaped(dump))
    ]
    # The frames outside the worker's loop belong to its start-up code, or after a fork to the parent.
    loop = next((i for i, frame in enumerate(frames) if frame[0].startswith(os.path.join(_PACKAGE, "vec"))), None)
    lines = traceback.format_list([frame for frame in frames[:loop][::-1] if not frame[0].startswith(_PACKAGE)])
    return "".join(["\n\nIt was here (most recent call last):\n", *lines]).rstrip() if lines else ""


def _unescaped(dump: str) -> str:
    return re.sub(r"\\(?:x([89a-f][0-9a-f])|u([0-9a-f]{4}))", lambda match: chr(int(match[1] or match[2], 16)), dump)


def users_traceback(error: BaseException) -> str:
    """The formatted traceback, starting at the first frame outside rlnb."""
    start = error.__traceback__
    while start is not None and start.tb_next is not None and start.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        start = start.tb_next
    return "".join(traceback.format_exception(type(error), error, start)).rstrip()


def describe_exception(error: BaseException, who: str, doing: str) -> tuple[str, list[bytes]]:
    """Runs in the worker. Returns an exception's message and its pickled classes, most specific first."""
    summary, details = traceback.format_exception_only(error)[0].strip(), users_traceback(error)
    classes = []
    for cls in type(error).__mro__:
        with suppress(Exception):
            classes += [pack_result(cls)] if issubclass(cls, Exception) else []
    return f"{who} failed {doing}: {summary}\n\n{details}", classes


def rebuild_exception(message: str, classes: list[bytes]) -> WorkerError:
    """A WorkerError that is also of the env's own class, so that an `except` matches as it would under DummyVecEnv."""
    for packed in classes:
        with suppress(Exception):
            original = pickle.loads(packed)
            both: Any = type(original.__name__, (WorkerError, original), {"__module__": original.__module__})
            error = original.__new__(both)
            error.args = (message,)
            if isinstance(error, SyntaxError):  # Python prints these from `msg`.
                error.msg = message
            return error
    return WorkerError(message)
