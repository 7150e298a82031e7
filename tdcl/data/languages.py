"""Tells which rows of a pool are in another language, by their letters alone."""

import math
from collections import Counter
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples
from tdcl.sampling import Rows

_FEWEST_ROWS = 100
_ROWS_READ, _CHARACTERS_READ = 300, 300
# English on one subject has over 0.55 with English on another, but for chemistry; its neighbours have up to 0.46.
_LEAST_LIKENESS = 0.5


def rows_by_group(pool: Examples) -> list[Rows]:
    """Groups that are too small to show a language, or the shares of the classes, count as one."""
    sizes = Counter(pool.groups or ())
    found: dict[str | None, list[int]] = {}
    for row, group in enumerate(pool.groups or [""] * len(pool)):
        found.setdefault(group if sizes[group] >= _FEWEST_ROWS else None, []).append(row)
    return list(map(np.array, found.values()))


@lru_cache(4)
def are_foreign(pool: Examples, others: Examples) -> NDArray[np.bool_]:
    """For each row of the pool, whether its group is in another language than `others`."""
    theirs, is_foreign = _trigrams(others, np.arange(len(others))), np.zeros(len(pool), bool)
    for rows in rows_by_group(pool):
        cosine = sum(weight * theirs.get(trigram, 0) for trigram, weight in _trigrams(pool, rows).items())
        is_foreign[rows] = cosine < _LEAST_LIKENESS
    return is_foreign


def _trigrams(examples: Examples, rows: Rows) -> dict[str, float]:
    """The counts of each three letters in an even sample, as a unit vector."""
    sample = rows[:: -(-len(rows) // _ROWS_READ)].tolist()
    text = " ".join(part[:_CHARACTERS_READ] for row in sample for part in examples.content(row)).casefold()
    counts = Counter(text[start : start + 3] for start in range(len(text) - 2))
    length = math.hypot(*counts.values())
    return {trigram: count / length for trigram, count in counts.items()}
