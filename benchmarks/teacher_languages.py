"""auto on English rows, with and without unlabelled text in other languages. Each seed has its own sample."""

import csv
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from measuring import gain_cells, remembered, show

import tdcl
from tdcl.resolve import resolve
from tdcl.tasks.base import MULTILINGUAL_MINILM
from tdcl.tasks.massive import LABELS

_TASKS = {
    "massive": {"max_train_examples": 1500, "max_eval_examples": 1000},
    "sib200": {"max_train_examples": 350},  # half, so that the pool is no translation of the labelled rows
}
# The model reads these well, so they have little to gain and the most to lose.
_AT_RISK = ("fr", "ru", "th", "zh")
_POOL_ROWS, _TEST_ROWS = 1200, 1000
_RARER = 5
_POOLS = ("plain", "easy-first", "skewed", "off-topic")

Row = dict[str, str]


def _options(data: Path, task: str, seed: int) -> dict[str, Any]:
    common = {"model": MULTILINGUAL_MINILM, "scheduler": "auto", "seed": seed, "data_seed": seed}
    return {"task": task, "data": [data / task], **common, **_TASKS[task]}


def _alone(data: Path, folder: Path, task: str, seed: int) -> tdcl.Run:
    """The run that --unlabelled would make its teacher, kept apart so that every pool can start from it."""
    return tdcl.train(**_options(data, task, seed), save_dir=folder / f"{task}-{seed}")


def _runs(data: Path, folder: Path, task: str, seed: int) -> tuple[tdcl.Run, tdcl.Run]:
    """Without the pool, and with it."""
    alone, options = _alone(data, folder, task, seed), _options(data, task, seed)
    return alone, tdcl.train(**options, unlabelled=True, teacher=alone.path, save_dir=folder / f"{task}-pool-{seed}")


def _compare(title: str, pairs: list[tuple[tdcl.Run, tdcl.Run]], arm: str) -> None:
    def row(name: str, languages: list[str], metric: str = "accuracy") -> list[str]:
        scores = [
            [fmean(run.outcome.tests[code].metrics[metric] for code in languages) for run in pair] for pair in pairs
        ]
        return [name, *gain_cells(scores)]

    others = [code for code in pairs[0][0].outcome.tests if code != "en"]
    rows = [row(code, [code]) for code in ("en", *others)]
    rows += [row(f"mean of {len(others)}", others), row("the same, macro-F1", others, "macro-f1")]
    rows.append(
        ["seconds", *(f"{fmean(run.seconds.total for run in side):.0f}" for side in zip(*pairs, strict=True)), "", ""]
    )
    show([title, "auto", arm, "gain", "by seed"], rows)


def run(data: Path, folder: Path, seeds: list[int]) -> None:
    _compare("MASSIVE", [_runs(data, folder, "massive", seed) for seed in seeds], "with the pool")


def run_on_sib200(data: Path, folder: Path, seeds: list[int]) -> None:
    _compare("SIB-200", [_runs(data, folder, "sib200", seed) for seed in seeds], "with the pool")


def run_control(data: Path, folder: Path, seeds: list[int]) -> None:
    pairs = []
    for seed in seeds:
        alone, taught = _runs(data, folder, "massive", seed)
        budget = {"max_steps": taught.outcome.self_training.steps, "save_dir": folder / f"control-{seed}"}
        pairs.append((alone, tdcl.train(**_options(data, "massive", seed), **budget)))
    _compare("MASSIVE", pairs, "as long, with no pool")


def run_on_other_pools(data: Path, folder: Path, seeds: list[int]) -> None:
    rows = []
    for kind in _POOLS:
        figures = [
            remembered(folder / f"{kind}-{seed}.json", partial(_with_other_pool, data, folder, kind, seed))
            for seed in seeds
        ]
        rows += [[kind, name, *gain_cells([of_seed[name] for of_seed in figures])] for name in figures[0]]
    show(["pool", "accuracy", "auto", "with the pool", "gain", "by seed"], rows)


def _with_other_pool(data: Path, folder: Path, kind: str, seed: int) -> dict[str, list[float]]:
    """A skewed pool has a test set that is skewed alike. Off-topic rows are XNLI's hypotheses."""
    options, teacher = _options(data, "massive", seed), _alone(data, folder, "massive", seed)
    rng, learnt = np.random.default_rng(seed), set(resolve(options)[1].train.ids)
    rare = set(rng.permutation(LABELS)[: len(LABELS) // 2]) if kind == "skewed" else set()

    def read(language: str, split: str) -> list[Row]:
        with (data / f"massive/{language}/{split}.csv").open(encoding="utf-8", newline="") as stream:
            rows = sorted(csv.DictReader(stream), key=lambda row: int(row["id"]))
        draws = np.random.default_rng([seed, len(rows)]).random((2, len(rows)))  # the same in every language
        return [rows[at] for at in draws[0].argsort() if rows[at]["label"] not in rare or draws[1, at] < 1 / _RARER]

    pools = []
    for number, language in enumerate(_AT_RISK):
        texts = [row["text"] for row in read(language, "train") if row["id"] not in learnt][number :: len(_AT_RISK)]
        strays = _hypotheses(data, language)[: _POOL_ROWS // 3] if kind == "off-topic" else []
        pools.append({"text": [*strays, *texts][:_POOL_ROWS]})
    options |= {"scheduler": "comp"} if kind == "easy-first" else {}
    taught = tdcl.train(
        **options, unlabelled=pools, teacher=teacher.path, skip_tests=True, save_dir=folder / f"{kind}-{seed}"
    )
    tests = {"other languages": _AT_RISK, "English": ["en"]}
    return {
        name: [
            _accuracy(model, [row for code in codes for row in read(code, "test")[:_TEST_ROWS]])
            for model in (teacher, taught)
        ]
        for name, codes in tests.items()
    }


def _hypotheses(data: Path, language: str) -> list[str]:
    lines = (data / f"xnli/labelled/dev-{language}.tsv").read_text(encoding="utf-8").splitlines()
    return [line.split("\t")[1] for line in lines[::3]]  # each premise has three


def _accuracy(model: tdcl.Run, rows: list[Row]) -> float:
    answers = tdcl.predict(model, [row["text"] for row in rows])["prediction"]
    return fmean(answer == row["label"] for answer, row in zip(answers, rows, strict=True))
