"""Which examples take part, and in what order they are introduced."""

import numpy as np

from tdcl import sampling
from tdcl.config.options import CurriculumOptions
from tdcl.sampling import Rows
from tdcl.schedulers.score_columns import ScoreColumns

SUSPECT_ABOVE = 0.5  # more likely wrong than right


def easy_to_hard(columns: ScoreColumns, difficulty: str, options: CurriculumOptions, seed: int) -> Rows:
    """The rows that survive pruning, easiest first."""
    descending = columns.high_is_easy(difficulty, options.easy)
    rows = sampling.rank(columns.numbers(difficulty), seed=seed, descending=descending)
    if not options.prunes:
        return rows
    classes = columns.group_cells if options.ranking == "per-group" else columns.classes
    if options.drop_suspects:
        suspicion = columns.numbers("suspicion")
        # A class that is mostly suspects is more likely hard or rare than mislabelled, so half of it stays.
        spared = _best_of_each_class(sampling.rank(suspicion, seed=seed), classes, 0.5)
        rows = rows[(suspicion[rows] <= SUSPECT_ABOVE) | np.isin(rows, spared)]
    if options.drop_hardest:
        rows = _best_of_each_class(rows, classes, 1 - options.drop_hardest)
    if options.keep_ambiguous < 1:
        by_variability = rows[sampling.rank(columns.numbers("variability")[rows], seed=seed, descending=True)]
        rows = rows[np.isin(rows, _best_of_each_class(by_variability, classes, options.keep_ambiguous))]
    return rows


def arranged(rows: Rows, columns: ScoreColumns, options: CurriculumOptions, seed: int) -> Rows:
    """Applies --ranking and --order to an easy-first ranking."""
    if options.order == "random":
        rows = sampling.shuffled(rows, seed=sampling.derive_seed(seed, "order"))
    if options.ranking == "per-class" and (columns.has_classes or columns.strata is not None):
        rows = sampling.interleave(rows, columns.classes if columns.strata is None else columns.strata, seed=seed)
    if options.ranking == "per-group":
        # By class and then by group, since among many small cells an order of cells would leave no trace of difficulty.
        rows = sampling.interleave(rows, columns.group_classes, seed=seed)
        rows = sampling.interleave(rows, columns.group_numbers, seed=seed)
    rows = rows[::-1].copy() if options.order == "hard-first" else rows
    return _led_by_one_of_each(rows, columns.group_numbers) if options.ranking == "per-group" else rows


def _led_by_one_of_each(rows: Rows, groups: Rows) -> Rows:
    """In proportion alone, a small group would miss the first pools."""
    firsts = np.sort(np.unique(groups[rows], return_index=True)[1])
    return np.concatenate([rows[firsts], np.delete(rows, firsts)])


def _best_of_each_class(rows: Rows, classes: Rows, share: float) -> Rows:
    """The first `share` of each class, rounded up so that no class is wiped out. The order is kept."""
    labels = classes[rows]
    sizes = np.bincount(labels)
    place_in_class = np.empty(len(rows), np.int64)
    place_in_class[np.argsort(labels, kind="stable")] = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return rows[place_in_class < np.ceil(sizes * share * (1 - 1e-12))[labels]]
