"""Has a language model write its responses, always taking the likeliest token."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any

import numpy as np
import torch

from tdcl.data.predictions import Predictions, as_objects
from tdcl.data.ragged import concatenated_ranges
from tdcl.data.replies import LEAST_ROOM
from tdcl.data.tokens import Encoded
from tdcl.errors import UserError
from tdcl.inference.forward import similar_lengths
from tdcl.messages import log
from tdcl.metrics import Metric
from tdcl.models.distributed import Processes
from tdcl.models.hardware import Hardware
from tdcl.models.loading import longest_input, quietly
from tdcl.models.network import Network
from tdcl.sampling import Rows

_SHORT_RESPONSE = 16  # tokens, added to each prompt's when batches are sized


def needs_writing(metrics: Iterable[Metric]) -> bool:
    return any("text" in metric.reads for metric in metrics)


def check_has_prompts(data: Encoded) -> None:
    if data.prompt_lengths is None:
        raise UserError(
            f"{data.examples.source} is plain text, so there is no response to write and compare. "
            "Name a --label-column, or choose the metric loss."
        )


class Writer:
    def __init__(self, network: Network, tokenizer: Any, hardware: Hardware, processes: Processes) -> None:
        self._network = network
        self._tokenizer = tokenizer
        self._hardware = hardware
        self._processes = processes

    def completed(self, predictions: Predictions, data: Encoded, metrics: Iterable[Metric] = ()) -> Predictions:
        """Writing is slow, so it is done only for a metric that reads it, or where there is nothing else to give."""
        network, processes = self._network, self._processes
        if not (network.objective.can_offer("text") and (predictions.gold is None or needs_writing(metrics))):
            return predictions
        check_has_prompts(data)
        assert data.prompt_lengths is not None
        batches = list(self._batches(data.prompt_lengths))[processes.rank :: processes.size]
        was_training = network.training
        network.eval()
        with torch.no_grad(), self._hardware.autocast(), quietly(), network.as_stock():
            mine = [pair for rows, room in batches for pair in zip(rows, self._write(data, rows, room), strict=True)]
        network.train(was_training)
        texts, are_cut = zip(*(response for _, response in sorted(chain(*processes.gather(mine)))), strict=True)
        if any(are_cut):
            remedy = "Raise --max-new-tokens, or train longer"
            log.warning("%d of %d answers had not ended at their limit. %s.", sum(are_cut), len(texts), remedy)
        return replace(predictions, predicted=as_objects(list(texts)))

    def _batches(self, lengths: Rows) -> Iterator[tuple[Rows, int]]:
        """Rows that have the same room to write in, so that none is cut short by another."""
        model = self._network.model
        most = self._network.objective.config.max_new_tokens or model.generation_config.max_new_tokens or LEAST_ROOM
        rooms = np.minimum(most, (longest_input(model) or lengths + most) - lengths)
        for room in np.unique(rooms).tolist():
            rows = np.flatnonzero(rooms == room)
            yield from ((rows[part], room) for part in similar_lengths(lengths[rows] + _SHORT_RESPONSE, self._hardware))

    def _write(self, data: Encoded, rows: Rows, room: int) -> list[tuple[str, bool]]:
        """Each response, and whether it ran out of room."""
        assert data.prompt_lengths is not None
        model, lengths = self._network.model, data.prompt_lengths[rows]
        mask = np.arange(lengths.max(), 0, -1) <= lengths[:, None]  # padded on the left
        prompts = np.full(mask.shape, model.config.pad_token_id, np.int64)
        prompts[mask] = data.tokens.ids[concatenated_ranges(data.tokens.example_offsets[rows], lengths)]
        ends = {self._tokenizer.eos_token_id, *np.ravel(model.generation_config.eos_token_id).tolist()} - {None}
        written = model.generate(
            input_ids=self._network.put(prompts),
            attention_mask=self._network.put(mask.astype(np.int64)),
            max_new_tokens=room,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            use_cache=True,
            eos_token_id=sorted(ends) or None,
            pad_token_id=model.config.pad_token_id,
        )
        responses = [
            list(takewhile(lambda token: token not in ends, row)) for row in written[:, mask.shape[1] :].tolist()
        ]
        return [(self._tokenizer.decode(ids, skip_special_tokens=True).strip(), len(ids) == room) for ids in responses]
