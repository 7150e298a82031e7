"""What an order gains over random order, with each kind of label. Each dataset is one tdcl-study.

python benchmarks/curricula.py --data DIR
python benchmarks/curricula.py --data DIR --datasets wnut17 --arms "compvar --curriculum-rule paper" --skip-tests

Other flags go to tdcl-study. A stopped benchmark carries on."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measuring import gap_cell, show
from suite import DATASETS, emobank_rows, write_files

import tdcl
from tdcl.config.fields import as_flags
from tdcl.metrics.display import figure
from tdcl.tables.export import write_table
from tdcl_cli import study

Options = dict[str, Any]

TINY = "google/bert_uncased_L-2_H-128_A-2"

_SPLITS = ("train", "dev", "test")
_USUAL = {"model": TINY, "lr": 1e-3, "epochs": 3, "eval_interval": 100}
_WRITER = {"model": "distilbert/distilgpt2", "objective": "causal-lm", "lr": 2e-4, "epochs": 2, "batch_size": 4}


def _classes(name: str, root: Path, folder: Path) -> Options:
    return write_files(DATASETS[name](root), folder) | {"epochs": 5}


def _json_lines(name: str, root: Path, _: Path, **options: Any) -> Options:
    return {f"{split}_file": root / name / f"{split}.jsonl" for split in _SPLITS} | options


def _emobank(column: str, root: Path, folder: Path) -> Options:
    for split, part in emobank_rows(root).items():
        write_table(folder / f"{split}.jsonl", {name: [row[name] for row in part] for name in ("text", column)})
    return _json_lines("", folder, folder, objective="regression", label_column=column, lr=3e-4)


def _commonsenseqa(root: Path, folder: Path) -> Options:
    """Its test set has no labels, so its dev set is the test."""
    files = {"train_file": folder / "train.jsonl", "test_file": folder / "test.jsonl"}
    for source, path in zip(("train", "dev"), files.values(), strict=True):
        rows = list(map(json.loads, (root / f"commonsenseqa/{source}_rand_split.jsonl").read_bytes().splitlines()))
        table = {"text": [row["question"]["stem"] for row in rows], "label": [row["answerKey"] for row in rows]}
        write_table(path, table | {"choices": [[it["text"] for it in row["question"]["choices"]] for row in rows]})
    return files | {"choice_columns": "choices", "lr": 3e-4}


STUDIES: dict[str, Callable[[Path, Path], Options]] = {
    "banking77": partial(_classes, "banking77"),
    "goemotions": partial(_json_lines, "goemotions", objective="multi-label"),
    "emobank-v": partial(_emobank, "V"),
    "wnut17": partial(_json_lines, "wnut17", objective="token-classification", epochs=5),
    "clinc150": partial(_classes, "clinc150"),
    "emobank-a": partial(_emobank, "A"),
    "commonsenseqa": _commonsenseqa,
    "gsm8k": partial(_json_lines, "gsm8k", **_WRITER, max_train_examples=80, max_eval_examples=30),
}


def run_study(arguments: argparse.Namespace, more_flags: list[str], dataset: str) -> list[str]:
    """The dataset's row of the table."""
    folder = arguments.save_dir / dataset
    options = _USUAL | STUDIES[dataset](arguments.data, folder / "data")
    with contextlib.redirect_stdout(sys.stderr):
        if status := study.main([*as_flags(options | {"schedulers": arguments.arms, "save_dir": folder}), *more_flags]):
            sys.exit(status)
    arms = json.loads((folder / "summary.json").read_text(encoding="utf-8"))["arms"]
    metric = tdcl.Run(next(folder.glob("random/seed-*"))).record.best_metric
    split = "dev" if "--skip-tests" in more_flags else "test"

    def score(arm: str) -> float:
        return arms[arm]["metrics"][metric.name][split]["mean"]

    def gain(arm: str) -> str:
        gap = arms[arm]["difference"].get(split, {})
        return gap_cell(score(arm) - score(arms[arm]["baseline"]), gap.get("low"), gap.get("high"), metric.is_share)

    return [f"{dataset}, {metric.name}", figure(score("random"), metric.is_share), *map(gain, arguments.arms)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public datasets")
    parser.add_argument("--datasets", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--arms", nargs="+", default=["comp", "compvar", "anneal", "annealvar"])
    parser.add_argument("--save-dir", type=Path, default=Path("runs/curricula"))
    arguments, more_flags = parser.parse_known_args()
    show(["data", "random", *arguments.arms], [run_study(arguments, more_flags, name) for name in arguments.datasets])


if __name__ == "__main__":
    main()
