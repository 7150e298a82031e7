"""Test accuracy of --scheduler auto with 200 more labels, on rows that tdcl-review chose or on random ones.

The rest of the training set is the pool, and its true labels stand in for the person who fills in the sheet."""

import json
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from measuring import remembered, show
from suite import DATASETS, as_table, sample_rows

import tdcl
from tdcl.reviewing.sheets import LEAVE_OUT
from tdcl.tables.export import write_table

_LABELLED = {"banking77": 400, "clinc150": 600, "poems": 200, "agnews": 200, "chemprot": 400}
_MORE, _FIRST, _DEV_SIZE = 200, 100, 300
_MOST_POOL = {"agnews": 3000, "chemprot": 3000}  # their texts are long


class Case:
    """One seed's labelled rows and pool. Vectors are kept in `folder`, for all seeds."""

    def __init__(self, name: str, whole: tdcl.Splits, seed: int, folder: Path) -> None:
        rows = sample_rows(whole.train, _LABELLED[name], seed)
        train, rest = whole.train.take(rows), whole.train.take(np.setdiff1d(np.arange(len(whole.train)), rows))
        self.pool, self.seed, self.folder = rest.sample(_MOST_POOL.get(name), 0), seed, folder
        # ChemProt gives some texts several labels, and a sheet that contradicts the data is refused.
        pairs = {pair for part in (whole.train, whole.dev) for pair in zip(part.texts, part.labels, strict=True)}
        num_labels = Counter(text for text, _ in pairs)
        self.drawable = self.pool.take([row for row, text in enumerate(self.pool.texts) if num_labels[text] == 1])
        self.test = as_table(whole.test["test"])
        self.data = {"train_file": as_table(train), "dev_file": as_table(whole.dev.sample(_DEV_SIZE, seed))}

    def filled_sheet(self, count: int, off_topic: list[str]) -> dict[str, list[Any]]:
        pool = {"text": [*self.pool.texts, *off_topic]}
        options = {"count": count, "seed": self.seed, "teachers_dir": self.folder / "vectors", **self.data}
        sheet = tdcl.review(unlabelled=pool, test_file=self.test, **options).sheet
        truth = dict(zip(self.pool.texts, self.pool.label_texts(), strict=True))
        return sheet | {"true_label": [truth.get(text, LEAVE_OUT) for text in sheet["text"]]}

    def accuracy(self, *, is_chosen: bool) -> float:
        """Random rows come on a sheet too, so that only the choice differs."""
        if is_chosen:
            sheet = self.filled_sheet(_MORE, [])
        else:
            drawn = self.drawable.sample(_MORE, self.seed)
            sheet = {"id": drawn.ids, "text": drawn.texts, "label": [""] * _MORE, "true_label": drawn.label_texts()}
        with tempfile.TemporaryDirectory() as scratch:
            write_table(path := Path(scratch, "next.xlsx"), sheet)
            options = {"scheduler": "auto", "seed": self.seed, "save_dir": Path(scratch, "run"), **self.data}
            return 100 * tdcl.train(test=self.test, reviewed=path, **options).results["test"]["test"]["accuracy"]

    def off_topic_picks(self, off_topic: list[str]) -> int:
        return self.filled_sheet(_FIRST, off_topic)["true_label"].count(LEAVE_OUT)


def off_topic_texts(data: Path, name: str) -> list[str]:
    """CLINC150's out-of-scope requests. Some of those are about banks, so Banking77 gets news and verse."""
    clinc = json.loads((data / "clinc150/data_full.json").read_text(encoding="utf-8"))
    if name == "banking77":
        return list(DATASETS["agnews"](data).dev.texts) + list(DATASETS["poems"](data).train.texts)
    parts = ("oos_train", "oos_val", "oos_test") if name == "clinc150" else ("oos_test",)
    return [text for part in parts for text, _ in clinc[part]]


def measure(data: Path, folder: Path, seeds: list[int], name: str) -> list[str]:
    whole, off_topic = DATASETS[name](data), off_topic_texts(data, name)
    cases = [Case(name, whole, seed, folder) for seed in seeds]

    def mean(figure: str, work: Any) -> float:
        return fmean(remembered(folder / f"{name}-{figure}-seed-{it.seed}.json", partial(work, it)) for it in cases)

    at_random = mean("random", partial(Case.accuracy, is_chosen=False))
    chosen = mean("chosen", partial(Case.accuracy, is_chosen=True))
    picked = mean("off-topic", partial(Case.off_topic_picks, off_topic=off_topic))
    share = 100 * len(off_topic) / (len(off_topic) + len(cases[0].pool))
    scores = [f"{at_random:.1f}", f"{chosen:.1f}", f"{chosen - at_random:+.1f}"]
    return [name, str(_LABELLED[name]), f"{len(cases[0].pool):,}", *scores, f"{share:.0f}", f"{picked:.1f}"]


def run(data: Path, folder: Path, seeds: list[int]) -> None:
    header = ["dataset", "labelled", "pool", "random", "chosen", "gain", "off-topic, % of pool", f"of {_FIRST} chosen"]
    show(header, [measure(data, folder, seeds, name) for name in _LABELLED])
