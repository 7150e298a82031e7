"""A split's tokens, stored flat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples
from tdcl.data.ragged import concatenated_ranges, offsets_of
from tdcl.sampling import Rows


@dataclass(frozen=True)
class Tokens:
    """An example is one sequence, or one for each of its choices.

    Sequence s is `ids[offsets[s]:offsets[s + 1]]`, and example e owns the sequences from
    `first_sequence[e]` up to `first_sequence[e + 1]`.
    """

    ids: NDArray[np.int32]
    type_ids: NDArray[np.uint8] | None
    offsets: Rows
    first_sequence: Rows
    num_cut: int  # examples that lost tokens to the length limit

    @classmethod
    def of(cls, sequences: Sequence[Any], counts: Sequence[int] | None = None, num_cut: int = 0) -> "Tokens":
        """`counts` has each example's number of sequences, if that is not one."""
        ids = np.concatenate(sequences).astype(np.int32)
        first_sequence = offsets_of(np.ones(len(sequences), np.int64) if counts is None else counts)
        return cls(ids, None, offsets_of(list(map(len, sequences))), first_sequence, num_cut)

    def __len__(self) -> int:
        return len(self.first_sequence) - 1

    @cached_property
    def example_offsets(self) -> Rows:
        """Example e has the tokens `ids[example_offsets[e]:example_offsets[e + 1]]`."""
        return self.offsets[self.first_sequence]

    def thinned(self, share: float, spared: Sequence[int], seed: int) -> "Tokens":
        """With this share of the tokens left out at random, but for those with a `spared` id and each last one."""
        kept = (np.random.default_rng(seed).random(len(self.ids)) >= share) | np.isin(self.ids, spared)
        kept[self.offsets[1:] - 1] = True
        type_ids = None if self.type_ids is None else self.type_ids[kept]
        return replace(self, ids=self.ids[kept], type_ids=type_ids, offsets=offsets_of(kept)[self.offsets])

    def sequences_of(self, rows: Rows) -> Rows:
        """The examples' sequences, end to end."""
        first = self.first_sequence[rows]
        return concatenated_ranges(first, self.first_sequence[rows + 1] - first)

    def sequence_grid(self, rows: Rows, width: int) -> tuple[Rows, NDArray[np.bool_]]:
        """Each example's sequences as a row of `width` numbers, and which of those exist."""
        sequences = self.first_sequence[rows, None] + np.arange(width)
        exists = sequences < self.first_sequence[rows + 1, None]
        return sequences * exists, exists


@dataclass(frozen=True)
class Marks:
    """The tokens at which a model answers, where that is not once for each sequence.

    Example e has the marks from `offsets[e]` up to `offsets[e + 1]`. `places` counts from its first token.
    """

    places: NDArray[np.int32]
    labels: NDArray[np.int32]
    offsets: Rows

    @classmethod
    def of(cls, places: Sequence[Any], labels: Iterable[Any]) -> "Marks":
        flat_places, flat_labels = (np.concatenate(list(lists)).astype(np.int32) for lists in (places, labels))
        return cls(flat_places, flat_labels, offsets_of(list(map(len, places))))

    def counts(self, rows: Rows) -> Rows:
        return self.offsets[rows + 1] - self.offsets[rows]

    def numbers(self, rows: Rows) -> Rows:
        """The examples' marks, end to end."""
        return concatenated_ranges(self.offsets[rows], self.counts(rows))


@dataclass(frozen=True)
class Encoded:
    """A split with its tokens. An example's loss sums a term for each of its marks, if it has any.

    `prompt_lengths` says after how many of its tokens a model would begin to write its answer.
    """

    examples: Examples
    tokens: Tokens
    marks: Marks | None = None
    prompt_lengths: Rows | None = None

    def count_units(self, rows: Rows) -> int:
        return len(rows) if self.marks is None else int(self.marks.counts(rows).sum())

    def marked_tokens(self, rows: Rows) -> Rows | None:
        """Where the marks lie, once these examples' tokens are put end to end."""
        if self.marks is None:
            return None
        lengths = self.tokens.example_offsets[rows + 1] - self.tokens.example_offsets[rows]
        starts = np.repeat(offsets_of(lengths)[:-1], self.marks.counts(rows))
        return starts + self.marks.places[self.marks.numbers(rows)]
