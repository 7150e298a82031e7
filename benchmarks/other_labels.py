"""The public datasets whose labels are sets, numbers or tags. docs/results.md names their sources."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

from suite import csv_rows, emobank_rows

from tdcl import Examples, Splits
from tdcl.resolve import resolve

_TICKET_LABELS = 12
_TICKETS = {"train": 2000, "dev": 300, "test": 1000}


def _as_splits(examples: dict[str, Examples]) -> Splits:
    return Splits(train=examples["train"], dev=examples["dev"], test={"test": examples["test"]})


def _json_lines(name: str, objective: str, root: Path) -> Splits:
    files = {f"{split}_file": root / name / f"{split}.jsonl" for split in ("train", "dev", "test")}
    return resolve({"task": "custom", "objective": objective, **files})[1]


def _emobank(root: Path) -> Splits:
    """How pleasant each sentence is."""
    return _as_splits(
        {
            split: Examples(texts=[row["text"] for row in part], targets=[float(row["V"]) for row in part])
            for split, part in emobank_rows(root).items()
        }
    )


def _tickets(root: Path) -> Splits:
    """Each joins one to three Banking77 questions, from a dozen uneven topics. No two splits share a question."""
    train, test, rng = csv_rows(root / "banking77/train.csv"), csv_rows(root / "banking77/test.csv"), random.Random(0)
    names = sorted(rng.sample(sorted({row["category"] for row in train}), _TICKET_LABELS))
    shares = [1 / (2 + place) for place in range(len(names))]

    def joined(rows: list[dict[str, str]], size: int) -> Examples:
        questions = {name: [row["text"] for row in rows if row["category"] == name] for name in names}
        topics = [list(dict.fromkeys(rng.choices(names, shares, k=rng.randint(1, 3)))) for _ in range(size)]
        texts = [" ".join(rng.choice(questions[name]) for name in own) for own in topics]
        return Examples(texts=texts, targets=list(map(sorted, topics)), label_names=names)

    sources = {"train": [row for place, row in enumerate(train) if place % 5], "dev": train[::5], "test": test}
    return _as_splits({split: joined(sources[split], size) for split, size in _TICKETS.items()})


DATASETS: dict[str, tuple[str, Callable[[Path], Splits]]] = {
    "goemotions": ("multi-label", partial(_json_lines, "goemotions", "multi-label")),
    "tickets": ("multi-label", _tickets),
    "emobank": ("regression", _emobank),
    "wnut17": ("token-classification", partial(_json_lines, "wnut17", "token-classification")),
}
