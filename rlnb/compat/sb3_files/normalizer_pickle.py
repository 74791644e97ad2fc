"""Reading the statistics file that SB3's `VecNormalize.save` writes: a pickle of the wrapper."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.compat.sb3_files.safe_unpickle import Record, rebuild_allowed, unpickle

_SETTINGS = ("training", "norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon")


def sb3_normalizer_state(data: bytes) -> dict[str, Any]:
    """The settings and statistics in SB3's pickle, in the form of `VecNormalize._state`."""
    wrapper = unpickle(data)
    if not isinstance(wrapper, Record) or not isinstance(wrapper.state, dict) or "ret_rms" not in wrapper.state:
        raise ValueError(f"it is a pickle of {wrapper!r:.80}")
    fields = rebuild_allowed(wrapper.state)
    stored = fields.get("obs_rms") if fields["norm_obs"] else {}
    obs_rms = {key: _moments(each) for key, each in (stored if isinstance(stored, dict) else {None: stored}).items()}
    space = fields["observation_space"]
    if not isinstance(space, spaces.Space):
        raise ValueError(f"its observation space is {space!r}")
    keys = list(obs_rms) if obs_rms and None not in obs_rms else None
    return {
        "settings": {name: fields[name] for name in _SETTINGS} | {"norm_obs_keys": keys},
        "raw_space": space,
        "observation_space": space,
        "obs_rms": obs_rms,
        "ret_rms": _moments(fields["ret_rms"]),
    }


def _moments(statistics: Record) -> dict[str, Any]:
    fields = rebuild_allowed(statistics.state)
    return {
        "mean": np.array(fields["mean"], float),
        "var": np.array(fields["var"], float),
        "count": float(fields["count"]),
    }
