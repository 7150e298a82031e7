"""What every family's fast path shares: a batch's tokens end to end, and embeddings cut to the rows in use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from tdcl.data.ragged import concatenated_ranges, offsets_of
from tdcl.data.tokens import Tokens
from tdcl.models.fast.attention import PackedAttention
from tdcl.models.fast.dropout import quicken_dropout
from tdcl.models.fast.embeddings import UsedRows
from tdcl.models.fast.packing import Grid
from tdcl.models.network import Network
from tdcl.objectives import Objective
from tdcl.sampling import Rows

_TOKEN_MULTIPLE = 32  # few distinct shapes, since oneDNN compiles its kernels anew for each


class Packed(NamedTuple):
    """The longest sequence comes first."""

    slots: Tensor
    positions: Tensor
    types: Tensor
    owners: Tensor  # each token's sequence
    lengths: Tensor
    summaries: Tensor  # the token by which a head judges each sequence
    batch_order: Tensor  # where each of the batch's sequences was packed
    untrained: Tensor | None
    marked: Tensor | None
    attention: PackedAttention


class PackedNetwork(Network):
    path = "fast"
    families: ClassVar[tuple[str, ...]]
    heads: ClassVar[tuple[str, ...]]
    trims_embeddings = True

    def __init__(self, model: Any, objective: Objective, training_ids: np.ndarray) -> None:
        super().__init__(model, objective)
        self.trims_embeddings = self.trims_embeddings and len(training_ids) > 0
        if self.trims_embeddings:
            model.set_input_embeddings(UsedRows(model.get_input_embeddings(), training_ids))
        quicken_dropout(model)

    @property
    def has_gpu_layout(self) -> bool:
        return self.device.type != "cpu"

    def prepare(self, tokens: Tokens, sequences: Rows, marked: Rows | None = None) -> Packed:
        config = self.model.config
        starts = tokens.offsets[sequences]
        lengths = tokens.offsets[sequences + 1] - starts
        order = np.argsort(-lengths, kind="stable")
        sources = concatenated_ranges(starts[order], lengths[order])
        batch_order = np.argsort(order)
        if marked is not None:
            marked = concatenated_ranges(offsets_of(lengths[order])[batch_order], lengths)[marked]
        # Filler sequences, of one token each, round the total up. Nothing reads their outputs.
        filler = 0 if self.has_gpu_layout else -len(sources) % _TOKEN_MULTIPLE
        sources = np.pad(sources, (0, filler), "edge")
        lengths = np.pad(lengths[order], (0, filler), constant_values=1)

        ids = tokens.ids[sources].astype(np.int64)
        slots, untrained = self.model.get_input_embeddings().translate(ids) if self.trims_embeddings else (ids, None)
        types = np.zeros_like(slots)
        if tokens.type_ids is not None and getattr(config, "type_vocab_size", 0) > 1:
            types[:] = tokens.type_ids[sources]
        owners = np.repeat(np.arange(len(lengths)), lengths)
        # Stacked, so that few copies go to the device.
        by_token = self.put(np.stack([slots, self._positions(ids, lengths), types, owners]))
        by_sequence = self.put(np.stack([lengths, self._summaries(ids, lengths)]))
        others = (None if array is None else self.put(array) for array in (batch_order, untrained, marked))
        grid = Grid(lengths, config.num_attention_heads, for_gpu=self.has_gpu_layout)
        return Packed._make([*by_token, *by_sequence, *others, PackedAttention(grid, self.put)])

    def _positions(self, ids: Rows, lengths: Rows) -> Rows:
        return concatenated_ranges(np.zeros_like(lengths), lengths)

    def _summaries(self, ids: Rows, lengths: Rows) -> Rows:
        return offsets_of(lengths)[:-1]

    def _words(self, inputs: Packed) -> Tensor:
        """[1, token, dimension]"""
        table = self.model.get_input_embeddings()
        return (table(inputs.slots, inputs.untrained) if self.trims_embeddings else table(inputs.slots))[None]

    def zero_grad(self, set_to_none: bool = True) -> None:
        table = self.model.get_input_embeddings().weight
        kept = table.grad if self.trims_embeddings and self.device.type == "cpu" else None
        super().zero_grad(set_to_none)
        table.grad = None if kept is None else kept.zero_()

    @contextmanager
    def as_stock(self) -> Iterator[Any]:
        used = self.model.get_input_embeddings()
        if self.trims_embeddings:
            self.model.set_input_embeddings(used.whole())
        try:
            yield self.model
        finally:
            self.model.set_input_embeddings(used)
