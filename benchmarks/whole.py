"""From files to a saved and tested model: --scheduler auto against three epochs of trainer_script.py.

    python benchmarks/whole.py scores --data DIR
    python benchmarks/whole.py seconds --data DIR
    python benchmarks/whole.py seconds --data DIR --curriculum --datasets multinli --rows 2000

scores sweeps the script's rate on dev, then tests both over several seeds, on any device. seconds times whole
processes at one rate, and needs a quiet machine. With --curriculum, tdcl runs a teacher and a compvar student under the
script's own settings. A stopped benchmark carries on.
"""

import argparse
import contextlib
import json
import logging
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

import trainer_script
from measuring import best_rate, compile_as_pip_does, remembered, show
from suite import DATASETS, sampled, write_files

import tdcl
from tdcl.config.fields import as_flags
from tdcl.models.hardware import Hardware

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# The training rows, and the script's rate, at which its sweep begins. Only the first half chose auto's settings.
HALVES = {
    "tuning": {
        "banking77": (9003, 4e-4),
        "chemprot": (4000, 2e-4),
        "qnli": (3000, 1e-4),
        "poems": (892, 2e-4),
        "massive-fr": (5000, 4e-4),
    },
    "untuned": {
        "clinc150": (15000, 2e-4),
        "agnews": (4500, 2e-4),
        "multinli": (4000, 1e-4),
        "emobank": (2500, 1e-4),
        "massive-de": (600, 4e-4),
    },
}
SETS = HALVES["untuned"] | HALVES["tuning"]

_BATCH, _EPOCHS = 32, 3
_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}  # as tdcl sets it

Figures = dict[str, float]


class Race(NamedTuple):
    """The script's figure comes first, then tdcl's."""

    scores: list[float]
    seconds: list[float]
    about: list[str]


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

    def of_tdcl(self, seed: int, *, timed: bool = False) -> Figures:
        def work(folder: str) -> Figures:
            options, taken = self.ours | {"seed": seed, "save_dir": folder}, {}
            if timed:
                taken["seconds"] = _python("-m", "tdcl_cli.train", *as_flags(options))[0]
            results = (tdcl.Run(folder) if timed else tdcl.train(**options)).results
            test = results["test"]["test"]["accuracy"]
            steps = {name: results[name] for name in ("best_step", "total_steps")}
            return {"dev": results["dev_accuracy"], "test": test, **steps, **taken}

        return self._once(f"{'compvar' if self.curriculum else 'auto'}-{seed}", work, timed=timed)

    def of_script(self, rate: float, seed: int, *, timed: bool = False) -> Figures:
        def work(folder: str) -> Figures:
            options = self.theirs | {"lr": rate, "seed": seed, "output": folder}
            if timed:
                taken, printed = _python(trainer_script.__file__, *as_flags(options))
                return json.loads(printed.splitlines()[-1]) | {"seconds": taken}
            with contextlib.redirect_stdout(sys.stderr):
                return trainer_script.train(**options)

        return self._once(f"script-{rate:g}-{seed}", work, timed=timed)

    def _once(self, name: str, work: Callable[[str], Figures], *, timed: bool) -> Figures:
        """A timed run serves for its scores too."""
        plain, with_time = (self.folder / f"{name}{end}.json" for end in ("", "-timed"))
        with tempfile.TemporaryDirectory() as folder:
            return remembered(with_time if timed or with_time.exists() else plain, partial(work, folder))


def _python(*words: str) -> tuple[float, str]:
    """Its seconds, and what it printed."""
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *words], env=os.environ | _ALLOCATOR, text=True)
    return time.perf_counter() - began, printed


def race(contest: Contest, seeds: Sequence[int], *, timed: bool) -> Race:
    rate = contest.rate if timed else best_rate(contest.rate, 2, lambda it: contest.of_script(it, seeds[0])["dev"])
    laps = [(contest.of_script(rate, seed, timed=timed), contest.of_tdcl(seed, timed=timed)) for seed in seeds]
    scores, times = (
        [fmean(run.get(name, math.nan) for run in side) for side in zip(*laps, strict=True)]
        for name in ("test", "seconds")
    )
    best_step = "{best_step:,} of {total_steps:,}".format(**laps[0][1])
    return Race(scores, times, [f"{contest.rows:,}", f"{rate:g}", best_step])


def overall(races: Sequence[Race]) -> Race:
    scores = [fmean(race.scores[side] for race in races) for side in (0, 1)]
    return Race(scores, [geometric_mean(race.seconds[side] for race in races) for side in (0, 1)], [""] * 3)


def show_races(races: dict[str, Race], *, timed: bool) -> None:
    """The mean of a half is shown once it is complete. That of seconds is geometric."""
    halves = {f"{half} half": names for half, names in HALVES.items()} | {"all": SETS}
    means = {
        title: overall([races[name] for name in names])
        for title, names in halves.items()
        if names.keys() <= races.keys()
    }
    rows = []
    for name, ((theirs, ours), (slow, quick), about) in (races | means).items():
        speed = [f"{slow:.0f}, {quick:.0f}", f"{slow / quick:.2f}x"] * timed
        rows.append([name, *about, f"{100 * theirs:.1f}, {100 * ours:.1f}", f"{100 * (ours - theirs):+.1f}", *speed])
    header = ["", "rows", "Trainer's rate", "tdcl's best step", "accuracy: Trainer, tdcl", "gain"]
    show(header + ["seconds", "speed"] * timed, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["scores", "seconds"])
    parser.add_argument("--data", type=Path, required=True, help="the folder of public datasets")
    parser.add_argument("--datasets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--rows", type=int, help="train on a sample of another size")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--lr", type=float, help="the script's rate, or where its sweep begins")
    parser.add_argument("--curriculum", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", help="else three for scores, and one for seconds")
    parser.add_argument("--save-dir", type=Path, default=Path("runs/whole"))
    given = parser.parse_args()
    logging.getLogger("tdcl").setLevel(logging.ERROR)
    shared = (given.data, given.save_dir, given.model, given.curriculum)
    contests = [
        Contest(name, given.rows or SETS[name][0], given.lr or SETS[name][1], *shared) for name in given.datasets
    ]
    timed = given.measure == "seconds"
    if timed:
        compile_as_pip_does()
    seeds = given.seeds or ([1] if timed else [1, 2, 3])
    show_races({contest.name: race(contest, seeds, timed=timed) for contest in contests}, timed=timed)


if __name__ == "__main__":
    main()
