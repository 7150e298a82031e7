"""The sampler in plain NumPy: slow, and plainly right."""

import math
from fractions import Fraction
from itertools import permutations

import numpy as np

from tdcl.sampling import derive_seed

GAMMA = 0x9E3779B97F4A7C15


def stream(key, count):
    """SplitMix64."""
    x = np.uint64(key) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(GAMMA)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def rank(scores, seed, descending=False):
    scores = np.asarray(scores, dtype=float)
    return np.lexsort((stream(derive_seed(seed, "ties"), len(scores)), -scores if descending else scores))


def pool_size(step, steps, size, batch_size):
    """max(B, ceil(c(t) N)), at most N, in exact arithmetic."""
    squared = (step * (1 - Fraction(1, 10_000)) / steps + Fraction(1, 10_000)) * size**2
    return min(size, max(batch_size, math.isqrt(math.ceil(squared) - 1) + 1))


def draw_probabilities(weights, count):
    """The probability of each ordered draw without replacement."""
    chances = {}
    for order in permutations(range(len(weights)), count):
        left, chance = {row: Fraction(weight) for row, weight in enumerate(weights)}, Fraction(1)
        for row in order:
            total = sum(left.values())
            chance *= left[row] / total if total else Fraction(1, len(left))
            del left[row]
        chances[order] = float(chance)
    return chances
