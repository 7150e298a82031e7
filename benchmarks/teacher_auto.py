"""A pool in the labelled rows' own language, with the rows of start.py."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measuring import gain_cells, remembered, show
from suite import DATASETS, as_table, sample_rows

import tdcl

_SETS = ("banking77", "clinc150", "poems", "agnews", "chemprot")
_LABELLED, _DEV_SIZE = 500, 300


def _measure(data: Path, name: str, home: Path, seed: int) -> list[Any]:
    whole = DATASETS[name](data)
    rows = sample_rows(whole.train, _LABELLED, seed)
    others = whole.train.take(np.setdiff1d(np.arange(len(whole.train)), rows))
    tables = {"dev": as_table(whole.dev.sample(_DEV_SIZE, seed)), "test": as_table(whole.test["test"])}
    pool = [{"text": others.texts}]
    run = tdcl.train(
        as_table(whole.train.take(rows)), **tables, unlabelled=pool, scheduler="auto", seed=seed, save_dir=home
    )
    results = run.outcome
    alone = results.baseline or results  # where auto leaves the pool unused, it is the run without one
    kept = results.self_training.kept_rounds if results.self_training else None
    return [*(side.tests["test"].metrics["macro-f1"] for side in (alone, results)), kept]


def run(data: Path, folder: Path, seeds: list[int]) -> None:
    rows = []
    for name in _SETS:
        figures = [
            remembered(folder / f"{name}-{seed}.json", partial(_measure, data, name, folder / f"{name}-{seed}", seed))
            for seed in seeds
        ]
        kept = ", ".join("unused" if count is None else str(count) for *_, count in figures)
        rows.append([name, *gain_cells([scores for *scores, _ in figures]), kept])
    show(["macro-F1", "auto", "with the pool", "gain", "by seed", "rounds kept"], rows)
