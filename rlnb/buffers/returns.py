"""Returns and advantages, as pure functions."""

import numpy as np


def generalized_advantages(
    rewards: np.ndarray, values: np.ndarray, last_values: np.ndarray, dones: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """GAE (Schulman et al., 2016, eq. 16): A[t] = delta[t] + gamma * lambda * A[t + 1], within one episode.

    `rewards`, `values` and `dones` are (steps, envs), where `dones[t]` says that step t ended its episode.
    `last_values` (envs,) are those of the observations after the last step.
    """
    discounts = gamma * (1.0 - dones.astype(np.float64))
    advantages = rewards + discounts * np.concatenate([values[1:], last_values[None]]) - values
    # Each advantage starts as its own delta, and each pass doubles the number of later deltas that it includes.
    decays, included = gae_lambda * discounts, 1
    while included < len(rewards):
        advantages[:-included] += decays[:-included] * advantages[included:]
        decays[:-included] = decays[:-included] * decays[included:]
        included *= 2
    return advantages.astype(np.float32)


def explained_variance(y_pred: np.ndarray, y_true: np.ndarray) -> float:
    """1 for a perfect prediction, 0 for one no better than a constant, NaN where `y_true` does not vary."""
    spread = _sum_of_squares(y_true)
    return 1.0 - _sum_of_squares(y_true - y_pred) / spread if spread > 0 else float("nan")


def _sum_of_squares(values: np.ndarray) -> float:
    deviations = np.ravel(values).astype(np.float64)
    deviations -= deviations.sum() / max(len(deviations), 1)
    return float(np.square(deviations).sum())
