"""Chooses which rows of a pool a model teaches itself with. docs/results.md has the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdcl.config.components import AUTO
from tdcl.data.examples import Examples, Splits
from tdcl.data.languages import are_foreign, rows_by_group
from tdcl.job import Job
from tdcl.messages import log
from tdcl.sampling import Rows

_MOST_ROWS_A_GROUP = 3000
_FEWEST_ROWS_A_ROUND = 400  # of one group, for its guesses to be balanced well
# In the labelled rows' own language the gain is small, so there must be much new text, and a dev set that can tell.
_FEWEST_DEV_ROWS, _LEAST_POOL_PER_LABEL = 250, 3


@dataclass(frozen=True)
class ChosenPool:
    """`splits` has only the unlabelled rows that the job learns, and `reasons` say why the others are left out."""

    splits: Splits
    has_rounds: bool = False
    reasons: Sequence[str] = ()

    def note_unused_rows(self) -> None:
        for reason in self.reasons:
            log.info(reason)


def choose_pool(job: Job, splits: Splits) -> ChosenPool:
    whole, without = splits.unlabelled, replace(splits, unlabelled=None)
    if whole is None or job.data.unlabelled is None:
        return ChosenPool(without)
    if job.guessing.distil_from:
        return ChosenPool(splits)
    pool, reasons = whole, []
    if job.data.max_unlabelled is None:
        groups = _shuffled_groups(whole, job.data.data_seed)
        pool = _taken(whole, np.concatenate([rows[:_MOST_ROWS_A_GROUP] for rows in groups]))
    if len(pool) < len(whole):
        reasons.append(
            f"The rounds take {len(pool):,} of those, at most {_MOST_ROWS_A_GROUP:,} of a group, to keep them short. "
            "--max-unlabelled lifts that limit."
        )
    if job.recipe.name == AUTO:
        is_foreign = are_foreign(pool, splits.train)
        if why := _why_not(job, splits, pool, has_foreign=bool(is_foreign.any())):
            reason = f"auto leaves the pool unused: {why}. It can still serve tdcl-review and --distil-from."
            return ChosenPool(without, reasons=[reason])
        if is_foreign.any() and not is_foreign.all():
            pool = _taken(pool, np.flatnonzero(is_foreign))
            reasons.append(f"auto takes only the {len(pool):,} that are in another language, where the gain is.")
    return ChosenPool(replace(splits, unlabelled=pool), has_rounds=True, reasons=reasons)


def part_for_round(pool: Examples, number: int, count: int, seed: int) -> Examples:
    """Other rows in each round, as far as a group has enough. A student only repeats the guesses that it has learnt."""
    chosen = []
    for rows in _shuffled_groups(pool, seed):
        num_parts = min(count, max(1, len(rows) // _FEWEST_ROWS_A_ROUND))
        chosen.append(rows[(number - 1) % num_parts :: num_parts])
    return _taken(pool, np.concatenate(chosen))


def _why_not(job: Job, splits: Splits, pool: Examples, *, has_foreign: bool) -> str | None:
    if not job.goal.objective.can_offer("classes"):
        return f"a model learns from its own guesses only for classes, and not for {job.goal.objective.name}"
    small = "in the labelled rows' language it gains little, and"
    if not has_foreign and len(pool) < _LEAST_POOL_PER_LABEL * len(splits.train):
        return f"{small} its {len(pool):,} rows are under {_LEAST_POOL_PER_LABEL} times as many as those"
    if not has_foreign and len(splits.dev) < _FEWEST_DEV_ROWS:
        return f"{small} dev would need {_FEWEST_DEV_ROWS} rows to show whether it does, but has {len(splits.dev)}"
    return None


def _shuffled_groups(pool: Examples, seed: int) -> list[Rows]:
    places = np.argsort(pool.lottery(seed, "rounds"))
    return [rows[np.argsort(places[rows])] for rows in rows_by_group(pool)]


def _taken(pool: Examples, rows: Rows) -> Examples:
    return pool if len(rows) == len(pool) else pool.take(np.sort(rows))
