"""Makes the examples that a student learns from a model's guesses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tdcl.data.examples import PER_EXAMPLE, Examples
from tdcl.data.origins import UniqueIds
from tdcl.data.soft_labels import SoftLabels
from tdcl.objectives.base import Objective
from tdcl.tables.table import RowNumber

_BLANKS = {"groups": "", "origins": "", "bonds": "", "guessed": False}


def with_guesses(pool: Examples, guesses: SoftLabels, objective: Objective) -> Examples:
    """Each row has its likeliest answer as its label, and learns the whole guess."""
    labels = objective.likeliest_labels(guesses, pool)
    is_guessed = np.ones(len(pool), bool)
    return replace(pool, labels=labels.positions, targets=labels.targets, soft_labels=guesses, guessed=is_guessed)


def joined(labelled: Examples, guessed: Examples, objective: Objective) -> Examples:
    """The labelled rows come first, and keep their ids."""
    return concatenated(replace(labelled, soft_labels=soft_labels_of(labelled, objective)), guessed)


def soft_labels_of(labelled: Examples, objective: Objective) -> SoftLabels:
    return labelled.soft_labels or objective.soft_labels_of(labelled)


def concatenated(*sides: Examples) -> Examples:
    """All must be labelled in the same way, or not at all."""
    first = sides[0]
    columns: dict[str, Any] = {
        name: [cell for side in sides for cell in _cells(side, name)]
        for name in PER_EXAMPLE
        if name in ("lines", "files") or any(getattr(side, name) is not None for side in sides)
    }
    columns["ids"] = list(map(UniqueIds(), columns["ids"]))
    columns["columns"] = {
        name: [cell for side in sides for cell in side.columns.get(name, [None] * len(side))] for name in first.columns
    }
    columns["soft_labels"] = first.soft_labels and SoftLabels.joined([side.soft_labels for side in sides])
    return replace(first, **columns, revision=first.revision and replace(first.revision, fingerprint=None))


def _cells(examples: Examples, name: str) -> Sequence[Any]:
    if (cells := getattr(examples, name)) is not None:
        return cells
    if name == "lines":
        return list(map(RowNumber, range(len(examples))))
    return [examples.source if name == "files" else _BLANKS[name]] * len(examples)
