"""A pool in the labelled rows' own language: what auto makes of it, and what the rounds gain if they are forced."""

from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from measuring import remembered, show
from suite import DATASETS, as_table, sample_rows

import tdcl

_SETS = ("banking77", "clinc150", "poems", "agnews", "chemprot")
_LABELLED, _DEV_SIZE, _POOL_ROWS = 500, 300, 2400


def _measure(data: Path, name: str, home: Path, seed: int) -> list[float]:
    """The rows are those of start.py. If auto leaves the pool alone, it returns the run that is already there."""
    whole = DATASETS[name](data)
    rows = sample_rows(whole.train, _LABELLED, seed)
    others = whole.train.take(np.setdiff1d(np.arange(len(whole.train)), rows))
    tables = {"dev": as_table(whole.dev.sample(_DEV_SIZE, seed)), "test": as_table(whole.test["test"])}
    train = partial(tdcl.train, as_table(whole.train.take(rows)), **tables, seed=seed)
    pool = {"unlabelled": [{"text": others.texts}], "max_unlabelled": _POOL_ROWS}
    alone = train(scheduler="auto", save_dir=home / "auto")
    offered = train(scheduler="auto", **pool, save_dir=home / "auto")
    forced = train(teacher=alone.path, **pool, save_dir=home / "forced")
    return [run.outcome.tests["test"].metrics["macro-f1"] for run in (alone, offered, forced)]


def run(data: Path, folder: Path, seeds: list[int]) -> None:
    rows = []
    for name in _SETS:
        homes = {seed: folder / f"{name}-{seed}" for seed in seeds}
        scores = [
            remembered(home / "figures.json", partial(_measure, data, name, home, s)) for s, home in homes.items()
        ]
        gains = ", ".join(f"{100 * (forced - alone):+.1f}" for alone, _, forced in scores)
        rows.append([name, *(f"{100 * fmean(column):.1f}" for column in zip(*scores, strict=True)), gains])
    show(["macro-F1", "auto", "auto with the pool", "rounds forced", "their gain, by seed"], rows)
