"""The dashboard's view of the current policy: short clips, which the browser plays in a loop.

Training waits while a clip is made, and the clips are spaced so that this takes a fixed share of its time.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from rlnb.errors import UsageError
from rlnb.notebook.formatting import score
from rlnb.notebook.stepping.action_sampler import Chooser
from rlnb.notebook.stepping.env_copies import CannotCopyError
from rlnb.notebook.stepping.env_runner import Stage, own_env
from rlnb.notebook.stepping.images import encode

SHARE = 0.01
# Seconds that are free at the start, when the policy changes fastest.
ALLOWANCE = 0.5
# The longest that training waits at a time, give or take a step.
SLICE = 0.02
# An env that is slow to draw gets a shorter clip: what it manages in these seconds.
LONGEST_CLIP = 2.0
FRAMES, FRAME_RATE, PIXELS = 50, 10, 320


class Preview:
    def __init__(self, model: Any, source: Any) -> None:
        """Without a `source`, the model's env is copied if that is safe. Trouble with a given one is raised."""
        self._model, self._stopping = model, threading.Event()
        self._thread: threading.Thread | None = None
        self._stage: Stage | None = None
        self._note, self._spent = "", 0.0
        if isinstance(source, bool):
            raise UsageError("preview_env takes an id, a function or an env. Leave it out for the default view.")
        try:
            asked = source is not None
            self._stage = Stage(source if asked else own_env(model, asked), model, asked=asked, single=True)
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
        show({"note": self._note} if self._stage is None else {"frames": [], "caption": ""})
        if self._stage is not None:
            self._thread = threading.Thread(target=self._film, args=(self._stage, show), name="rlnb-view", daemon=True)
            self._thread.start()

    def _film(self, stage: Stage, show: Callable[[dict[str, Any]], None]) -> None:
        started, filmed, chooser = time.monotonic(), -1, Chooser(stage.env.action_space)
        rest = 0.0
        try:
            while not self._stopping.wait(rest):
                rest, steps = 1.0, self._model.num_timesteps
                affordable = self._spent <= ALLOWANCE + SHARE * (time.monotonic() - started)
                if steps != filmed and (affordable or self._model._control.paused):
                    filmed = steps
                    if clip := self._clip(stage, chooser):
                        show(clip)
        except Exception as error:
            show({"note": _failure(error)})

    def _clip(self, stage: Stage, chooser: Chooser) -> dict[str, Any] | None:
        model, stride = self._model, max(1, round(stage.fps / FRAME_RATE))
        frames: list[bytes] = []
        steps, seconds = 0, 0.0
        while not frames or not (stage.endings[0] or len(frames) >= FRAMES or seconds > LONGEST_CLIP):
            if self._stopping.wait(SLICE):
                return None
            with stage.turn(unattended=True):
                # Training goes on between the slices, so a clip is labelled with the policy that ends it.
                began, steps = time.monotonic(), model.num_timesteps
                if not frames:
                    stage.reset()
                    frames.append(encode(stage.first_picture(), PIXELS))
                    # The very first picture imports what draws it. Paying that off could take a minute.
                    began = began if self._spent else time.monotonic()
                while not stage.endings[0] and len(frames) < FRAMES and time.monotonic() - began < SLICE:
                    stage.step(chooser.by_policy(model, model._observe(stage.obs), deterministic=True))
                    if stage.endings[0] or stage.lengths[0] % stride == 0:
                        frames.append(encode(stage.first_picture(), PIXELS))
                seconds += (took := time.monotonic() - began)
                self._spent += 0 if model._control.paused else took
        result = f"return {score(stage.returns[0])}" if stage.endings[0] else f"first {stage.lengths[0]} steps"
        return {"frames": frames, "fps": stage.fps / stride, "caption": f"at {steps:,} steps \N{MIDDLE DOT} {result}"}

    def close(self) -> None:
        self._stopping.set()
        if self._thread is not None:
            self._thread.join()
        if self._stage is not None:
            self._stage.close()


def _failure(error: Exception) -> str:
    return f"No view of the policy. {error if isinstance(error, UsageError) else repr(error)}"[:500]
