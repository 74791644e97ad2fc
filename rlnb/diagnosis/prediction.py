"""How much of some targets can be predicted from some features, judged on rows that were not fitted."""

import numpy as np

MOST_ROWS = 1200


def _standardized(columns: np.ndarray) -> np.ndarray:
    varying = columns[:, columns.std(axis=0) > 0]
    return (varying - varying.mean(axis=0)) / varying.std(axis=0)


def chosen_rows(rows: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """A sample in which rare rewards are not lost."""
    generator = np.random.default_rng(0)
    rows = generator.permutation(rows)
    unusual = rows[rewards[rows] != np.median(rewards[rows])][: MOST_ROWS // 2]
    return np.sort(np.concatenate([unusual, rows[~np.isin(rows, unusual)]])[:MOST_ROWS])


def unexplained(features: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each target, the share of its variance that kernel ridge regression misses. NaN for a constant one.

    Rows of one group, such as an episode, resemble each other, so they are held out together.
    """
    x, spread = _standardized(features), targets.std(axis=0)
    y, is_test = (targets - targets.mean(axis=0)) / np.where(spread > 0, spread, 1), groups % 3 == 0
    products = x @ x.T / max(x.shape[1], 1)
    distances, best = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products, np.ones(y.shape[1])
    for width, ridge in ((0.3, 0.01), (4.0, 0.001), (2.0, 1.0)) if 0 < is_test.sum() < len(y) else ():
        kernel = products + np.exp(-distances / width) + 1
        weights = np.linalg.solve(kernel[~is_test][:, ~is_test] + ridge * np.eye((~is_test).sum()), y[~is_test])
        errors = np.square(kernel[is_test][:, ~is_test] @ weights - y[is_test]).mean(axis=0)
        best = np.minimum(best, errors / np.maximum(np.square(y[is_test]).mean(axis=0), 1e-12))
    return np.where(spread > 0, best, np.nan)
