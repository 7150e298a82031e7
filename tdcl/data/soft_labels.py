"""Labels as probabilities, in memory that does not grow with the number of classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.ragged import concatenated_ranges, offsets_of
from tdcl.sampling import Rows

KEPT = 16
_UNITS_PER_PART = 1 << 14

Dense = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class SoftLabels:
    """Each unit's likeliest outputs, of `width` in all: their `columns` and `values`, both [unit, kept].

    A unit is a row, or with `offsets` a word: row r has those from `offsets[r]` up to `offsets[r + 1]`.
    If the outputs are `exclusive`, the others share evenly what the values lack of 1. If not, they are 0.
    """

    columns: NDArray[np.int32]
    values: NDArray[np.float32]
    width: int
    exclusive: bool = True
    offsets: Rows | None = None

    @classmethod
    def of(
        cls, dense: NDArray[Any], *, exclusive: bool = True, offsets: Rows | None = None, kept: int = KEPT
    ) -> "SoftLabels":
        """From [unit, output]. It keeps more than `kept` where a unit has more labels that apply."""
        kept = max(kept, (dense >= 0.5).sum(axis=1).max())
        columns = np.argsort(-dense, axis=1, kind="stable")[:, :kept].astype(np.int32)
        values = np.take_along_axis(dense, columns, axis=1).astype(np.float32)
        return cls(columns, values, dense.shape[1], exclusive, offsets)

    @classmethod
    def whole(cls, dense: NDArray[Any]) -> "SoftLabels":
        """With every class kept, in its place."""
        columns = np.broadcast_to(np.arange(dense.shape[1], dtype=np.int32), dense.shape)
        return cls(columns, dense.astype(np.float32, copy=False), dense.shape[1])

    @classmethod
    def certain(cls, labels: Rows, width: int, offsets: Rows | None = None) -> "SoftLabels":
        return cls(labels.astype(np.int32)[:, None], np.ones((len(labels), 1), np.float32), width, offsets=offsets)

    @classmethod
    def joined(cls, parts: Sequence["SoftLabels"]) -> "SoftLabels":
        kept, width = max(part.columns.shape[1] for part in parts), max(part.width for part in parts)
        parts = [widened for part in parts for widened in part._widened(kept, width)]
        return cls(
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.values for part in parts]),
            width,
            parts[0].exclusive,
            None if parts[0].offsets is None else offsets_of(np.concatenate([part.counts for part in parts])),
        )

    def __len__(self) -> int:
        return len(self.values) if self.offsets is None else len(self.offsets) - 1

    def __getitem__(self, rows: Rows) -> Dense:
        """These rows' units, end to end, as [unit, output]."""
        return self.take(rows).dense()

    @property
    def counts(self) -> Rows:
        """Each row's number of units."""
        return np.ones(len(self), np.int64) if self.offsets is None else np.diff(self.offsets)

    @property
    def rest(self) -> Dense:
        """For each unit, the value of an output that is not kept."""
        num_others = self.width - self.columns.shape[1]
        if not (self.exclusive and num_others):
            return np.zeros(len(self.values), np.float32)
        return np.maximum(0, 1 - self.values.sum(axis=1)) / np.float32(num_others)

    @property
    def likeliest(self) -> Rows:
        """Each unit's."""
        return self.columns[np.arange(len(self.columns)), self.values.argmax(axis=1)].astype(np.int64)

    @property
    def sureness(self) -> Dense:
        """For each row, the probability of its whole likeliest answer."""
        if not self.exclusive:
            return np.maximum(self.values, 1 - self.values).prod(axis=1)
        highest = self.values.max(axis=1)
        return highest if self.offsets is None else np.multiply.reduceat(highest, self.offsets[:-1])

    def take(self, rows: Rows) -> "SoftLabels":
        units, offsets = rows, None
        if self.offsets is not None:
            counts = self.offsets[rows + 1] - self.offsets[rows]
            units, offsets = concatenated_ranges(self.offsets[rows], counts), offsets_of(counts)
        return replace(self, columns=self.columns[units], values=self.values[units], offsets=offsets)

    def dense(self) -> Dense:
        """All as [unit, output]. Of many rows, ask each of the `parts`."""
        dense = np.repeat(self.rest[:, None], self.width, axis=1)
        np.put_along_axis(dense, self.columns, self.values, axis=1)
        return dense

    def parts(self) -> Iterator["SoftLabels"]:
        for rows in np.array_split(np.arange(len(self)), min(len(self), -(-len(self.values) // _UNITS_PER_PART))):
            yield self.take(rows)

    def mixed(self, other: "SoftLabels", share: float) -> "SoftLabels":
        """With this share of the other's labels for the same units."""
        parts = []
        for ours, theirs in zip(self.parts(), other.parts(), strict=True):
            dense = (1 - share) * ours.dense()
            dense[:, : other.width] += share * theirs.dense()
            parts.append(SoftLabels.of(dense, exclusive=self.exclusive, offsets=ours.offsets))
        return SoftLabels.joined(parts)

    def _widened(self, kept: int, width: int) -> Iterator["SoftLabels"]:
        if (kept, width) == (self.columns.shape[1], self.width):
            yield self
            return
        for part in self.parts():
            dense = np.pad(part.dense(), ((0, 0), (0, width - self.width)))
            yield SoftLabels.of(dense, exclusive=self.exclusive, offsets=part.offsets, kept=kept)
