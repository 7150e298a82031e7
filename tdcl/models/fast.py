"""The fast path for BERT, RoBERTa and XLM-R: the same mathematics, through the model's own modules."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdcl.data.tokens import Tokens, concatenated_ranges
from tdcl.models.dropout import quicken_dropout
from tdcl.models.embeddings import UsedRows
from tdcl.models.network import Network
from tdcl.models.packing import pack
from tdcl.sampling import Rows

_FAMILIES = ("bert", "roberta", "xlm-roberta")


def make_network(model: Any, training_ids: np.ndarray, *, multiple_choice: bool, fast: bool) -> Network:
    if fast and model.config.model_type in _FAMILIES and not getattr(model.config, "is_decoder", False):
        return FastNetwork(model, training_ids, multiple_choice=multiple_choice)
    return Network(model, multiple_choice=multiple_choice)


@dataclass(frozen=True)
class _Inputs:
    slots: Tensor
    untrained: Tensor | None
    positions: Tensor
    types: Tensor
    starts: Tensor
    restore: Tensor
    groups: list[tuple[int, int]]
    token_of_cell: Tensor
    cell_of_token: Tensor
    padding_bias: Tensor


class FastNetwork(Network):
    path = "fast"

    def __init__(self, model: Any, training_ids: np.ndarray, *, multiple_choice: bool) -> None:
        super().__init__(model, multiple_choice=multiple_choice)
        embeddings = model.base_model.embeddings
        embeddings.word_embeddings = UsedRows(embeddings.word_embeddings, training_ids)
        quicken_dropout(model)

    def prepare(self, tokens: Tokens, sequences: Rows) -> _Inputs:
        embeddings = self.model.base_model.embeddings
        packing = pack(tokens.offsets[sequences + 1] - tokens.offsets[sequences], 4e6 / self.model.config.hidden_size)
        sources = concatenated_ranges(tokens.offsets[sequences[packing.order]], packing.lengths)
        ids = tokens.ids[sources]
        slots, untrained = embeddings.word_embeddings.translate(ids)
        has_types = tokens.type_ids is not None and self.model.config.type_vocab_size > 1
        padding_idx = embeddings.position_embeddings.padding_idx
        if padding_idx is None:
            positions = np.arange(len(ids)) - np.repeat(packing.starts, packing.lengths)
        else:
            real = ids != padding_idx
            before = (real.cumsum() - real)[packing.starts]
            positions = (real.cumsum() - np.repeat(before, packing.lengths)) * real + padding_idx
        return _Inputs(
            slots=self.put(slots),
            untrained=None if untrained is None else self.put(untrained),
            positions=self.put(positions),
            types=self.put(tokens.type_ids[sources].astype(np.int64) if has_types else np.zeros_like(slots)),
            starts=self.put(packing.starts),
            restore=self.put(np.argsort(packing.order)),
            groups=packing.groups,
            token_of_cell=self.put(packing.token_of_cell),
            cell_of_token=self.put(packing.cell_of_token),
            padding_bias=self.put(np.where(packing.is_padding, -np.inf, 0).astype(np.float32)),
        )

    def score_sequences(self, inputs: _Inputs) -> Tensor:
        base = self.model.base_model
        words = base.embeddings.word_embeddings(inputs.slots, inputs.untrained)
        hidden = base.embeddings(inputs_embeds=words[None], position_ids=inputs.positions[None], token_type_ids=inputs.types[None])[0]
        for layer in base.encoder.layer:
            last = layer is base.encoder.layer[-1]
            context = attend(layer.attention.self, hidden, inputs, last)
            hidden = layer.attention.output(context, hidden[inputs.starts] if last else hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        first = hidden[inputs.restore][:, None]
        return self.model.classifier(first if base.pooler is None else self.model.dropout(base.pooler(first)))

    @contextmanager
    def as_stock(self) -> Iterator[Any]:
        embeddings = self.model.base_model.embeddings
        used = embeddings.word_embeddings
        embeddings.word_embeddings = used.whole()
        try:
            yield self.model
        finally:
            embeddings.word_embeddings = used


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, index, back, zero):
        ctx.back, ctx.zero = back, zero
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx, g):
        g = g.index_select(0, ctx.back)
        if ctx.zero is not None:
            g.index_fill_(0, ctx.zero, 0)
        return g, None, None, None


def attend(module, hidden, inputs, first_only):
    if torch.is_autocast_enabled(hidden.device.type):
        hidden = hidden.to(torch.get_autocast_dtype(hidden.device.type))
    heads, size = module.num_attention_heads, module.attention_head_size
    cells = [n * l for n, l in inputs.groups]
    def grid(x):
        return _Move.apply(x, inputs.token_of_cell, inputs.cell_of_token, None).split(cells)
    queries = module.query(hidden[inputs.starts]).split([n for n, _ in inputs.groups]) if first_only else grid(module.query(hidden))
    outs = []
    for (n, l), q, k, v, b in zip(inputs.groups, queries, grid(module.key(hidden)), grid(module.value(hidden)), inputs.padding_bias.to(hidden.dtype).split(cells)):
        q, k, v = (x.view(n, -1, heads, size).transpose(1, 2) for x in (q, k, v))
        b = b.view(n, 1, 1, l)
        if module.training and module.dropout.p > 0:
            p = module.dropout(torch.add(b, q @ k.transpose(2, 3), alpha=size**-0.5).softmax(-1))
            o = p @ v
        else:
            o = torch.nn.functional.scaled_dot_product_attention(q, k, v, b)
        outs.append(o.transpose(1, 2).reshape(-1, heads * size))
    out = torch.cat(outs)
    return out if first_only else _Move.apply(out, inputs.cell_of_token, inputs.token_of_cell, inputs.padding_bias.nonzero()[:, 0])
