"""The sink that writes TensorBoard's event files."""

import io
import numbers
import os
from typing import Any

import numpy as np
import torch

from rlnb.metrics.media import Figure, HParam, Image, Video
from rlnb.metrics.sinks import Excluded, KVWriter, included


class TensorBoardOutputFormat(KVWriter):
    """Numbers as curves, arrays as histograms, strings as text, and media. `writer` is torch's SummaryWriter."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        # Imported here because it takes most of a second.
        from rlnb.metrics.event_file import WholeEventWriter

        self.writer: Any = WholeEventWriter(os.path.expanduser(folder))

    def write(self, key_values: dict[str, Any], key_excluded: Excluded, step: int = 0) -> None:
        with self.writer.events.batch():
            self._add(key_values, key_excluded, step)

    def _add(self, key_values: dict[str, Any], key_excluded: Excluded, step: int) -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary
        from torch.utils.tensorboard.summary import hparams

        # All the numbers go in one event, which costs a tenth of one event for each.
        summary, events = Summary(), self.writer._get_file_writer()
        for key, value in included(key_values, key_excluded, "tensorboard").items():
            if isinstance(value, numbers.Real | np.bool_) or getattr(value, "shape", None) == ():
                summary.value.add(tag=key, simple_value=float(value))
            elif isinstance(value, np.ndarray | torch.Tensor):
                self.writer.add_histogram(key, value, step)
            elif isinstance(value, Image):
                self.writer.add_image(key, value.image, step, dataformats=value.dataformats)
            elif isinstance(value, Figure):
                self.writer.add_figure(key, value.figure, step, close=value.close)
            elif isinstance(value, Video):
                summary.value.add(tag=key, image=Summary.Image(**_as_gif(value)))
            elif isinstance(value, HParam):
                for part in hparams(dict(value.hparam_dict), dict(value.metric_dict)):
                    events.add_summary(part)
            else:
                self.writer.add_text(key, str(value), step)
        events.add_summary(summary, step)

    def _flush(self) -> None:
        self.writer.flush()

    def _resume(self, step: int) -> None:
        self.writer.events.restart_after(step)
        self._flush()

    def close(self) -> None:
        self.writer.close()


def _as_gif(video: Video) -> dict[str, Any]:
    """The videos side by side. Made with Pillow, as torch's own add_video needs moviepy and ffmpeg."""
    import PIL.Image

    frames = torch.as_tensor(video.frames).cpu()
    if frames.is_floating_point():
        frames = frames.clamp(0, 1) * 255
    strip = torch.cat(list(frames.byte()), dim=-1).permute(0, 2, 3, 1).expand(-1, -1, -1, 3)
    first, *rest = (PIL.Image.fromarray(frame.numpy()) for frame in strip)
    gif = io.BytesIO()
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=1000 / video.fps, loop=0)
    return {"height": first.height, "width": first.width, "colorspace": 3, "encoded_image_string": gif.getvalue()}
