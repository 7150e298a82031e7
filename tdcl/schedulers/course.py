"""What a scheduler is given, with the compiled sampler behind two methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tdcl.errors import UserError
from tdcl.sampling import BucketMixer, PrefixSampler, Rows, derive_seed, interleave
from tdcl.schedulers.phases import GrowingPool, Passes, Phase


@dataclass(frozen=True, kw_only=True)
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

    def stages(self, sizes: ArrayLike, counts: Callable[[int], Sequence[int] | Rows]) -> Phase:
        """One stage per bucket. Stage k is a shuffled pass over `counts(k)[b]` fresh draws from each bucket b."""
        mixer = BucketMixer(self.ranking, sizes, self.weights, seed=self.seed)
        lengths = [int(np.sum(counts(stage))) for stage in range(np.size(sizes))]

        def build(stage: int) -> Rows:
            rows, seed = mixer.mix(counts(stage), stage), derive_seed(self.seed, "strata", stage)
            return rows if self._strata is None else interleave(rows, self._strata, seed=seed)

        return Passes(lengths, build, self.batch_size)
