"""A model and its tokens, in tdcl's form and in Trainer's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import tdcl
from tdcl.data.ragged import offsets_of
from tdcl.data.tokens import Encoded, Tokens
from tdcl.models.heads import fold_scale
from tdcl.models.limits import length_for
from tdcl.models.loading import load_for_training, load_tokenizer
from tdcl.objectives import Objective
from tdcl.objectives.single_label import SingleLabel
from tdcl.resolve import resolve

WORKS = ("xnli", "banking77", "wnut17", "gsm8k")

# Token counts of MultiNLI pairs under XLM-R's tokenizer, at these percentiles.
_PERCENTILES = (0, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 100)
_LENGTHS = (6, 18, 22, 27, 32, 37, 42, 47, 53, 61, 71, 82, 96, 110, 128)


@dataclass(frozen=True)
class Workload:
    model: Any
    objective: Objective
    train: Encoded
    test: Encoded

    def features(self, data: Encoded, rows: np.ndarray) -> list[dict[str, Any]]:
        return [stock_row(self.objective, data, row) for row in rows.tolist()]

    def collate(self, items: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        def padded(name: str, value: int) -> torch.Tensor:
            rows = [torch.tensor(item[name]) for item in items]
            return torch.nn.utils.rnn.pad_sequence(rows, True, value) if rows[0].ndim else torch.stack(rows)

        fills = {"input_ids": self.model.config.pad_token_id, "token_type_ids": 0, "labels": -100}
        batch = {name: padded(name, fills[name]) for name in items[0]}
        return batch | {"attention_mask": (padded("input_ids", -1) >= 0).long()}


def stock_row(objective: Objective, data: Encoded, row: int) -> dict[str, Any]:
    span = slice(*data.tokens.example_offsets[row : row + 2])
    if data.marks is None:
        labels = next(iter(objective.targets(data, np.array([row])).values()))[0]
    else:
        marks, labels = data.marks.numbers(np.array([row])), np.full(span.stop - span.start, -100)
        labels[data.marks.places[marks] + objective.can_offer("losses")] = data.marks.labels[marks]
    types = {} if data.tokens.type_ids is None else {"token_type_ids": data.tokens.type_ids[span].tolist()}
    return {"input_ids": data.tokens.ids[span].tolist(), "labels": labels.tolist(), **types}


def load_workload(data: Path | None, name: str, model: str, num_tested: int) -> Workload:
    if data is None:
        return _random_workload(num_tested)
    files = {"task": "custom", "train_file": data / name / "train.jsonl", "dev_file": data / name / "dev.jsonl"}
    options = {
        "xnli": {"task": "xnli", "data": data / "xnli/labelled"},
        "banking77": {"task": "custom", "train_file": data / "banking77/train.csv", "label_column": "category"},
        "wnut17": files | {"objective": "token-classification"},
        "gsm8k": files | {"objective": "causal-lm"},
    }[name]
    job, splits = resolve(options)
    objective = job.goal.objective
    tokenizer = load_tokenizer(model, **objective.tokenizer_settings)
    train, test = (
        objective.encode(split, tokenizer, length_for(job.training.model, job.training.max_length))
        for split in (splits.train, splits.dev.sample(num_tested, 0))
    )
    loaded = load_for_training(model, objective, splits.train, seed=1).model
    fold_scale(loaded)
    return Workload(loaded, objective, train, test)


def _random_workload(num_tested: int) -> Workload:
    rng = np.random.default_rng(0)

    def split(size: int) -> Encoded:
        lengths = np.interp(100 * rng.random(size), _PERCENTILES, _LENGTHS).round().astype(np.int64)
        ids = rng.integers(3, 15_000, lengths.sum(), dtype=np.int32)
        examples = tdcl.Examples(texts=[""] * size, labels=rng.integers(0, 3, size), label_names=["a", "b", "c"])
        return Encoded(examples, Tokens(ids, None, offsets_of(lengths), np.arange(size + 1), 0))

    sizes = {"vocab_size": 250_002, "max_position_embeddings": 514, "type_vocab_size": 1, "num_labels": 3}
    model = transformers.AutoModelForSequenceClassification.from_config(transformers.XLMRobertaConfig(**sizes))
    return Workload(model, SingleLabel(), split(10_000), split(num_tested))
