"""Things other than numbers that `logger.record` takes. Only TensorBoard can show them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rlnb.errors import UsageError


@dataclass
class Image:
    """An array or tensor, with its axes named in `dataformats`: "HWC", "CHW", "HW" and so on."""

    image: Any
    dataformats: str


@dataclass
class Figure:
    """A matplotlib figure, and whether to close it once it is written."""

    figure: Any
    close: bool


@dataclass
class Video:
    """Frames of shape (videos, time, channels, height, width): uint8, or floats from 0 to 1."""

    frames: Any
    fps: float


@dataclass
class HParam:
    """Hyperparameters for TensorBoard's HPARAMS tab, and the metrics to show beside them."""

    hparam_dict: Mapping[str, bool | str | float | None]
    metric_dict: Mapping[str, float]

    def __post_init__(self) -> None:
        if not self.metric_dict:
            raise UsageError("metric_dict is empty, so TensorBoard would show nothing. Name a metric in it.")


class FormatUnsupportedError(UsageError, NotImplementedError):
    """A picture was recorded for a sink that holds only text."""


MEDIA = (Image, Figure, Video, HParam)
