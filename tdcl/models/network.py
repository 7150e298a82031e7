"""A transformers model behind one interface: examples in, one row of outputs for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tdcl.data.ragged import concatenated_ranges
from tdcl.data.tokens import Encoded, Tokens
from tdcl.objectives.base import Objective, Targets
from tdcl.sampling import Rows

_TAKE_READY_MASKS = ("bert", "roberta", "xlm-roberta", "camembert", "distilbert", "electra")


@dataclass(frozen=True)
class Batch:
    inputs: Any
    targets: Targets


@dataclass(frozen=True)
class _Padded:
    grids: dict[str, Tensor]
    marked: Tensor | None  # places in a flattened grid


class Network(nn.Module):
    """Runs any model through its stock forward, on padded batches."""

    path = "stock"

    def __init__(self, model: Any, objective: Objective) -> None:
        super().__init__()
        self.model = model
        self.objective = objective
        if model.config.model_type in _TAKE_READY_MASKS and not getattr(model.config, "is_decoder", False):
            model.base_model.register_forward_pre_hook(_with_ready_mask, with_kwargs=True)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def collate(self, data: Encoded, rows: Rows) -> Batch:
        targets = {name: self.put(values) for name, values in self.objective.targets(data, rows).items()}
        return Batch(self.prepare(data.tokens, data.tokens.sequences_of(rows), data.marked_tokens(rows)), targets)

    def forward(self, batch: Batch) -> Tensor:
        logits = self.score_sequences(batch.inputs)
        return self.objective.outputs(logits.float() if self.objective.needs_fp32 else logits, batch.targets)

    def observe(self, outputs: Tensor, batch: Batch) -> Tensor:
        """The objective's signals side by side, as [example, column]."""
        signals = self.objective.observe(outputs.detach(), batch.targets)
        return torch.column_stack([signals[name] for name in self.objective.signals]).float()

    def prepare(self, tokens: Tokens, sequences: Rows, marked: Rows | None = None) -> Any:
        grids = padded_inputs(tokens, sequences, self.model.config)
        return _Padded(
            {name: self.put(self.objective.model_input(grid)) for name, grid in grids.items()},
            None if marked is None else self.put(np.flatnonzero(grids["attention_mask"])[marked]),
        )

    def score_sequences(self, inputs: Any) -> Tensor:
        """A row of logits for each sequence, or for each mark."""
        if inputs.marked is None:
            return self.model(**inputs.grids).logits
        vocabulary = self.model.get_output_embeddings()
        if vocabulary is None:
            return self.model(**inputs.grids).logits.flatten(0, 1)[inputs.marked]
        # This layer is much of a small model's work, so it sees only the marks.
        with vocabulary.register_forward_pre_hook(lambda _, hidden: hidden[0].flatten(0, 1)[None, inputs.marked]):
            return self.model(**inputs.grids, use_cache=False).logits.squeeze(0)

    def put(self, array: np.ndarray) -> Tensor:
        """Copies an array to the device without waiting for the device."""
        tensor = torch.from_numpy(array)
        return (tensor.pin_memory() if self.device.type == "cuda" else tensor).to(self.device, non_blocking=True)

    @contextmanager
    def as_stock(self) -> Iterator[Any]:
        """The model as plain transformers knows it, for saving or writing."""
        yield self.model


def padded_inputs(tokens: Tokens, sequences: Rows, config: Any) -> dict[str, np.ndarray]:
    """The stock forward's inputs, each [sequence, token]."""
    starts = tokens.offsets[sequences]
    lengths = tokens.offsets[sequences + 1] - starts
    sources = concatenated_ranges(starts, lengths)
    is_xlnet = config.model_type == "xlnet"
    mask = np.arange(lengths.max()) < lengths[:, None]
    if is_xlnet:  # its head reads the last position, so the padding goes first
        mask = mask[:, ::-1]

    def padded(values: np.ndarray, padding: int) -> np.ndarray:
        grid = np.full(mask.shape, padding, dtype=np.int64)
        grid[mask] = values[sources]
        return grid

    inputs = {"input_ids": padded(tokens.ids, config.pad_token_id or 0), "attention_mask": mask.astype(np.int64)}
    if tokens.type_ids is not None and (is_xlnet or getattr(config, "type_vocab_size", 0) > 1):
        inputs["token_type_ids"] = padded(tokens.type_ids, 0)
    return inputs


def _with_ready_mask(encoder: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Given a 2-D mask, transformers reads it back from the device to see whether anything is padded."""
    mask = keywords.get("attention_mask")
    if mask is None or mask.ndim != 2 or mask.device.type == "cpu" or encoder.config._attn_implementation != "sdpa":
        return None
    return arguments, keywords | {"attention_mask": ready_mask(mask)}


def ready_mask(mask: Tensor) -> Tensor:
    return mask.bool()[:, None, None, :]
