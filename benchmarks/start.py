"""--scheduler auto, with no other flag, against TF-IDF, the frozen encoder and a tuned Trainer.

python benchmarks/start.py --data DIR
python benchmarks/start.py --data DIR --sizes 500 2000 --datasets goemotions tickets emobank wnut17

Label sets are scored in two ways. For the second, auto is given --best-metric, as each rival is tuned for it.
A stopped benchmark carries on."""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import other_labels
import rivals
import suite
from measuring import best_rate, remembered, show
from rivals import Contest, Figures

import tdcl
from tdcl.data.dealing import classes_by_row
from tdcl.metrics import METRICS
from tdcl.metrics.goal import Goal
from tdcl.objectives import OBJECTIVES

_DEV_SIZE = 300
_FIRST_RATE = 1.5e-4
_METHODS = ("tfidf", "frozen", "trainer", "auto")
_METRICS = {
    "single-label": ("macro-f1",),
    "multi-label": ("micro-f1", "macro-f1"),
    "regression": ("spearman",),
    "token-classification": ("entity-f1",),
}
DATASETS = {name: ("single-label", load) for name, load in suite.DATASETS.items()} | other_labels.DATASETS


def contest_of(objective: str, whole: tdcl.Splits) -> Contest:
    kind, metrics = OBJECTIVES[objective], [METRICS[name](METRICS[name].Config()) for name in _METRICS[objective]]
    return Contest(whole, Goal(kind(kind.Config()), metrics, metrics))


def sampled(whole: Contest, size: int, seed: int) -> Contest:
    """Rows at random, but at least one with each label."""
    train = whole.splits.train
    order, labels = np.random.default_rng(seed).permutation(len(train)).tolist(), classes_by_row(train)
    firsts = {label: row for row in reversed(order) for label in labels[row]}
    rows = sorted(list(dict.fromkeys([*firsts.values(), *order]))[:size])
    splits = replace(whole.splits, train=train.take(rows), dev=whole.splits.dev.sample(_DEV_SIZE, seed))
    return replace(whole, splits=splits)


def _as_table(examples: tdcl.Examples) -> dict[str, list[Any]]:
    labels = examples.label_texts() if examples.has_classes else examples.targets
    return {"text": list(examples.parts or examples.texts), "label": list(labels)}


def auto(contest: Contest, metric: str, seed: int) -> Figures:
    train, dev, test = map(_as_table, contest.examples.values())
    options = {"objective": contest.goal.objective.name, "scheduler": "auto", "model": rivals.MODEL, "seed": seed}
    if metric != contest.goal.best_metric.name:
        options["best_metric"] = metric
    with tempfile.TemporaryDirectory() as folder:
        results = tdcl.train(train, dev=dev, test=test, save_dir=folder, **options).outcome
    dev, test = results.dev.metrics, results.tests["test"].metrics
    return {shown.name: {"dev": dev[shown.name], "test": test[shown.name]} for shown in contest.goal.shown}


def measure(whole: Contest, size: int, method: str, metric: str, seeds: list[int], folder: Path) -> list[float]:
    """Each seed has its own sample of the rows. Trainer's rate is chosen on the first seed's dev set."""

    def once(seed: int, name: str, work: Callable[[Contest], Figures]) -> dict[str, float]:
        path = folder / f"{name}-seed-{seed}.json"
        figures = remembered(path, lambda: work(sampled(whole, size, seed)))[metric]
        print(path, metric, figures, file=sys.stderr, flush=True)
        return figures

    def with_trainer(rate: float, seed: int) -> dict[str, float]:
        return once(seed, f"trainer-{rate}", partial(rivals.trainer, rate=rate, seed=seed))

    if method == "trainer":
        rate = best_rate(_FIRST_RATE, 3, lambda rate: with_trainer(rate, seeds[0])["dev"])
        return [with_trainer(rate, seed)["test"] for seed in seeds]
    if method == "auto":
        return [once(seed, f"auto-{metric}", partial(auto, metric=metric, seed=seed))["test"] for seed in seeds]
    return [once(seed, method, getattr(rivals, method))["test"] for seed in seeds]


def cells_of(scores: dict[str, float], methods: list[str]) -> list[str]:
    *others, last = scores.values()
    figures = [f"{scores[method]:.1f}" if method in scores else "" for method in methods]
    return [*figures, f"{last - max(others):+.1f}" if others else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public datasets")
    parser.add_argument(
        "--datasets", nargs="+", choices=DATASETS, default=["banking77", "clinc150", "poems", "agnews", "chemprot"]
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[500, 2000, 0], help="training rows; 0 is all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--methods", nargs="+", choices=_METHODS, default=list(_METHODS))
    parser.add_argument("--save-dir", type=Path, default=Path("runs/start"))
    arguments = parser.parse_args()
    logging.getLogger("tdcl").setLevel(logging.ERROR)

    table, methods = [], arguments.methods
    for dataset in arguments.datasets:
        objective, load = DATASETS[dataset]
        whole = contest_of(objective, load(arguments.data))
        fitting = [name for name in methods if name in ("trainer", "auto") or whole.splits.train.parts is None]
        sizes = sorted({min(size or sys.maxsize, len(whole.splits.train)) for size in arguments.sizes})
        for rows, metric in product(sizes, _METRICS[objective]):
            folder = arguments.save_dir / f"{dataset}-{rows}"
            scores = {
                name: 100 * fmean(measure(whole, rows, name, metric, arguments.seeds, folder)) for name in fitting
            }
            table.append([dataset, f"{rows:,}", metric, *cells_of(scores, methods)])
    show(["dataset", "rows", "metric", *methods, "last against the best other"], table)


if __name__ == "__main__":
    main()
