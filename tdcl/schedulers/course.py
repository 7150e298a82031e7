"""What a scheduler is given, with the compiled sampler behind its methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tdcl.errors import UserError
from tdcl.sampling import BucketMixer, PrefixSampler, Rows, derive_seed, interleave, shuffled
from tdcl.schedulers.phases import Epochs, EvenPasses, FirstSteps, GrowingPool, Passes, Phase


@dataclass(frozen=True, kw_only=True, eq=False)
class Course:
    """`ranking` holds the rows to train on, in the order in which to introduce them. `weights` is indexed by row."""

    ranking: Rows
    weights: NDArray[np.float64] | None
    batch_size: int
    total_steps: int
    curriculum_steps: int
    seed: int
    _buckets_by_value: Callable[[], tuple[Rows, int]] | None = None
    _strata: Rows | None = None  # each row's class, if stages are to be stratified
    _rank_by: Callable[[Rows, ArrayLike, int], Rows] | None = None

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        """By row: how far along the ranking it lies, from 0 up to 1."""
        positions = np.full(self.ranking.max() + 1, np.nan)
        positions[self.ranking] = np.arange(len(self.ranking)) / len(self.ranking)
        return positions

    def ranked_by(self, values: ArrayLike) -> "Course":
        """The same rows, with the lowest of `values` as the easiest and NaN as the hardest. `values` is by row."""
        assert self._rank_by is not None
        return replace(self, ranking=self._rank_by(self.ranking, values, self.seed), _buckets_by_value=None)

    def passes(self, size: int, steps: int) -> Phase:
        """`steps` batches of shuffled passes over the first `size` rows of the ranking."""

        def build(number: int) -> Rows:
            return self._mixed(shuffled(self.ranking[:size], seed=derive_seed(self.seed, "pass", number)), number)

        return FirstSteps(Epochs(size, steps, build, self.batch_size), steps)

    def growing_pool(self, share: Callable[[NDArray[np.float64]], ArrayLike]) -> Phase:
        """`curriculum_steps` batches, each drawn from the first `share(progress)` of the ranking.

        `progress` is an array of values from 0 up to, but not including, 1. A pool holds at least one batch.
        """
        size, steps = len(self.ranking), self.curriculum_steps
        batch_size = min(self.batch_size, size)

        def pool_sizes(step: Rows) -> Rows:
            shares: Any = np.broadcast_to(share(step / steps), step.shape)
            if not np.isfinite(shares).all():
                raise UserError("The scheduler gave a pool share that is not a finite number. Return values in [0, 1].")
            # The factor keeps 0.01 * 700, which rounds to a hair above 7, from becoming 8.
            return np.clip(np.ceil(shares * size * (1 - 1e-14)), batch_size, size).astype(np.int64)

        return GrowingPool(PrefixSampler(self.ranking, self.weights, seed=self.seed), pool_sizes, steps, batch_size)

    def buckets(self, count: int) -> tuple[Rows, int]:
        """The sizes of the non-empty buckets, in ranking order, and the number of possible ones.

        A metric that is a count has a bucket for each value. Any other is cut into `count` equal parts.
        """
        if self._buckets_by_value:
            return self._buckets_by_value()
        filled = min(count, len(self.ranking))
        size, larger = divmod(len(self.ranking), filled)
        return size + (np.arange(filled) < larger), count

    def stages(self, sizes: ArrayLike, counts: Callable[[int], Sequence[int] | Rows], *, even: bool = False) -> Phase:
        """One stage per bucket. Stage k is a shuffled pass over `counts(k)[b]` fresh draws from each bucket b."""
        mixer = BucketMixer(self.ranking, sizes, self.weights, seed=self.seed)
        lengths = [int(np.sum(counts(stage))) for stage in range(np.size(sizes))]
        kind = EvenPasses if even else Passes
        return kind(lengths, lambda stage: self._mixed(mixer.mix(counts(stage), stage), stage), self.batch_size)

    def _mixed(self, rows: Rows, number: int) -> Rows:
        seed = derive_seed(self.seed, "strata", number)
        return rows if self._strata is None else interleave(rows, self._strata, seed=seed)
