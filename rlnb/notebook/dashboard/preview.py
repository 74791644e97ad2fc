"""The dashboard's preview of the current policy: short clips, which the browser plays in a loop.

Training waits while a clip is recorded, so clips are spaced to take a fixed share of the wall time. On a slow machine
that would leave an old policy on show for minutes, so the clips get shorter instead.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from rlnb.errors import UsageError
from rlnb.notebook.formatting import format_score
from rlnb.notebook.stepping.action_sampler import ActionSampler
from rlnb.notebook.stepping.env_copies import CannotCopyError
from rlnb.notebook.stepping.env_runner import EnvRunner, env_of_model
from rlnb.notebook.stepping.images import encode_frame
from rlnb.training.agent.base import BaseAlgorithm

TIME_SHARE = 0.01
# These seconds do not count towards the share, so that there are more clips early on, when the policy changes fastest.
FREE_SECONDS = 0.5
# The longest that training is held at a time, to within one env step.
SLICE_SECONDS = 0.02
# Recording stops after this many seconds, so an env that renders slowly gets a shorter clip.
MAX_RECORDING_SECONDS = 0.5
# The longest wait for the next clip, whatever the share.
MAX_GAP_SECONDS = 15.0
MAX_FRAMES, FRAME_RATE, PIXELS = 50, 10, 320


class Preview:
    def __init__(self, model: BaseAlgorithm, source: Any) -> None:
        """Without a `source`, the model's env is copied if that is safe. Errors are raised only for a given one."""
        self._model, self._stopping = model, threading.Event()
        self._thread: threading.Thread | None = None
        self._runner: EnvRunner | None = None
        self._note, self._spent = "", 0.0
        if isinstance(source, bool):
            raise UsageError("preview_env takes an id, a function or an env. Leave it out for the default view.")
        try:
            requested = source is not None
            self._runner = EnvRunner(
                source if requested else env_of_model(model, requested), model, requested=requested, single=True
            )
        except CannotCopyError as reason:
            if source is not None:
                raise UsageError(
                    f"preview_env is a training env, but {reason}. Pass a function that makes another."
                ) from None
            self._note = "To watch the policy play, give rlnb.train a preview_env."
        except Exception as error:
            if source is not None:
                raise
            self._note = _failure(error)

    def start(self, show: Callable[[dict[str, Any]], None]) -> None:
        show({"note": self._note} if self._runner is None else {"frames": [], "caption": ""})
        if self._runner is not None:
            self._thread = threading.Thread(
                target=self._record_clips, args=(self._runner, show), name="rlnb-view", daemon=True
            )
            self._thread.start()

    def _record_clips(self, runner: EnvRunner, show: Callable[[dict[str, Any]], None]) -> None:
        started, recorded_at, sampler = time.monotonic(), -1, ActionSampler(runner.env.action_space)
        delay, shown = 0.0, started
        try:
            while not self._stopping.wait(delay):
                delay, steps = 1.0, self._model.num_timesteps
                within_budget = self._spent <= FREE_SECONDS + TIME_SHARE * (time.monotonic() - started)
                is_overdue = time.monotonic() - shown > MAX_GAP_SECONDS
                if steps != recorded_at and (within_budget or is_overdue or self._model._control.paused):
                    recorded_at = steps
                    if clip := self._record_clip(runner, sampler):
                        show(clip)
                    shown = time.monotonic()
        except Exception as error:
            show({"note": _failure(error)})

    def _record_clip(self, runner: EnvRunner, sampler: ActionSampler) -> dict[str, Any] | None:
        model, stride = self._model, max(1, round(runner.fps / FRAME_RATE))
        frames: list[bytes] = []
        steps, seconds = 0, 0.0
        while not frames or not (runner.endings[0] or len(frames) >= MAX_FRAMES or seconds > MAX_RECORDING_SECONDS):
            if self._stopping.wait(SLICE_SECONDS):
                return None
            with runner.exclusive(background=True):
                # Training continues between slices, so a clip is labelled with the step count at its end.
                began, steps = time.monotonic(), model.num_timesteps
                if not frames:
                    runner.reset()
                    frames.append(encode_frame(runner.first_frame(), PIXELS))
                    # The first frame imports the renderer. Counting that time could delay the next clip by a minute.
                    began = began if self._spent else time.monotonic()
                while not runner.endings[0] and len(frames) < MAX_FRAMES and time.monotonic() - began < SLICE_SECONDS:
                    runner.step(sampler.best_actions(model, runner))
                    if runner.endings[0] or runner.lengths[0] % stride == 0:
                        frames.append(encode_frame(runner.first_frame(), PIXELS))
                seconds += (took := time.monotonic() - began)
                self._spent += 0 if model._control.paused else took
        result = (
            f"return {format_score(runner.returns[0])}" if runner.endings[0] else f"first {runner.lengths[0]} steps"
        )
        return {"frames": frames, "fps": runner.fps / stride, "caption": f"at {steps:,} steps \N{MIDDLE DOT} {result}"}

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        if self._thread is not None:
            self._thread.join()
        if self._runner is not None:
            self._runner.close()


def _failure(error: Exception) -> str:
    return f"The policy cannot be previewed. {error if isinstance(error, UsageError) else repr(error)}"[:500]
