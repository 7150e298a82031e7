"""The paper's schedulers against random order, and against random order for as long as teacher and student together.

    python benchmarks/paper.py --data DIR
    python benchmarks/paper.py --data DIR --studies massive --max-eval-examples 1500 --eval-interval 90

Other flags go to tdcl-study. The second takes about four hours on one core. A stopped benchmark carries on.
"""

import argparse
import csv
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean

from measuring import gap_cell, show
from rivals import MODEL

import tdcl
from tdcl.api.evaluate import evaluate
from tdcl.reporting.gaps import Pair, gap, metric_of
from tdcl.runs.study import BASELINE, Study

_AS_IN_THE_PAPER = "--ranking global --curriculum-rule paper"
_READS_THE_SAME_DATA = ("task", "data", "model", "max_train_examples", "max_eval_examples")
_TWO_WAY = ["neutral=non-entailment", "contradiction=non-entailment"]
_THREE_WAY_TESTS = {
    "hard": ["mnli/dev_hard.csv"],
    "mismatched": ["mnli/dev_mismatched.csv"],
    "counterfactual": ["cad_snli/revised_premise/test.csv", "cad_snli/revised_hypothesis/test.csv"],
}

Arms = dict[str, list[tdcl.Run]]


@dataclass(frozen=True)
class Experiment:
    flags: Sequence[object]
    epochs: int
    arms: Sequence[str]
    finish: Callable[[Path], Arms]  # what follows the studies in this folder


def _rows(*paths: Path) -> list[list[str]]:
    rows = []
    for path in paths:
        with path.open(encoding="utf-8", newline="") as stream:
            rows += [[row["premise"], row["hypothesis"], row["label"]] for row in csv.DictReader(stream)]
    return rows


def _write(path: Path, rows: list[list[str]], delimiter: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(rows)


def _english_files(data: Path, folder: Path) -> Path:
    """XNLI's own dev chooses the checkpoint, so all of MultiNLI's dev rows are free to be tests."""
    files, header = folder / "data", ["premise", "hypothesis", "label"]
    files.mkdir(parents=True, exist_ok=True)
    _write(files / "train-en.tsv", _rows(data / "mnli/train.csv"), "\t")
    for name, paths in {**_THREE_WAY_TESTS, "hans": ["hans/test.csv"]}.items():
        _write(files / f"{name}.csv", [header, *_rows(*(data / path for path in paths))])
    for source in ("glue/diagnostic/diagnostic-full.tsv", "xnli/labelled/dev-en.tsv", "xnli/labelled/test-en.tsv"):
        shutil.copy(data / source, files)
    return files


def _nli(*flags: object) -> Experiment:
    arms = ["annealvar", "compvar"]
    return Experiment(["--task", "xnli", "--warmup", 0.06, *flags], 3, arms, _with_other_distributions)


def xnli(data: Path, folder: Path) -> Experiment:
    """XLM-R base, for a GPU."""
    return _nli("--data", _english_files(data, folder), data / "xnli/labelled", "--lr", 2e-5)


def mnli(data: Path, folder: Path) -> Experiment:
    """English alone, in steps that a CPU can afford."""
    cheaper = ["--frozen-layers", 2, "--no-dropout", "--eval-interval", 342]
    return _nli("--data", _english_files(data, folder), "--model", MODEL, "--lr", 1e-4, *cheaper)


def massive(data: Path, folder: Path) -> Experiment:
    arms = [f"{name} {_AS_IN_THE_PAPER}" for name in ("annealvar", "compvar")]
    return Experiment(["--task", "massive", "--data", data / "massive"], 5, arms, _with_self_training)


EXPERIMENTS = {"massive": massive, "mnli": mnli, "xnli": xnli}


def train(experiment: Experiment, folder: Path, more: Sequence[str]) -> None:
    """A study's arms share a budget, so the long control is a study of its own."""

    def study(name: str, epochs: int, arms: Sequence[str]) -> None:
        words = [*experiment.flags, "--epochs", epochs, "--schedulers", *arms, "--save-dir", folder / name, *more]
        subprocess.run([sys.executable, "-m", "tdcl_cli.study", *map(str, words)], stdout=sys.stderr, check=True)

    with ThreadPoolExecutor(2 if "--launcher" in more else 1) as pool:
        list(
            pool.map(study, ["arms", "long"], [experiment.epochs, 2 * experiment.epochs], [experiment.arms, [BASELINE]])
        )


def _with_other_distributions(folder: Path) -> Arms:
    for run in chain(*runs_in(folder).values()):
        if "hans" not in run.outcome.tests:
            evaluate(str(run.path), test_file=[folder / f"data/{name}.csv" for name in _THREE_WAY_TESTS])
            evaluate(str(run.path), test_file=folder / "data/hans.csv", label_map=_TWO_WAY)
    return runs_in(folder)  # opened anew, with those tests


def _with_self_training(folder: Path) -> Arms:
    """As an arm of the study, it would bring a long control of its own."""

    def student(teacher: tdcl.Run) -> tdcl.Run:
        options = {name: teacher.record.options[name] for name in (*_READS_THE_SAME_DATA, "seed")}
        save_dir = folder / "unlabelled" / teacher.path.name
        return tdcl.train(**options, unlabelled=True, teacher=teacher.path, save_dir=save_dir)

    arms = runs_in(folder)
    return arms | {"random --unlabelled": list(map(student, arms[BASELINE]))}


def runs_in(folder: Path) -> Arms:
    arms, long = (Study.open(folder / name).finished() for name in ("arms", "long"))
    named = {**arms, "random, twice as long": long[BASELINE]}
    return {arm: [by_seed[seed] for seed in sorted(by_seed)] for arm, by_seed in named.items()}


def tabulate(name: str, arms: Arms) -> None:
    """Random order's accuracy, and each other arm's difference from it, with its 95% interval."""
    baselines = arms.pop(BASELINE)
    tests, accuracy = baselines[0].outcome.tests, metric_of(baselines[0], "accuracy")
    languages = [split for split, result in tests.items() if result.kind == "language"]
    views = {"all languages": languages} if len(languages) > 1 else {}
    views |= {split: [split] for split in tests if split == "en" or split not in languages}

    def cell(runs: list[tdcl.Run], splits: list[str]) -> str:
        found = gap(list(map(Pair, runs, baselines)), splits, accuracy)
        return gap_cell(found.mean, found.low, found.high, is_share=True)

    def mean(splits: list[str]) -> str:
        return f"{100 * fmean(run.outcome.tests[split].accuracy for run in baselines for split in splits):.2f}"

    def time_ratio(runs: list[tdcl.Run]) -> str:
        ratios = (run.outcome.best_step / other.outcome.best_step for run, other in zip(runs, baselines, strict=True))
        return "" if runs[0].outcome.self_training else f"{fmean(ratios):.2f}"

    rows = [[arm, *(cell(runs, splits) for splits in views.values()), time_ratio(runs)] for arm, runs in arms.items()]
    show([name, *views, "time ratio"], [[BASELINE, *map(mean, views.values()), ""], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public datasets")
    parser.add_argument("--studies", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--save-dir", type=Path, default=Path("runs/paper"))
    arguments, more = parser.parse_known_args()
    for name in arguments.studies:
        folder = arguments.save_dir / name
        experiment = EXPERIMENTS[name](arguments.data, folder)
        train(experiment, folder, more)
        tabulate(name, experiment.finish(folder))


if __name__ == "__main__":
    main()
