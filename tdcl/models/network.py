"""A transformers model behind one interface: rows of `Tokens` in, one row of logits per example out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tdcl.data.tokens import Tokens, concatenated_ranges
from tdcl.sampling import Rows


@dataclass(frozen=True)
class Batch:
    inputs: Any
    # For multiple choice: each sequence's place in the flattened [examples, width] logits.
    slots: Tensor | None
    shape: tuple[int, int]


class Network(nn.Module):
    """Runs any encoder through its stock forward, on padded batches."""

    path = "stock"

    def __init__(self, model: Any, *, multiple_choice: bool) -> None:
        super().__init__()
        self.model = model
        self.multiple_choice = multiple_choice

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def collate(self, tokens: Tokens, rows: Rows, width: int) -> Batch:
        """`width` is the number of logits per example."""
        first = tokens.first_sequence[rows]
        counts = tokens.first_sequence[rows + 1] - first
        slots = self.put(concatenated_ranges(np.arange(len(rows)) * width, counts)) if self.multiple_choice else None
        return Batch(self.prepare(tokens, concatenated_ranges(first, counts)), slots, (len(rows), width))

    def forward(self, batch: Batch) -> Tensor:
        logits = self.score_sequences(batch.inputs).float()
        if batch.slots is None:
            return logits
        absent = logits.new_full(batch.shape, -torch.inf).flatten()  # for questions with fewer choices
        return absent.index_copy(0, batch.slots, logits.flatten()).view(batch.shape)

    def prepare(self, tokens: Tokens, sequences: Rows) -> Any:
        starts = tokens.offsets[sequences]
        lengths = tokens.offsets[sequences + 1] - starts
        mask = np.arange(lengths.max()) < lengths[:, None]
        sources = concatenated_ranges(starts, lengths)

        def padded(values: np.ndarray, padding: int) -> np.ndarray:
            grid = np.full(mask.shape, padding, dtype=np.int64)
            grid[mask] = values[sources]
            return grid

        padding = getattr(self.model.config, "pad_token_id", None) or 0
        inputs = {"input_ids": padded(tokens.ids, padding), "attention_mask": mask.astype(np.int64)}
        if tokens.type_ids is not None and getattr(self.model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = padded(tokens.type_ids, 0)
        # To the stock head each choice is a question of its own, so questions may differ in their number of choices.
        return {name: self.put(grid[:, None] if self.multiple_choice else grid) for name, grid in inputs.items()}

    def score_sequences(self, inputs: Any) -> Tensor:
        return self.model(**inputs).logits

    def put(self, array: np.ndarray) -> Tensor:
        """Copies an array to the device without waiting for the device."""
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    @contextmanager
    def as_stock(self) -> Iterator[Any]:
        """The model as plain transformers knows it, for saving."""
        yield self.model
