"""Why a function cannot be replayed, and the line to blame."""

import linecache
import sys
from types import FrameType

_LIBRARIES = {"torch", "numpy", "gymnasium", *sys.stdlib_module_names}


class NotReplayable(BaseException):
    """Ends a recording before the code has an effect. It is no Exception, so that the recorded code does not catch it.

    Args:
        lasting: False where the cause may lie in this call's data, so that the next call should be tried again.
    """

    def __init__(self, reason: str, lasting: bool = True) -> None:
        super().__init__(reason)
        self.reason, self.lasting = reason, lasting


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_library(package: str) -> bool:
    return package in _LIBRARIES or package == "rlnb"


def _distance_from_user(frame: FrameType) -> tuple[bool, ...]:
    package = package_of(frame)
    return is_library(package), package != "rlnb", "site-packages" in frame.f_code.co_filename


def current_line() -> str:
    """The innermost line of the user's that the recorded function is running, or else the innermost of rlnb's."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") != "rlnb.engines.recording.record":
        if not str(frame.f_globals.get("__name__")).startswith("rlnb.engines."):
            frames.append(frame)
        frame = frame.f_back
    frames.sort(key=_distance_from_user)
    if not frames or package_of(frames[0]) in _LIBRARIES:
        return "the backward pass"
    code, number = frames[0].f_code, frames[0].f_lineno
    text = linecache.getline(code.co_filename, number, frames[0].f_globals).strip()
    return f"line {number} of {code.co_qualname.rpartition('<locals>.')[2]}" + (f", `{text:.80}`," if text else "")


def refuse(deed: str, lasting: bool = True) -> NotReplayable:
    """`deed` completes the sentence "This line ...", as in "calls print"."""
    return NotReplayable(f"{current_line()} {deed}", lasting)
