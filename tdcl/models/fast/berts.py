"""BERT and its close kin, layer by layer, so that the last one runs only for the tokens that the head reads."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from tdcl.data.ragged import offsets_of
from tdcl.models.fast.attention import PackedAttention, Rule
from tdcl.models.fast.packed import Packed, PackedNetwork
from tdcl.models.pooling import encoder_layers
from tdcl.objectives import POOLING_HEADS
from tdcl.sampling import Rows


class Bert(PackedNetwork):
    families: ClassVar[tuple[str, ...]] = ("bert", "roberta", "xlm-roberta", "camembert")
    heads = (*POOLING_HEADS, "AutoModelForTokenClassification")

    def score_sequences(self, inputs: Packed) -> Tensor:
        *layers, last = encoder_layers(self.model)
        hidden, attention = self._embed(inputs).squeeze(0), inputs.attention
        recomputes = self.training and getattr(last, "gradient_checkpointing", False)
        for layer in layers:
            arguments = (layer, attention, hidden)
            hidden = checkpoint(self._whole, *arguments, use_reentrant=False) if recomputes else self._whole(*arguments)
        if inputs.marked is not None:
            context = self._context(last, attention, hidden).index_select(0, inputs.marked)
            hidden = self._finish(last, context, hidden.index_select(0, inputs.marked))
            return self.model.classifier(self.model.dropout(hidden))
        first = hidden.index_select(0, inputs.summaries)
        context = self._context(last, attention, hidden, first).index_select(0, inputs.batch_order)
        return self._classify(self._finish(last, context, first.index_select(0, inputs.batch_order)))

    def _whole(self, layer: Any, attention: PackedAttention, hidden: Tensor) -> Tensor:
        return self._finish(layer, self._context(layer, attention, hidden), hidden)

    def _context(self, layer: Any, attention: PackedAttention, hidden: Tensor, first: Tensor | None = None) -> Tensor:
        """Of every token, or only of each sequence's `first`."""
        module, projections = self._attention_of(layer)
        size = module.attention_head_size
        projected = _project(projections if first is None else projections[1:], hidden, size)
        groups = attention.blocks(projected)
        if first is not None:
            queries = projections[0](first).to(groups[0][0].dtype).view(len(first), -1, 1, size)
            by_group = queries.split([count for count, _ in attention.groups])
            groups = [(query, *others) for query, others in zip(by_group, groups, strict=True)]
        return attention(groups, Rule(size**-0.5, module.dropout), projected.dtype)

    def _positions(self, ids: Rows, lengths: Rows) -> Rows:
        """RoBERTa counts from just after the padding id, and skips that token."""
        padding = self.model.base_model.embeddings.position_embeddings.padding_idx
        if padding is None:
            return super()._positions(ids, lengths)
        counted = ids != padding
        running = counted.cumsum()
        return (running - np.repeat((running - counted)[offsets_of(lengths)[:-1]], lengths)) * counted + padding

    def _embed(self, inputs: Packed) -> Tensor:
        return self.model.base_model.embeddings(
            inputs_embeds=self._words(inputs), position_ids=inputs.positions[None], token_type_ids=inputs.types[None]
        )

    def _attention_of(self, layer: Any) -> tuple[Any, list[Any]]:
        module = layer.attention.self
        return module, [module.query, module.key, module.value]

    def _finish(self, layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
        """Everything in a layer after the attention itself."""
        hidden = layer.attention.output(context, hidden)
        return layer.output(layer.intermediate(hidden), hidden)

    def _classify(self, first: Tensor) -> Tensor:
        model, pooler = self.model, self.model.base_model.pooler  # RoBERTa's classification head pools for itself
        return model.classifier(first[:, None] if pooler is None else model.dropout(pooler(first[:, None])))


class DistilBert(Bert):
    families = ("distilbert",)

    def _embed(self, inputs: Packed) -> Tensor:
        return self.model.base_model.embeddings(None, self._words(inputs), inputs.positions[None])

    def _attention_of(self, layer: Any) -> tuple[Any, list[Any]]:
        module = layer.attention
        return module, [module.q_lin, module.k_lin, module.v_lin]

    def _finish(self, layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
        hidden = layer.sa_layer_norm(layer.attention.out_lin(context) + hidden)
        return layer.output_layer_norm(layer.ffn.ff_chunk(hidden) + hidden)

    def _classify(self, first: Tensor) -> Tensor:
        return self.model.classifier(self.model.dropout(self.model.pre_classifier(first).relu()))


def _project(modules: Sequence[Any], hidden: Tensor, size: int) -> Tensor:
    """[token, module, head, size], in one product unless the modules have adapters."""
    if all(type(module) is nn.Linear for module in modules):
        weight, bias = (torch.cat([getattr(module, name) for module in modules]) for name in ("weight", "bias"))
        projected = nn.functional.linear(hidden, weight, bias)
    else:
        projected = torch.cat([module(hidden) for module in modules], dim=1)
    return projected.view(len(hidden), len(modules), -1, size)
