"""Chooses a scheduler and its options from the scores. docs/results.md has the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdcl.sampling import Rows
from tdcl.schedulers.ranking import SUSPECT_ABOVE
from tdcl.schedulers.score_columns import ScoreColumns

EVIDENCE = ("confidence", "correctness", "suspicion")
SORTED_EPOCH = {"scheduler": "one-pass", "difficulty": "confidence", "ranking": "per-class"}

_MANY_CLASSES = 16
_LEAST_NOISE = 0.02  # below this, the suspects are as likely to be rare cases as mistakes
_LEAST_EPOCHS = 3  # the hardest examples come last in the sorted epoch, and need more passes after it
_LEAST_ACCURACY = 0.5


@dataclass(frozen=True)
class Choice:
    """`options` has `scheduler` and the curriculum's options; `reasons` has a sentence for each decision."""

    options: Mapping[str, Any]
    reasons: Sequence[str] = ()


def choose_options(scores: Any, num_draws: int, *, has_head_start: bool = False) -> Choice:
    """`num_draws` is the budget in examples. Whatever has no evidence for it stays as in random order."""
    columns = ScoreColumns(scores)
    options: dict[str, Any] = {"scheduler": "random"}
    reasons = []

    suspects = np.mean(columns.numbers("suspicion") > SUSPECT_ABOVE)
    if suspects >= _LEAST_NOISE:
        options["drop_suspects"] = True
        reasons.append(f"At least {suspects:.1%} of the labels seem wrong, so those rows are left out.")
    else:
        reasons.append("Few labels are plainly wrong, so no row is left out. Mistakes that follow a pattern go unseen.")

    sizes = np.unique(columns.classes, return_counts=True)[1]
    if has_many_classes := _effective_number(sizes) >= _MANY_CLASSES:
        options["stratify"] = True
        reasons.append(f"There are {len(sizes):,} classes, so each batch gets an even mix of them.")

    accuracy = columns.numbers("correctness").mean() / max(1, columns.levels("correctness") - 1)
    if has_head_start and num_draws < columns.size:
        options["scheduler"] = "importance"
        reasons.append("The budget is under an epoch, so it goes mostly to the rows that the teacher doubts.")
    elif not has_many_classes:
        reasons.append(_why_no_order(sizes))
    elif num_draws < _LEAST_EPOCHS * columns.size:
        reasons.append(f"Starting with the easy rows needs at least {_LEAST_EPOCHS} epochs, so the order is random.")
    elif accuracy < _LEAST_ACCURACY:
        reasons.append("The teacher is right too seldom to tell easy rows from hard ones, so the order is random.")
    else:
        options |= SORTED_EPOCH
        reasons.append("The first epoch goes from easy rows to hard ones.")
    return Choice(options, reasons)


def _why_no_order(sizes: Rows) -> str:
    rule = f"The order is random: sorting has helped only with {_MANY_CLASSES} or more classes of similar size"
    if len(sizes) < _MANY_CLASSES:
        return f"{rule}."
    largest = np.sort(sizes)[::-1][: _MANY_CLASSES // 4]
    share = largest.sum() / sizes.sum()
    return f"{rule}, and here {len(largest)} of the {len(sizes):,} classes hold {share:.0%} of the rows."


def _effective_number(sizes: Rows) -> float:
    """The number of equal classes with the same entropy, so that a tail of tiny ones counts for little."""
    shares = sizes / sizes.sum()
    return float(np.exp(-shares @ np.log(shares)))
