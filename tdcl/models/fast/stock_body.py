"""Models whose body runs as it is, on one long row of tokens, with packed attention plugged into transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import transformers
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from tdcl.data.ragged import offsets_of
from tdcl.models.fast.attention import PackedAttention, Rule
from tdcl.models.fast.dropout import QuickDropout
from tdcl.models.fast.packed import Packed, PackedNetwork
from tdcl.objectives import Objective
from tdcl.sampling import Rows

_PACKED = "tdcl_packed"  # transformers builds no mask for an attention that it does not know


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    packed: PackedAttention,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Takes [1, head, token, size], and gives [1, token, head, size]."""
    parts = (packed.blocks(part.permute(2, 0, 1, 3).to(value.dtype)) for part in (query, key, value))
    groups = ([block for (block,) in blocks] for blocks in zip(*parts, strict=True))
    rule = Rule(scaling, QuickDropout(dropout), module.is_causal, sliding_window)
    context = packed(groups, rule, value.dtype)
    return context.view(1, len(context), query.size(1), -1), None


transformers.AttentionInterface.register(_PACKED, _attend)


class _StockBody(PackedNetwork):
    def __init__(self, model: Any, objective: Objective, training_ids: np.ndarray) -> None:
        super().__init__(model, objective, training_ids)
        self._stock_attention, model.config._attn_implementation = model.config._attn_implementation, _PACKED

    def _hidden(self, inputs: Packed, **more: Any) -> Tensor:
        words, positions = self._words(inputs), inputs.positions[None]
        outputs = self.model.base_model(inputs_embeds=words, position_ids=positions, packed=inputs.attention, **more)
        return outputs.last_hidden_state.squeeze(0)

    def _rows_read(self, inputs: Packed) -> Tensor:
        return inputs.summaries[inputs.batch_order] if inputs.marked is None else inputs.marked

    @contextmanager
    def as_stock(self) -> Iterator[Any]:
        self.model.config._attn_implementation = self._stock_attention
        try:
            with super().as_stock() as model:
                yield model
        finally:
            self.model.config._attn_implementation = _PACKED


class ModernBert(_StockBody):
    families = ("modernbert",)
    heads = ("AutoModelForSequenceClassification", "AutoModelForTokenClassification")

    def score_sequences(self, inputs: Packed) -> Tensor:
        model, hidden = self.model, self._hidden(inputs)
        if inputs.marked is None and model.config.classifier_pooling == "mean":
            sums = hidden.new_zeros(len(inputs.lengths), hidden.size(1)).index_add(0, inputs.owners, hidden)
            read = (sums / inputs.lengths[:, None]).index_select(0, inputs.batch_order)
        else:
            read = hidden.index_select(0, self._rows_read(inputs))
        return model.classifier(model.drop(model.head(read)))


class Decoder(_StockBody):
    families = ("gpt2", "llama", "mistral", "qwen2", "qwen3")
    heads = ("AutoModelForSequenceClassification", "AutoModelForCausalLM")
    trims_embeddings = False  # a language model's head is often the same matrix

    def __init__(self, model: Any, objective: Objective, training_ids: np.ndarray) -> None:
        super().__init__(model, objective, training_ids)
        for module in list(model.modules()):
            if isinstance(getattr(module, "act", None), NewGELUActivation):
                module.act = nn.GELU(approximate="tanh")  # the same formula, in one operation and not eight

    def score_sequences(self, inputs: Packed) -> Tensor:
        head = self.model.score if inputs.marked is None else self.model.get_output_embeddings()
        return head(self._hidden(inputs, use_cache=False).index_select(0, self._rows_read(inputs)))

    def _summaries(self, ids: Rows, lengths: Rows) -> Rows:
        """The last token that is not the padding id, as in transformers."""
        starts = offsets_of(lengths)[:-1]
        places = np.arange(len(ids)) * (ids != self.model.config.pad_token_id)
        return np.maximum(starts, np.maximum.reduceat(places, starts))
