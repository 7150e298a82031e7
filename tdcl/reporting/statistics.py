"""Whether an arm differs from the baseline, given that both the seeds and the test examples are samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Difference:
    """The interval, at 95%, and the p-value are None with one seed."""

    mean: float
    low: float | None = None
    high: float | None = None
    p_value: float | None = None


def paired_difference(gains: NDArray[np.float64], weights: NDArray[np.float64]) -> Difference:
    """`gains[seed, item]` is an item's part of the arm's accuracy minus the baseline's, so a row sums to the gap.

    An item is an example with all its translations, and `weights` is each item's share of the accuracy.
    Seeds and items are crossed random effects. The variance of the mean is the seeds' own, plus the part
    of the items' that all seeds share, and the degrees of freedom are Satterthwaite's.
    """
    from scipy import stats

    seeds, items = gains.shape
    per_seed = gains.sum(axis=1)
    mean = float(per_seed.mean())
    if seeds < 2 or items < 2:
        return Difference(mean)
    centred = gains - np.outer(per_seed, weights)
    shared = centred.mean(axis=0)
    noise = np.sum((centred - shared) ** 2) / (seeds * (seeds - 1))
    from_seeds = per_seed.var(ddof=1) / seeds
    from_items = max(0.0, np.sum(shared**2) - noise) * items / (items - 1)
    # The seeds' means include the noise, so it bounds their variance when a few happen to agree.
    seed_part = max(from_seeds, noise * items / (items - 1))
    variance = seed_part + from_items
    if variance < 1e-24:
        return Difference(mean, mean, mean, 1.0 if abs(mean) < 1e-12 else 0.0)
    freedom = variance**2 / (seed_part**2 / (seeds - 1) + from_items**2 / (items - 1))
    low, high = stats.t.interval(0.95, freedom, loc=mean, scale=variance**0.5)
    return Difference(mean, float(low), float(high), float(2 * stats.t.sf(abs(mean) / variance**0.5, freedom)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for making several comparisons."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()
