"""What a scheduler is given, with the compiled sampler behind its methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tdcl.config.options import CurriculumOptions
from tdcl.errors import UserError
from tdcl.sampling import BucketMixer, PrefixSampler, Rows, derive_seed, interleave, rank, shuffled
from tdcl.schedulers.phases import Epochs, EvenPasses, GrowingPool, Passes, Phase
from tdcl.schedulers.ranking import arranged
from tdcl.schedulers.score_columns import ScoreColumns


@dataclass(frozen=True, kw_only=True, eq=False)
class Course:
    """`ranking` holds the rows to train on, in the order in which to introduce them. `weights` is indexed by row."""

    ranking: Rows
    weights: NDArray[np.float64] | None
    batch_size: int
    total_steps: int
    curriculum_steps: int
    seed: int
    columns: ScoreColumns
    options: CurriculumOptions
    kept: Rows | None  # the rows that survive pruning, if there is any
    count: str | None  # the difficulty behind the ranking, if it is a count

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        """By row: how far along the ranking it lies, from 0 up to 1."""
        positions = np.full(self.ranking.max() + 1, np.nan)
        positions[self.ranking] = np.arange(len(self.ranking)) / len(self.ranking)
        return positions

    @property
    def groups(self) -> NDArray[Any] | None:
        """By row: the name of its group, if there are groups."""
        return self.columns.groups

    def ranked_by(self, values: ArrayLike) -> "Course":
        """The same rows, with the lowest of `values` as the easiest and NaN as the hardest. `values` is by row."""
        chosen = np.asarray(values, np.float64)[self.ranking]
        rows = self.ranking[rank(np.where(np.isnan(chosen), np.inf, chosen), seed=self.seed)]
        return replace(self, ranking=arranged(rows, self.columns, self.options, self.seed), count=None)

    def epochs(self, steps: int) -> Phase:
        """What follows a curriculum. It holds no ranking, so that a plan can free that."""
        size = len(self.ranking)
        return Epochs(size, steps, partial(_epoch, self.kept, size, self._strata, self.seed), self.batch_size)

    def passes(self, size: int, steps: int) -> Phase:
        """`steps` batches of shuffled passes over the first `size` rows of the ranking."""
        size = max(size, self._least_pool)

        def build(number: int) -> Rows:
            return self._mixed(shuffled(self.ranking[:size], seed=derive_seed(self.seed, "pass", number)), number)

        return Epochs(size, steps, build, self.batch_size)

    def growing_pool(self, share: Callable[[NDArray[np.float64]], ArrayLike]) -> Phase:
        """`curriculum_steps` batches, each drawn from the first `share(progress)` of the ranking.

        `progress` is an array of values from 0 up to, but not including, 1. A pool holds at least one batch.
        """
        size, steps = len(self.ranking), self.curriculum_steps
        batch_size = min(self.batch_size, size)
        least = max(batch_size, self._least_pool)

        def pool_sizes(step: Rows) -> Rows:
            shares: Any = np.broadcast_to(share(step / steps), step.shape)
            if not np.isfinite(shares).all():
                raise UserError("The scheduler gave a pool share that is not a finite number. Return values in [0, 1].")
            # The factor keeps 0.01 * 700, which rounds to a hair above 7, from becoming 8.
            return np.clip(np.ceil(shares * size * (1 - 1e-14)), least, size).astype(np.int64)

        return GrowingPool(PrefixSampler(self.ranking, self.weights, seed=self.seed), pool_sizes, steps, batch_size)

    def buckets(self, count: int) -> tuple[Rows, int]:
        """The sizes of the non-empty buckets, in ranking order, and the number of possible ones.

        A metric that is a count has a bucket for each value. Any other is cut into `count` equal parts.
        """
        if self.count:
            values = self.columns.numbers(self.count)
            sizes = _sizes_by_value(values if self.kept is None else values[self.kept])
            descends = self.columns.high_is_easy(self.count, self.options.easy) != (self.options.order == "hard-first")
            return sizes[::-1] if descends else sizes, self.columns.levels(self.count)
        filled = min(count, len(self.ranking))
        size, larger = divmod(len(self.ranking), filled)
        return size + (np.arange(filled) < larger), count

    def stages(
        self,
        sizes: ArrayLike,
        counts: Callable[[int], Sequence[int] | Rows],
        *,
        even: bool = False,
        within: int | None = None,
    ) -> Phase:
        """One stage per bucket. Stage k is a shuffled pass over `counts(k)[b]` fresh draws from each bucket b.

        To end `within` so many steps, every stage stops after the same share of its pass.
        """
        mixer = BucketMixer(self.ranking, sizes, self.weights, seed=self.seed)
        lengths = np.array([np.sum(counts(stage)) for stage in range(np.size(sizes))], np.int64)
        if within is not None:
            lengths = _shortened(lengths, self.batch_size, within)
        stages = np.flatnonzero(lengths).tolist()

        def build(number: int) -> Rows:
            stage = stages[number]
            return self._mixed(mixer.mix(counts(stage), stage)[: lengths[stage]], stage)

        return (EvenPasses if even else Passes)(lengths[stages].tolist(), build, self.batch_size)

    @property
    def _least_pool(self) -> int:
        """A ranking per group begins with a row of each."""
        is_per_group = self.options.ranking == "per-group"
        return int(np.count_nonzero(np.bincount(self.columns.group_numbers[self.ranking]))) if is_per_group else 0

    @property
    def _strata(self) -> Rows | None:
        return self.columns.classes if self.options.stratify and self.columns.has_classes else None

    def _mixed(self, rows: Rows, number: int) -> Rows:
        seed = derive_seed(self.seed, "strata", number)
        return rows if self._strata is None else interleave(rows, self._strata, seed=seed)


def _epoch(kept: Rows | None, size: int, strata: Rows | None, seed: int, number: int) -> Rows:
    seed = derive_seed(seed, "epoch", number)
    rows = shuffled(np.arange(size) if kept is None else kept, seed=seed)
    return rows if strata is None else interleave(rows, strata, seed=seed)


def _shortened(lengths: Rows, batch_size: int, steps: int) -> Rows:
    """To whole batches, since a step on a few rows moves the weights as far as any. A small stage may get none."""
    ends = np.cumsum(-(-lengths // batch_size))
    if ends[-1] <= steps:
        return lengths
    return np.minimum(lengths, batch_size * np.diff(-(-ends * steps // ends[-1]), prepend=0))


def _sizes_by_value(values: NDArray[Any]) -> Rows:
    is_small_count = values.dtype.kind == "i" and values.min() >= 0 and values.max() < 1 << 16
    sizes = np.bincount(values) if is_small_count else np.unique(values, return_counts=True)[1]  # the first is faster
    return sizes[sizes > 0]
