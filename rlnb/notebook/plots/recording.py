"""`rlnb.record`: an episode as a GIF or an MP4."""

import base64
import html
import math
import os
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from rlnb import checks
from rlnb.errors import UsageError, notice
from rlnb.files import replacing, writable_folder
from rlnb.notebook.formatting import format_score
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.palette import WIDTH_PIXELS
from rlnb.notebook.stepping.action_sampler import ActionSampler
from rlnb.notebook.stepping.env_copies import CannotCopyError
from rlnb.notebook.stepping.env_runner import EnvRunner, env_of_model
from rlnb.notebook.stepping.images import as_image
from rlnb.training.policies import is_model, require_policy
from rlnb.vec.wrappers.video import Mp4Writer

# Browsers slow down a GIF whose frame rate is higher than this.
_GIF_RATE = 50


def record(
    model: Any,
    path: str | os.PathLike[str],
    env: Any = None,
    *,
    seed: int | None = None,
    max_steps: int = 2000,
) -> Path:
    """Write one episode of the deterministic policy to `path`, show it if this is a notebook, and return the path.

    Args:
        model: A model, or with `env` any policy: a function of one raw observation, an exported file, or "random".
        path: A `.gif`, or with the `video` extra an `.mp4`.
        env: An id, a function, an env or a vec env. By default, a copy of the model's.
        seed: The episode's seed.
        max_steps: Stop recording after this many steps.
    """
    require_policy("rlnb.record's first argument", model)
    if env is None and not is_model(model):
        raise UsageError("Only an rlnb model knows its env. Give this policy one: rlnb.record(policy, path, env).")
    seed, max_steps = checks.optional(checks.seed)("seed", seed), checks.count("max_steps", max_steps)
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in _WRITERS:
        raise UsageError(f"rlnb.record(model, path, env) needs a path that ends in .gif or .mp4. It got {path!r}.")
    try:
        runner = EnvRunner(
            env_of_model(model, requested=True) if env is None else env, model if is_model(model) else None, single=True
        )
    except CannotCopyError as reason:
        raise UsageError(
            f"rlnb.record would play a copy of the training env, but {reason}. Pass env=, a function that makes one."
        ) from None
    path = Path(os.path.expanduser(path))
    with closing(runner):
        writable_folder("the recording", path.parent)
        _WRITERS[path.suffix.lower()](_episode(model, runner, seed, max_steps), path, runner.fps)
    if not runner.endings[0]:
        notice(f"The episode had not ended after {max_steps:,} steps, so it was cut there. Raise max_steps for more.")
    if notebook_shell() is not None:
        _show(path, f"{runner.name}: {runner.lengths[0]:,} steps, return {format_score(runner.returns[0])}")
    return path


def _episode(model: Any, runner: EnvRunner, seed: int | None, max_steps: int) -> Iterator[PIL.Image.Image]:
    sampler = ActionSampler(runner.env.action_space, seed)
    for step in range(max_steps + 1):
        with runner.exclusive():
            if step == 0:
                runner.reset(seed)
            else:
                runner.step(
                    sampler.best_actions(model, runner) if is_model(model) else sampler.actions_of(model, runner)
                )
            frame = runner.first_frame()
        yield as_image(frame)
        if runner.endings[0]:
            return


def _write_gif(frames: Iterator[PIL.Image.Image], path: Path, fps: float) -> None:
    stride = math.ceil(fps / _GIF_RATE)
    kept = (frame.quantize(method=PIL.Image.Quantize.FASTOCTREE) for frame in islice(frames, 0, None, stride))
    # A GIF stores frame durations in hundredths of a second.
    duration = 10 * round(100 * stride / fps)
    with replacing(path) as file:
        next(kept).save(file, "GIF", save_all=True, append_images=kept, duration=duration, loop=0, optimize=False)


def _write_mp4(frames: Iterator[PIL.Image.Image], path: Path, fps: float) -> None:
    writer = Mp4Writer(path, fps)
    try:
        for frame in frames:
            writer.add(np.asarray(frame))
        writer.close()
    finally:
        writer.discard()


_WRITERS = {".gif": _write_gif, ".mp4": _write_mp4}


def _show(path: Path, caption: str) -> None:
    from IPython.display import display

    data, text = base64.b64encode(path.read_bytes()).decode(), html.escape(caption)
    size = f'style="max-width: min(100%, {WIDTH_PIXELS}px)"'
    if path.suffix.lower() == ".gif":
        tag = f'<img alt="{text}" {size} src="data:image/gif;base64,{data}">'
    else:
        tag = f'<video title="{text}" {size} controls autoplay loop muted src="data:video/mp4;base64,{data}"></video>'
    display({"text/html": f"{tag}<div>{text}</div>", "text/plain": caption}, raw=True)
