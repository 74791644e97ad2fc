"""A sample of steps with what followed each, for the checks that try to predict it."""

import numpy as np
from gymnasium import spaces

from rlnb.diagnosis.evidence import Skipped
from rlnb.diagnosis.prediction import chosen_rows, unexplained
from rlnb.diagnosis.steps import GOES_ON, Steps, action_columns

MOST_INPUTS = 64


class Transitions:
    def __init__(self, steps: Steps, action_space: spaces.Space) -> None:
        if steps.numbers.shape[1] > MOST_INPUTS:
            raise Skipped("the observations have too many parts to predict")
        self.steps, self.actions = steps, action_columns(action_space, steps.actions)
        lengths = [each.stop - each.start for each in steps.stretches]
        self.first = np.repeat([each.start for each in steps.stretches], lengths)
        self.rows = chosen_rows(np.arange(len(steps)), steps.rewards)
        episodes = np.repeat(np.arange(len(lengths)), lengths)
        self._groups = episodes if len(lengths) >= 12 else np.arange(len(steps)) // 50

    def unexplained(self, *features: np.ndarray) -> np.ndarray:
        """The share for the change in each input, and last for the reward. Features have a row for each step."""
        steps, known, rows = self.steps, np.hstack(features), self.rows
        inner = rows[steps.ends[rows] == GOES_ON]
        changes = np.full(steps.numbers.shape[1], np.nan)
        if len(inner) >= 100:
            changes = unexplained(known[inner], steps.numbers[inner + 1] - steps.numbers[inner], self._groups[inner])
        return np.append(changes, unexplained(known[rows], steps.rewards[rows, None], self._groups[rows]))
