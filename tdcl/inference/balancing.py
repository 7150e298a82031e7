"""Evens out a model's guesses, since in a language that it reads badly it piles them onto a few classes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tdcl.data.soft_labels import Dense, SoftLabels
from tdcl.sampling import Rows

_TEMPERATURE = 0.5
_BIAS_PER_DOUBT = 4.0
_ITERATIONS = 50


def balanced(guesses: SoftLabels, groups: Iterable[Rows], shares: NDArray[np.float64]) -> SoftLabels:
    """Sharper guesses, with a bias for each class in each group that moves the group's mean towards `shares`.

    The pool's true shares may be others. So the surer the model is of a group, the less its guesses are moved.
    """
    values = guesses.values ** np.float32(1 / _TEMPERATURE)
    for rows in groups:
        limit = _BIAS_PER_DOUBT * (1 - float(guesses.values[rows].max(axis=1).mean()))
        values[rows] = _balanced_group(values[rows], guesses.columns[rows], shares, limit)
    return replace(guesses, values=values)


def _balanced_group(values: Dense, columns: NDArray[np.int32], shares: NDArray[np.float64], limit: float) -> Dense:
    def biased(bias: NDArray[np.float64]) -> Dense:
        weighted = values * np.exp(bias, dtype=np.float32)[columns]
        return weighted / weighted.sum(axis=1, keepdims=True)

    bias = np.zeros(len(shares))
    for _ in range(_ITERATIONS):
        mean = np.bincount(columns.ravel(), biased(bias).ravel(), len(shares)) / len(values)
        bias = np.clip(bias + np.log((shares + 1e-9) / (mean + 1e-9)), -limit, limit)
    return biased(bias)
