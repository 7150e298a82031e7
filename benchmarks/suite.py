"""The public datasets of the benchmarks. docs/results.md names their sources."""

import csv
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tdcl import Examples, Splits
from tdcl.resolve import resolve
from tdcl.tables.export import write_table

_DEV_SIZE, _TEST_SIZE = 1000, 2000


def _through_tdcl(**options: object) -> Splits:
    return resolve(options)[1]


def _from_rows(*splits: list[list[str]]) -> Splits:
    """Each row is one or two texts, then the label."""
    names = sorted({row[-1] for rows in splits for row in rows})
    train, dev, test = (
        Examples(
            texts=[row[0] for row in rows],
            pairs=[row[1] for row in rows] if len(rows[0]) == 3 else None,
            labels=[names.index(row[-1]) for row in rows],
            label_names=names,
        )
        for rows in splits
    )
    return Splits(train=train, dev=dev, test={"test": test})


def _files(train: Path, dev: Path | None, test: Path, **columns: object) -> Splits:
    return _through_tdcl(task="custom", train_file=train, dev_file=dev, test_file=test, **columns)


def _banking77(root: Path) -> Splits:
    return _files(root / "banking77/train.csv", None, root / "banking77/test.csv", label_column="category")


def _clinc150(root: Path) -> Splits:
    data = json.loads((root / "clinc150/data_full.json").read_text(encoding="utf-8"))
    return _from_rows(data["train"], data["val"], data["test"])


def _multinli(root: Path) -> Splits:
    splits = _through_tdcl(task="xnli", data=[root / "xnli/labelled"])
    return Splits(train=splits.train, dev=splits.dev, test={"test": splits.languages["en"]})


def _paws(root: Path) -> Splits:
    train, dev, test = (root / f"pawsx/rebuilt/x-final/en/{name}.tsv" for name in ("train", "dev_2k", "test_2k"))
    return _files(train, dev, test, text_columns=["sentence1", "sentence2"])


def _qnli(root: Path) -> Splits:
    train, dev = (
        json.loads((root / f"glue/QNLI_resaved_10k/{name}.json").read_text(encoding="utf-8")).values()
        for name in ("train", "dev")
    )
    test = (root / "glue/QNLI/dev.tsv").read_text(encoding="utf-8").rstrip("\n").split("\n")[1:]
    return _from_rows(
        *([[row["text_a"], row["text_b"], row["label"]] for row in rows] for rows in (train, dev)),
        [line.split("\t")[1:] for line in test],
    )


def _poems(root: Path) -> Splits:
    train, dev, test = (root / f"poem_sentiment/{name}.tsv" for name in ("train", "dev", "test"))
    return _files(train, dev, test, text_columns="1", label_column="2")


def _massive(root: Path, language: str, column: str) -> Splits:
    train, dev, test = (root / f"massive/{language}/{name}.csv" for name in ("train", "dev", "test"))
    return _files(train, dev, test, text_columns="text", label_column=column)


def csv_rows(path: Path) -> list[dict[str, str]]:
    """Those that have a text."""
    with path.open(encoding="utf-8", newline="") as stream:
        return [row for row in csv.DictReader(stream) if row["text"].strip()]


def emobank_rows(root: Path) -> dict[str, list[dict[str, str]]]:
    rows = csv_rows(root / "emobank/emobank.csv")
    return {split: [row for row in rows if row["split"] == split] for split in ("train", "dev", "test")}


def _emobank(root: Path) -> Splits:
    """Valence, from 1 to 5, as three classes."""

    def label(valence: float) -> str:
        return "negative" if valence < 2.85 else "positive" if valence > 3.15 else "neutral"

    return _from_rows(
        *([[row["text"], label(float(row["V"]))] for row in part] for part in emobank_rows(root).values())
    )


def really_labelled(root: Path, name: str, *, given: bool = False) -> Splits:
    """A set of noisy/, with its true labels or those really given. Dev has the rows that were given one."""

    def rows(split: str, column: str, needs: str) -> list[list[str]]:
        with (root / f"noisy/{name}/{split}.csv").open(encoding="utf-8", newline="") as stream:
            return [[row["text"], row[column]] for row in csv.DictReader(stream) if row[needs]]

    return _from_rows(
        rows("train", "label" if given else "true_label", "label"),
        rows("dev", "noisy_label" if given else "label", "noisy_label"),
        rows("test", "label", "label"),
    )


DATASETS: dict[str, Callable[[Path], Splits]] = {
    "banking77": _banking77,
    "clinc150": _clinc150,
    "poems": _poems,
    "agnews": lambda root: really_labelled(root, "agnews_crowd_med"),
    "chemprot": lambda root: really_labelled(root, "chemprot_weak"),
    "multinli": _multinli,
    "paws": _paws,
    "qnli": _qnli,
    "emobank": _emobank,
    "massive-fr": lambda root: _massive(root, "fr", "label"),
    "massive-de": lambda root: _massive(root, "de", "scenario"),
}


def sample_rows(examples: Examples, size: int | None, seed: int) -> np.ndarray:
    """Rows at random, but at least one of each class."""
    order = np.random.default_rng(seed).permutation(len(examples))
    is_first = np.isin(np.arange(len(order)), np.unique(examples.labels[order], return_index=True)[1])
    return np.sort(np.concatenate([order[is_first], order[~is_first]])[:size])


def sampled(splits: Splits, rows: int | None) -> Splits:
    """As a user with this many training rows might have it, with a fifth as many for dev."""
    train = splits.train.take(sample_rows(splits.train, rows, 0))
    dev, test = splits.dev.sample(len(train) // 5, 0), splits.test["test"].sample(_TEST_SIZE, 0)
    return Splits(train=train, dev=dev, test={"test": test})


def as_table(examples: Examples) -> dict[str, list[str]]:
    return {"text": list(examples.texts), "label": list(examples.label_texts())}


def write_files(splits: Splits, folder: Path) -> dict[str, object]:
    """Returns the options of `--task custom` that read them."""
    named = {"train": splits.train, "dev": splits.dev.sample(_DEV_SIZE, 0), "test": splits.test["test"]}
    for name, split in named.items():
        texts = {"text": split.texts} | ({} if split.pairs is None else {"pair": split.pairs})
        write_table(folder / f"{name}.jsonl", texts | {"label": [split.label_names[label] for label in split.labels]})
    files = {f"{name}_file": folder / f"{name}.jsonl" for name in named}
    return {"task": "custom", **files, "text_columns": list(texts)}
