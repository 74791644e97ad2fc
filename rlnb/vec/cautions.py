"""What a model cannot honour or keep about a vec env. Each finding is the text of a notice."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import gymnasium as gym

from rlnb.vec.base import VecEnv, layers
from rlnb.vec.wrappers.normalize import as_normalizer, normalizers


def on_statistics(env: VecEnv) -> Iterator[str]:
    """A model keeps the statistics of the outermost `VecNormalize`, and of no other wrapper."""
    if len(found := normalizers(env)) > 1:
        yield (
            f"This env is in {len(found)} VecNormalize, but a model keeps only the outermost, so act, save and export "
            "leave out the statistics of the rest. Use one, which can normalise both observations and rewards."
        )
    if name := _other_normalizer(env):
        yield (
            f"{name} normalises observations with statistics that the model cannot keep, so act, save and export "
            "leave them out, and a new env starts without them. Use rlnb.VecNormalize in its place."
        )


def _other_normalizer(env: VecEnv) -> str | None:
    """Normalisers are known by their `obs_rms`, as Gymnasium's and SB3's all have."""
    for layer in layers(env):
        if "obs_rms" in vars(layer) and as_normalizer(layer) is None:
            return type(layer).__name__
    inner: Any = getattr(layers(env)[-1], "vector_env", None)
    while isinstance(inner, gym.vector.VectorWrapper) and not hasattr(inner, "obs_rms"):
        inner = inner.env
    if hasattr(inner, "obs_rms") or envs_have(env, "obs_rms"):
        return "A wrapper such as Gymnasium's NormalizeObservation"
    return None


def on_training(env: VecEnv, reads_masks: bool) -> Iterator[str]:
    if not reads_masks and envs_have(env, "action_masks"):
        yield (
            "The env has action_masks(), which this model does not read, so it also chooses illegal actions. Use "
            "MaskablePPO, or RecurrentPPO with use_masking=True."
        )
    yield from on_window(env)


def on_window(env: VecEnv) -> Iterator[str]:
    if getattr(layers(env)[-1], "render_mode", None) == "human" and not envs_have(env, "_renders_as_text"):
        yield (
            "The env has render_mode='human', so it opens a window, which can hang a notebook, and runs no faster than "
            "its frame rate. Make it with render_mode='rgb_array', and watch with rlnb.play or rlnb.record."
        )


def has_time_limit(env: VecEnv) -> bool:
    return envs_have(env, "_max_episode_steps")


def envs_have(env: VecEnv, name: str) -> bool:
    with suppress(Exception):  # A user's own vec env may not support this.
        core = layers(env)[-1]
        # A stub of get_attr answers to every name.
        return bool(core.has_attr(name)) and not core.has_attr("no_env_has_this")
    return False
