"""From files to a saved and tested model: --scheduler auto against three epochs of trainer_script.py.

    python benchmarks/whole.py scores --data DIR
    python benchmarks/whole.py seconds --data DIR
    python benchmarks/whole.py seconds --data DIR --curriculum --datasets multinli --rows 2000

scores sweeps the script's rate on dev, then tests both over several seeds, on any device. seconds times whole
processes, and needs a quiet machine. With --curriculum, tdcl runs a teacher and a compvar student under the script's
own settings. A stopped benchmark carries on.
"""

import argparse
import contextlib
import logging
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from measuring import remembered, seconds, show
from suite import DATASETS, sampled, write_files

import tdcl
from tdcl.config.fields import as_flags
from tdcl.models.hardware import Hardware

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# The training rows, and where the script's sweep ended with that model. Only the first half chose auto's settings.
HALVES = {
    "tuning": {
        "banking77": (9003, 4e-4),
        "chemprot": (4000, 2e-4),
        "qnli": (3000, 1e-4),
        "poems": (892, 2e-4),
        "massive-fr": (5000, 4e-4),
    },
    "untuned": {
        "clinc150": (15000, 4e-4),
        "agnews": (4500, 1e-4),
        "multinli": (4000, 1e-4),
        "emobank": (2500, 1e-4),
        "massive-de": (600, 4e-4),
    },
}
SETS = HALVES["untuned"] | HALVES["tuning"]

_BATCH, _EPOCHS = 32, 3
_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}  # as tdcl sets it

Figures = dict[str, float]


@dataclass
class Contest:
    name: str
    rows: int
    rate: float
    data: Path
    save_dir: Path
    model: str = MODEL
    curriculum: bool = False

    @property
    def folder(self) -> Path:
        return self.save_dir / f"{self.name}-{self.rows}-{Path(self.model).name}"

    @cached_property
    def files(self) -> dict[str, Any]:
        return write_files(sampled(DATASETS[self.name](self.data), self.rows), self.folder / "data")

    @property
    def ours(self) -> dict[str, Any]:
        options = self.files | {"scheduler": "auto", "model": self.model}
        if self.curriculum:
            options |= {"lr": self.rate, "epochs": _EPOCHS, "warmup": 0.1, "batch_size": _BATCH}
            options |= {"eval_interval": math.ceil(self.rows / _BATCH), "scheduler": "compvar"}
            options |= {"difficulty": "confidence"}
        return options

    @property
    def theirs(self) -> dict[str, Any]:
        options = {"folder": self.files["train_file"].parent, "model": self.model, "lr": self.rate, "epochs": _EPOCHS}
        return options | {"precision": Hardware.choose("auto", "auto").precision}

    def of_tdcl(self, seed: int) -> Figures:
        def work(folder: str) -> Figures:
            results = tdcl.train(**self.ours, seed=seed, save_dir=folder).results
            test = results["test"]["test"]["accuracy"]
            return {"dev": results["dev_accuracy"], "test": test, "steps": results["total_steps"]}

        return self._once(f"{self._arm}-{seed}", work)

    def of_script(self, rate: float, seed: int) -> Figures:
        import trainer_script

        def work(folder: str) -> Figures:
            with contextlib.redirect_stdout(sys.stderr):
                return trainer_script.train(**self.theirs | {"lr": rate}, output=folder, seed=seed)

        return self._once(f"script-{rate:g}-{seed}", work)

    def timed(self) -> tuple[float, float]:
        """The script's seconds, and tdcl's."""
        script = [str(Path(__file__).with_name("trainer_script.py")), *as_flags(self.theirs), "--output"]
        ours = ["-m", "tdcl_cli.train", *as_flags(self.ours), "--save-dir"]
        return (
            self._once("script-seconds", partial(_seconds_of_python, script)),
            self._once(f"{self._arm}-seconds", partial(_seconds_of_python, ours)),
        )

    @property
    def _arm(self) -> str:
        return "compvar" if self.curriculum else "auto"

    def _once(self, name: str, work: Callable[[str], Any]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            return remembered(self.folder / f"{name}.json", partial(work, folder))


def _seconds_of_python(words: list[str], folder: str) -> float:
    command = [sys.executable, *words, folder]
    return seconds(partial(subprocess.check_call, command, env=os.environ | _ALLOCATOR, stdout=sys.stderr))


def best_rate(rate: float, dev_score: Callable[[float], float]) -> float:
    """Climbs until neither half nor twice the rate is better."""
    while (best := max(rate, rate / 2, rate * 2, key=dev_score)) != rate:
        rate = best
    return rate


def show_scores(contests: Sequence[Contest], seeds: Sequence[int]) -> None:
    def cells(theirs: float, ours: float) -> list[str]:
        return [f"{100 * theirs:.1f}", f"{100 * ours:.1f}", f"{100 * (ours - theirs):+.1f}"]

    rows, scores = [], {}
    for contest in contests:
        rate = best_rate(contest.rate, lambda rate, contest=contest: contest.of_script(rate, seeds[0])["dev"])
        theirs, ours = [contest.of_script(rate, seed) for seed in seeds], list(map(contest.of_tdcl, seeds))
        scores[contest.name] = [fmean(run["test"] for run in side) for side in (theirs, ours)]
        steps = f"{fmean(run['steps'] for run in ours):,.0f}"
        rows.append([contest.name, *cells(*scores[contest.name]), f"{contest.rows:,}", f"{rate:g}", steps])
    for title, found in _by_half(scores).items():
        rows.append([title, *cells(*map(fmean, zip(*found, strict=True))), "", "", ""])
    show(["test accuracy", "Trainer", "tdcl", "gain", "rows", "Trainer's rate", "tdcl's steps"], rows)


def show_seconds(contests: Sequence[Contest]) -> None:
    times = {contest.name: contest.timed() for contest in contests}
    times |= {title: tuple(map(geometric_mean, zip(*found, strict=True))) for title, found in _by_half(times).items()}
    rows = [[name, f"{theirs:.0f}", f"{ours:.0f}", f"{theirs / ours:.2f}x"] for name, (theirs, ours) in times.items()]
    show(["seconds, with geometric means", "Trainer", "tdcl", "speed"], rows)


def _by_half(figures: dict[str, Any]) -> dict[str, list[Any]]:
    """Only of the halves that are complete."""
    groups = {f"{half} half": names for half, names in HALVES.items()} | {"all": SETS}
    return {title: [figures[name] for name in names] for title, names in groups.items() if set(names) <= set(figures)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["scores", "seconds"])
    parser.add_argument("--data", type=Path, required=True, help="the folder of public datasets")
    parser.add_argument("--datasets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--rows", type=int, help="train on a sample of another size")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--lr", type=float, help="the script's rate, or where its sweep begins")
    parser.add_argument("--curriculum", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="for scores")
    parser.add_argument("--save-dir", type=Path, default=Path("runs/whole"))
    given = parser.parse_args()
    logging.getLogger("tdcl").setLevel(logging.ERROR)
    shared = (given.data, given.save_dir, given.model, given.curriculum)
    contests = [
        Contest(name, given.rows or SETS[name][0], given.lr or SETS[name][1], *shared) for name in given.datasets
    ]
    if given.measure == "scores":
        show_scores(contests, given.seeds)
    else:
        show_seconds(contests)


if __name__ == "__main__":
    main()
