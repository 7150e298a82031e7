"""The compiled building blocks of every scheduler: ranking, prefix draws and bucket mixing.

Each result is a pure function of its arguments. It does not depend on the platform or on `threads`
(0 means one per core), and no global generator is touched. The GIL is released during the work.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tdcl import _sampling

__all__ = ["BucketMixer", "PrefixSampler", "Rows", "derive_seed", "interleave", "rank", "shuffled"]

Rows = NDArray[np.int64]


def derive_seed(seed: int, purpose: str, *counters: int) -> int:
    """A 64-bit seed that is unrelated to that of any other seed, purpose or counter."""
    key = _sampling.purpose_key(seed, purpose)
    for counter in counters:
        key = _sampling.subkey(key, counter)
    return key


def rank(scores: ArrayLike, *, seed: int, descending: bool = False, threads: int = 0) -> Rows:
    """Row numbers sorted by score. The seed breaks ties."""
    return _sampling.rank(_floats(scores), descending, derive_seed(seed, "ties"), threads)


def interleave(ranking: ArrayLike, labels: ArrayLike, *, seed: int, threads: int = 0) -> Rows:
    """Reorders a ranking so that each class keeps its order and every prefix has the overall class shares.

    `labels` gives each row's class as a number from 0.
    """
    return _sampling.interleave(_integers(ranking), _integers(labels), derive_seed(seed, "classes"), threads)


def shuffled(rows: ArrayLike, *, seed: int) -> Rows:
    """A shuffled copy of `rows`."""
    return _sampling.shuffled(_integers(rows), derive_seed(seed, "shuffle"))


class PrefixSampler:
    """Draws distinct rows from the first `pool` of a ranking, in O(count) whatever the pool's size.

    `weights` is indexed by row. Each draw is in proportion to the weights that remain; rows of weight
    zero are taken, uniformly, only when no others are left.
    """

    def __init__(self, ranking: ArrayLike, weights: ArrayLike | None = None, *, seed: int, threads: int = 0) -> None:
        self._core = _sampling.PrefixSampler(_integers(ranking), None if weights is None else _floats(weights), threads)
        self._key = derive_seed(seed, "prefix")
        self._threads = threads

    def draw(self, pool: int, count: int, step: int) -> Rows:
        """The batch of one step."""
        return self._core.draw(pool, count, self._key, step)

    def draw_many(self, pools: ArrayLike, count: int, first_step: int) -> Rows:
        """The batches of consecutive steps, one for each pool size, end to end."""
        return self._core.draw_many(_integers(pools), count, self._key, first_step, self._threads)


class BucketMixer:
    """Cuts a ranking into buckets of the given sizes, and mixes draws from them. Weights are as for `PrefixSampler`."""

    def __init__(
        self, ranking: ArrayLike, sizes: ArrayLike, weights: ArrayLike | None = None, *, seed: int, threads: int = 0
    ) -> None:
        values = None if weights is None else _floats(weights)
        self._core = _sampling.BucketMixer(_integers(ranking), _integers(sizes), values, threads)
        self._seed = seed
        self._threads = threads

    def mix(self, counts: ArrayLike, stage: int) -> Rows:
        """`counts[b]` distinct rows from each bucket `b`, shuffled together. Each stage draws afresh."""
        return self._core.mix(_integers(counts), derive_seed(self._seed, "stage", stage), self._threads)


def _integers(values: ArrayLike) -> Rows:
    return _converted(values, np.int64)


def _floats(values: ArrayLike) -> NDArray[np.float64]:
    return _converted(values, np.float64)


def _converted(values: ArrayLike, dtype: type) -> NDArray[Any]:
    array = np.asarray(values)
    if array.size and not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"expected values that convert to {np.dtype(dtype)}, but got {array.dtype}")
    return np.require(array, dtype, ["C", "ALIGNED"])
