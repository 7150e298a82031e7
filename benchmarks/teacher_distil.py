"""A two-layer BERT, alone and taught by MiniLM, from 400 labelled rows and the rest of the text unlabelled."""

import statistics
import subprocess
import sys
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from measuring import compile_as_pip_does, remembered, seconds, show
from suite import DATASETS, as_table, sample_rows

import tdcl
from tdcl.tables.export import write_table

SETS = ("banking77", "clinc150", "agnews")
TEACHER, STUDENT = "sentence-transformers/all-MiniLM-L6-v2", "google/bert_uncased_L-2_H-128_A-2"
LABELLED, PREDICTED = 400, 100_000


def write_files(data: Path, name: str, home: Path, seed: int, *, on_dev: bool = False) -> dict[str, Any]:
    """A run has no labels but the 400, of which it holds out its own dev. `on_dev` judges it by the set's dev."""
    splits = DATASETS[name](data)
    rows = sample_rows(splits.train, LABELLED, seed)
    others = splits.train.take(np.setdiff1d(np.arange(len(splits.train)), rows))
    write_table(home / "few.jsonl", as_table(splits.train.take(rows)))
    write_table(home / "many.jsonl", {"text": others.texts})
    write_table(home / "test.jsonl", as_table(splits.dev if on_dev else splits.test["test"]))
    return {"train_file": home / "few.jsonl", "test_file": home / "test.jsonl", "seed": seed}


def measure(data: Path, name: str, home: Path, seed: int) -> dict[str, float]:
    train = partial(tdcl.train, **write_files(data, name, home, seed))
    teacher = train(model=TEACHER, scheduler="auto", save_dir=home / "teacher")
    alone = train(model=STUDENT, scheduler="auto", save_dir=home / "alone")
    taught = train(model=STUDENT, unlabelled=home / "many.jsonl", distil_from=teacher.path, save_dir=home / "taught")
    runs = {"teacher": teacher, "alone": alone, "taught": taught}
    figures = {role: run.results["test"]["test"]["accuracy"] for role, run in runs.items()}
    return figures | {"agreement": taught.results["distilled"]["agreement"]["test"]}


def run(data: Path, folder: Path, seeds: list[int]) -> None:
    rows = []
    for name in SETS:
        homes = {seed: folder / f"{name}-{seed}" for seed in seeds}
        figures = [
            remembered(home / "figures.json", partial(measure, data, name, home, s)) for s, home in homes.items()
        ]
        means = {key: 100 * statistics.fmean(of_seed[key] for of_seed in figures) for key in figures[0]}
        gaps = ", ".join(f"{100 * (of_seed['taught'] - of_seed['teacher']):+.1f}" for of_seed in figures)
        rows.append([name, *(f"{mean:.1f}" for mean in means.values()), gaps])
    show(["accuracy (%)", "teacher", "small, alone", "small, taught", "agreement", "taught - teacher, by seed"], rows)


def time_predicting(folder: Path, seed: int, sets: tuple[str, ...] = SETS) -> None:
    """Whole commands, with the models that `run` made. The rows are the training texts, over and over."""
    compile_as_pip_does()
    rows = []
    for name in sets:
        home = folder / f"{name}-{seed}"
        texts = tdcl.Run(home / "taught").guesses["text"]
        write_table(home / "new.csv", {"text": list(islice(cycle(texts), PREDICTED))})
        taken = []
        for role in ("teacher", "taught"):
            command = [sys.executable, "-m", "tdcl_cli.predict", home / role, home / "new.csv", "-o", home / "out.csv"]
            work = partial(subprocess.run, command, check=True)
            taken.append(remembered(home / f"seconds-{role}.json", partial(seconds, work)))
        rows.append([name, *(f"{time:.1f}" for time in taken), f"{taken[0] / taken[1]:.1f}x"])
    show([f"seconds for {PREDICTED:,} rows", "teacher", "student", "as fast"], rows)
