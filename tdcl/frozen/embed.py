"""What a frozen encoder makes of each text."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdcl.data.examples import Examples
from tdcl.data.labels import as_phrase
from tdcl.data.tokens import Encoded, Tokens
from tdcl.frozen.vectors import Vectors
from tdcl.inference.forward import similar_lengths
from tdcl.models.hardware import Hardware
from tdcl.models.network import padded_inputs
from tdcl.models.pooling import pooling_of
from tdcl.models.pretrained import Pretrained


def embed(model: Any, tokens: Tokens, hardware: Hardware) -> Tensor:
    """Each sequence's hidden states, pooled in the model's own way."""
    model.to(hardware.device).eval()
    body = model.base_model.encoder if "t5" in model.config.model_type else model.base_model  # its decoder needs input
    vectors = torch.empty(len(tokens.offsets) - 1, model.config.hidden_size)
    with torch.no_grad(), hardware.autocast():
        for sequences in similar_lengths(np.diff(tokens.offsets), hardware):
            grids = padded_inputs(tokens, sequences, model.config)
            inputs = {name: torch.from_numpy(grid).to(hardware.device) for name, grid in grids.items()}
            mask = _pooled_tokens(inputs["attention_mask"], pooling_of(model.config))[..., None]
            vectors[sequences] = ((body(**inputs)[0].float() * mask).sum(1) / mask.sum(1)).cpu()
    return vectors


def _pooled_tokens(mask: Tensor, pooling: str) -> Tensor:
    if pooling == "mean":
        return mask
    return mask * (mask.cumsum(1) == (1 if pooling == "cls" else mask.sum(1, keepdim=True)))


def example_vectors(pretrained: Pretrained, examples: Examples, hardware: Hardware) -> np.ndarray:
    """[example, dimension]. An example of several sequences has their mean."""
    tokens = pretrained.encode(examples).tokens
    pooled = embed(pretrained.borrow(examples).model, tokens, hardware).numpy()
    counts = np.diff(tokens.first_sequence).astype(np.float32)
    return np.add.reduceat(pooled, tokens.first_sequence[:-1]) / counts[:, None]


def rounded_vectors(pretrained: Pretrained, model: Any, data: Encoded, pooled: Tensor, hardware: Hardware) -> Vectors:
    """`pooled` is what `embed` made of the examples. The names of their classes are embedded here."""
    named, largest = pooled[:0], torch.finfo(torch.float16).max
    if label_names := data.examples.label_names:
        names = pretrained.encode(Examples(texts=list(map(as_phrase, label_names)), label_names=label_names))
        named = embed(model, names.tokens, hardware)
    of_examples, of_names = (vectors.clamp(-largest, largest).half().numpy() for vectors in (pooled, named))
    return Vectors(of_examples, of_names, data.tokens.ids, data.tokens.example_offsets)
