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
    deltas = rewards + discounts * np.concatenate([values[1:], last_values[None]]) - values
    decays = gae_lambda * discounts
    decays[-1] = 0  # No advantage follows an env's last step, so the envs can be laid end to end.
    advantages, advantage = [], 0.0
    for delta, decay in zip(deltas[::-1].T.ravel().tolist(), decays[::-1].T.ravel().tolist(), strict=True):
        advantages.append(advantage := delta + decay * advantage)
    return np.array(advantages, np.float32).reshape(-1, len(rewards)).T[::-1].copy()


def explained_variance(y_pred: np.ndarray, y_true: np.ndarray) -> float:
    """1 for a perfect prediction, 0 for one no better than a constant, NaN where `y_true` does not vary."""
    spread = float(np.var(y_true, dtype=np.float64))
    return 1.0 - float(np.var(y_true - y_pred, dtype=np.float64)) / spread if spread > 0 else float("nan")
