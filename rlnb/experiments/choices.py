"""Categorical choices of any type. Optuna can store only None, bools, numbers and text, so others get a label."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rlnb.experiments.fingerprints import text_of


def accept_any_choices(trial: Any, stored: Mapping[str, Any]) -> None:
    """Make `trial.suggest_categorical` draw among labels, and return the choice itself.

    `stored` holds the distributions of the study's earlier trials, by name.
    """
    suggest = trial.suggest_categorical

    def suggest_categorical(name: str, choices: Iterable[Any]) -> Any:
        choices = list(choices)
        labels = _labels(choices)
        # Older folders hold lists as they are, and Optuna lets no parameter change its choices.
        earlier = list(getattr(stored.get(name), "choices", ()))
        labels = earlier if _labels(earlier) == labels else labels
        return choices[labels.index(suggest(name, labels))]

    trial.suggest_categorical = suggest_categorical


def _labels(choices: list[Any]) -> list[Any]:
    plain = [choice.item() if isinstance(choice, np.generic) else choice for choice in choices]
    labels = [choice if type(choice) in (type(None), bool, int, float, str) else text_of(choice) for choice in plain]
    # Two classes may have one name.
    return [
        f"{label} ({index})" if label is not choice and labels.count(label) > 1 else label
        for index, (label, choice) in enumerate(zip(labels, plain, strict=True))
    ]
