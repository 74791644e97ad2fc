"""Recording a vec env as MP4 files."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.files import name_inside, replacing, writable_folder
from rlnb.spaces import Obs
from rlnb.vec.base import VecEnv, VecEnvStepReturn
from rlnb.vec.wrappers.base import VecEnvWrapper


class Mp4Writer:
    """Streams RGB frames to a draft, so that a long video takes no memory. `close` puts the whole of it at `path`."""

    def __init__(self, path: Path, fps: float) -> None:
        self._ffmpeg, self._path, self._fps = require_ffmpeg(), path, fps
        self._folder = tempfile.TemporaryDirectory(prefix="rlnb-", ignore_cleanup_errors=True)
        self._draft, self._frames = os.path.join(self._folder.name, "draft.mp4"), 0
        self._stream: Any = None

    def add(self, frame: np.ndarray) -> None:
        even = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)])  # H.264 takes no odd sizes.
        if self._stream is None:
            self._stream = self._ffmpeg.write_frames(self._draft, even.shape[1::-1], fps=self._fps, macro_block_size=2)
            self._stream.send(None)
        self._frames += 1
        with suppress(OSError, StopIteration):  # ffmpeg has ended, which `close` reports.
            self._stream.send(np.ascontiguousarray(even, np.uint8))

    def close(self) -> None:
        """If the disk at `path` is full this raises, and can be called again."""
        if self._frames:
            self._stream.close()
            if not self._is_whole():
                self.discard()
                folder = tempfile.gettempdir()
                raise OSError(f"ffmpeg did not finish {self._path}, so it is not written. Is there room in {folder}?")
            with open(self._draft, "rb") as draft, replacing(self._path) as file:
                shutil.copyfileobj(draft, file)
        self.discard()

    def discard(self) -> None:
        if self._frames:
            self._stream.close()
        self._frames = 0
        self._folder.cleanup()

    def _is_whole(self) -> bool:
        """imageio-ffmpeg does not say whether ffmpeg succeeded."""
        try:
            return self._ffmpeg.count_frames_and_secs(self._draft)[0] >= self._frames
        except RuntimeError:
            return False


def require_ffmpeg() -> Any:
    try:
        import imageio_ffmpeg
    except ImportError:
        raise UsageError(
            'An MP4 needs the video extra: pip install "rlnb[video]". rlnb.record writes a .gif without it.'
        ) from None
    return imageio_ffmpeg


class VecVideoRecorder(VecEnvWrapper):
    """Writes `<name_prefix>-step-<first>-to-step-<last>.mp4` files of all the envs side by side.

    Args:
        record_video_trigger: Given the number of steps so far, says whether a video should start.
        video_length: The steps in each video. `close()` finishes one that is being recorded.
    """

    def __init__(
        self,
        venv: VecEnv,
        video_folder: str | os.PathLike[str],
        record_video_trigger: Callable[[int], bool],
        video_length: int = 200,
        name_prefix: str = "rl-video",
    ) -> None:
        super().__init__(venv)
        if self.venv.render_mode != "rgb_array":
            raise UsageError(
                f"VecVideoRecorder needs envs made with render_mode='rgb_array', not {self.venv.render_mode!r}."
            )
        require_ffmpeg()
        self.video_folder = os.path.abspath(checks.folder("video_folder", video_folder))
        self.record_video_trigger, self.name_prefix = record_video_trigger, name_inside("name_prefix", name_prefix)
        self.video_length = checks.count("video_length", video_length)
        self.step_id = self._frames = 0
        self._writer: Mp4Writer | None = None
        writable_folder("video_folder", self.video_folder)

    @property
    def recording(self) -> bool:
        return self._writer is not None

    def reset(self) -> Obs:
        obs = self.venv.reset()
        self._capture()
        return obs

    def step_wait(self) -> VecEnvStepReturn:
        result = self.venv.step_wait()
        self.step_id += 1
        self._capture()
        return result

    def _capture(self) -> None:
        if self._frames > self.video_length:  # The disk was full when this video ended.
            self._end_video()
        if self._writer is None and self.record_video_trigger(self.step_id):
            name = f"{self.name_prefix}-step-{self.step_id}-to-step-{self.step_id + self.video_length}.mp4"
            self.video_path, self._frames = os.path.join(self.video_folder, name), 0
            self._writer = Mp4Writer(Path(self.video_path), self.unwrapped.metadata.get("render_fps") or 30)
            self._finalizer = weakref.finalize(self, self._writer.close)  # For a recorder that is never closed.
        if self._writer is not None:
            self._writer.add(np.asarray(self.venv.render()))
            self._frames += 1
            if self._frames > self.video_length:
                self._end_video()

    def _end_video(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._finalizer.detach()
            self._writer = None

    def close(self) -> None:
        try:
            self._end_video()
        finally:
            super().close()
