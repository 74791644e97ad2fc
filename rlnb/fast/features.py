"""`preprocess_obs` followed by flattening, in NumPy."""

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.spaces import Obs, categories, get_flattened_obs_dim, leaves, pick

_FLOAT32 = np.dtype(np.float32)


class Encoder:
    """Turns observations, under any number of leading batch axes, into a (rows, width) float32 matrix."""

    def __init__(self, space: spaces.Space) -> None:
        self._leaves = list(leaves(space))
        self._is_vector = isinstance(space, spaces.Box | spaces.MultiBinary)
        self.width = get_flattened_obs_dim(space)

    def __call__(self, obs: Obs) -> np.ndarray:
        if self._is_vector:
            if (
                type(obs) is np.ndarray
                and obs.ndim == 2
                and obs.dtype is _FLOAT32
                and obs.flags.carray
                and obs.shape[1] == self.width
            ):
                return obs
            return np.array(obs, np.float32, order="C").reshape(-1, self.width)
        parts = [self._encode(leaf, np.asarray(pick(obs, path))) for path, leaf in self._leaves]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    @staticmethod
    def _encode(space: spaces.Space, values: np.ndarray) -> np.ndarray:
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return values.reshape(-1, get_flattened_obs_dim(space))
        sizes = categories(space)
        choices = values.reshape(-1, len(sizes)).astype(np.int64) - np.ravel(space.start)
        if ((choices < 0) | (choices >= sizes)).any():
            raise UsageError(f"The env gave an observation outside its space {space}. Widen the space or mend the env.")
        one_hot = np.zeros((len(choices), sizes.sum()), np.float32)
        np.put_along_axis(one_hot, choices + sizes.cumsum() - sizes, 1, axis=1)
        return one_hot
