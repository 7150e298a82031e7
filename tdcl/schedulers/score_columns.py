"""Checked access to the scores that a plan is made from, whatever kind of table holds them."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.difficulty import DIFFICULTIES
from tdcl.difficulty.builtin import OWN_COLUMN
from tdcl.difficulty.scores import Scores, group_names
from tdcl.errors import UserError, excerpt, listing
from tdcl.sampling import Rows

_LARGEST_COUNT = 2**53
_OTHERS_EASY_ENDS = {"ppl": "low"}  # in the score files of the paper's authors


class ScoreColumns:
    """`groups` takes the place of any that the table has. `strata` stand in for classes in a ranking."""

    def __init__(self, table: Any, groups: Any = None, strata: Rows | None = None) -> None:
        self._table, self.strata = table, strata
        self._scores = table if isinstance(table, Scores) else Scores(ids=())
        self.names = list(table.keys())
        self.size = len(self._scores.ids) or (len(table[self.names[0]]) if self.names else 0)
        self.has_classes = self._scores.has_classes
        self.row_order = self._scores.row_order
        if self.size == 0:
            raise UserError("The scores have no rows. Give one row for each training example.")
        if groups is None and "group" in self.names:
            groups = table.groups if isinstance(table, Scores) else table["group"]
        self._groups = groups

    def numbers(self, name: str, *, as_weights: bool = False) -> NDArray[Any]:
        values = self._column(name)
        if values.dtype.kind not in "biuf":
            raise UserError(f"The column {name!r} of {self._scores.source} holds {values.dtype}. Give it numbers.")
        # A NaN anywhere shows in the minimum, so the usual case costs no temporary array.
        if np.isnan(values.min()) or (as_weights and (values.min() < 0 or np.isinf(values.max()))):
            row = int(np.argmax(~np.isfinite(values) | (values < 0) if as_weights else np.isnan(values)))
            place = f"id {excerpt(self._scores.ids[row])}" if self._scores.ids else f"row {row}"
            rule = "Weights must be finite and not negative" if as_weights else "Every example needs a score"
            raise UserError(
                f"The column {name!r} of {self._scores.source} is {'NaN' if np.isnan(values[row]) else values[row]} "
                f"at {place}. {rule}: correct it, or compute the scores again."
            )
        return values

    @cached_property
    def classes(self) -> Rows:
        """Each row's class as a small number. Where there are no classes, all rows share one."""
        if not self.has_classes:
            return np.zeros(self.size, np.int64)
        labels = self._column("label", ", which anything done per class needs")
        if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < self.size:
            return labels.astype(np.int64, copy=False)
        return _numbered(labels)

    @cached_property
    def groups(self) -> NDArray[Any] | None:
        """The name of each row's group."""
        return group_names(self._groups, self.size)

    @cached_property
    def group_numbers(self) -> Rows:
        return np.zeros(self.size, np.int64) if self.groups is None else _numbered(self.groups)

    @cached_property
    def group_classes(self) -> Rows:
        """The classes, for what is done per group. That needs no labels, and so passes over any that are no classes."""
        has_classes = self._scores.labels is not None or self.names_classes
        return self.classes if has_classes else np.zeros(self.size, np.int64)

    @cached_property
    def group_cells(self) -> Rows:
        """Each row's pair of group and class, as a small number. Only the pairs that occur have one."""
        return np.unique(self.group_numbers * self.size + self.group_classes, return_inverse=True)[1]

    @property
    def names_classes(self) -> bool:
        """Whether there are labels that look like classes. A plain table's may also be numbers, lists or answers."""
        if not (self.has_classes and "label" in self.names):
            return False
        is_name = isinstance(next(iter(self._table["label"])), str | int | np.integer | np.bool_)
        return is_name and 2 * int(np.count_nonzero(np.bincount(self.classes))) <= self.size

    def easy_end(self, name: str) -> str | None:
        return self._scores.easy.get(name) or getattr(DIFFICULTIES.get(name), "easy", _OTHERS_EASY_ENDS.get(name))

    def high_is_easy(self, name: str, stated: str | None) -> bool:
        easy = stated or self.easy_end(name)
        if easy is None:
            raise UserError(f"tdcl does not know which end of {name!r} is easy. Say so with --easy high or --easy low.")
        return easy == "high"

    def levels(self, name: str) -> int:
        """How many values a count can take."""
        values = self.numbers(name)
        for extreme in (values.min(), values.max()):
            if abs(float(extreme)) > _LARGEST_COUNT:
                raise UserError(
                    f"The column {name!r} of {self._scores.source} is a count, but it holds {extreme}. "
                    "Correct it, or compute the scores again."
                )
        return self._scores.levels.get(name) or max(1, int(values.max()) + 1)

    def is_count(self, name: str) -> bool:
        """Where an answer can be partly right, a count of right answers is not whole, and ranks like any number."""
        if name == OWN_COLUMN:
            return name in self._scores.levels
        is_count = getattr(DIFFICULTIES.get(name), "is_count", False)
        return is_count and not (self._scores.classless and (self.numbers(name) % 1).any())

    def _column(self, name: str, reason: str = "") -> NDArray[Any]:
        source = self._scores.source
        if name not in self.names:
            raise UserError(
                f"There is no column {name!r} in {source}{reason}. The columns are {listing(self.names)}. "
                "Add it, or choose a scheduler and --difficulty that use these."
            )
        values = np.asarray(self._table[name])
        if values.shape != (self.size,):
            raise UserError(f"The column {name!r} of {source} has shape {values.shape}. Give it {self.size} values.")
        return values


def _numbered(names: NDArray[Any]) -> Rows:
    numbers: dict[Any, int] = {}
    return np.fromiter((numbers.setdefault(name, len(numbers)) for name in names.tolist()), np.int64)
