"""Evaluate a run or a model folder, and write its predictions. A run remembers its task and columns.

tdcl-eval runs/my-run --split de fr
tdcl-eval runs/my-run --test-file new.csv -o predictions.csv
tdcl-eval my-model --task xnli --data XNLI-1.0 multinli_1.0"""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from tdcl.data.columns import ExampleReader
from tdcl.data.examples import Examples
from tdcl.data.export import check_output, write_table
from tdcl.errors import UserError, unknown
from tdcl.experiments.records import zero_shot
from tdcl.job import Job, Layout
from tdcl.reporting.single import accuracies
from tdcl.reporting.tables import TextTable, percent
from tdcl.runs.folder import Run
from tdcl.tasks.base import load_splits
from tdcl.tasks.custom import name_tests
from tdcl_cli.parsing import Parser, first_pass
from tdcl_cli.shell import command

log = logging.getLogger("tdcl")

_MODEL_FLAGS = ("max_length", "precision", "fast_path", "device")


@command
def main(argv: list[str]) -> None:
    parser = Parser("tdcl-eval", __doc__, "%(prog)s RUN_OR_MODEL [options]")
    parser.add_argument("path", metavar="RUN_OR_MODEL", help="a run folder, or a trained model's folder or hub id")
    parser.add_argument(
        "--split", nargs="+", metavar="NAME", help="train, dev or test splits (default: every test split)"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="predictions: .csv, .tsv, .jsonl or .parquet")
    chosen = first_pass(argv)
    run = next((Run(word) for word in argv[:1] if Path(word, "best").is_dir()), None)
    stored = run.config["options"] if run else {}
    has_files = any(word.partition("=")[0] == "--test-file" for word in argv)
    task = chosen.get("task") or ("custom" if has_files else stored.get("task", "custom"))
    layout = Layout.of({"task": task})
    data_flags = {name for title in (f"task {task}", "data") for name in layout.names_in(title)}
    skip = {"scheduler", *layout.options} - data_flags - set(_MODEL_FLAGS)
    parser.add_job_flags([Layout(layout.groups, {"max_length": None})], skip)
    given = parser.parse(argv)
    path, names, output = map(given.pop, ("path", "split", "output"))
    if run is None and Path(path, "log.jsonl").exists():
        raise UserError(
            f"{path} is a run, but has no best/ yet or was not named first. Finish it, and put it before the flags."
        )
    if output:
        check_output(output)

    inherited = {name: stored[name] for name in data_flags & stored.keys() if stored["task"] == task}
    if has_files:
        inherited.pop("max_eval_examples", None)
    job = Job.create(inherited | {name: stored[name] for name in _MODEL_FLAGS[:3] if run} | given | {"task": task})
    _evaluate(job, str(run.path / "best") if run else path, names, has_files, output)


def _evaluate(job: Job, model: str, names: list[str] | None, has_files: bool, output: Path | None) -> None:
    from tdcl.experiments.evaluating import Evaluator, label_names_of

    training = job.training
    evaluator = Evaluator(
        model,
        max_length=job.given.get("max_length"),
        device=job.runtime.device,
        precision=training.precision,
        fast_path=training.fast_path,
    )
    splits = _read_files(job, label_names_of(model)) if has_files else _read_task(job, names)
    results = {name: evaluator.evaluate(examples) for name, (examples, _) in splits.items()}
    tests = {name: {"accuracy": results[name].accuracy, "kind": kind} for name, (_, kind) in splits.items()}
    sizes = {name: f"{len(examples):,}" for name, (examples, _) in splits.items()}
    rows = [
        [name, percent(score), sizes.get(name.removesuffix(" (OOD)"), "")]
        for name, score in accuracies({"test": tests, **zero_shot(tests)}).items()
    ]
    print(TextTable(["split", "accuracy (%)", "examples"], rows).text())
    if output:
        write_table(output, _joined({name: result.predictions for name, result in results.items()}))
        log.info("Wrote the predictions to %s", output)
    elif any(result.accuracy is None for result in results.values()):
        log.info("Add -o FILE to save the predictions")


def _read_files(job: Job, label_names: list[str]) -> dict[str, tuple[Examples, str]]:
    config, data = job.task.config, job.data
    if not label_names and not config.choice_columns:
        raise UserError("This model answers multiple choice. Name the choices with --choice-columns.")
    reader = ExampleReader(config, data.encoding, label_names)
    return {
        name: (reader.read(file, name, need_labels=False).sample(data.max_eval_examples, data.data_seed), "test")
        for name, file in name_tests(config.test_file).items()
    }


def _read_task(job: Job, names: list[str] | None) -> dict[str, tuple[Examples, str]]:
    if job.task.name == "custom" and not (job.task.config.train_file or job.task.config.dataset):
        raise UserError("Say what to evaluate on, with --test-file FILE or --task NAME.")
    splits = load_splits(job.task, job.data)
    available = {"train": (splits.train, "test"), "dev": (splits.dev, "test")}
    available |= {name: (examples, splits.kind_of(name)) for name, examples in splits.tests.items()}
    available |= {f"dev-{name}": (examples, "test") for name, examples in splits.dev_languages.items()}
    for name in set(names or ()) - available.keys():
        raise unknown("split", name, available)
    return {name: available[name] for name in names or splits.tests or ["dev"]}


def _joined(tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The splits' predictions in one table, with a column that names the split if there are several."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    columns: dict[str, list[Any]] = {name: [] for name in ["split", *max(tables.values(), key=len)]}
    for split, table in tables.items():
        table = table | {"split": [split] * len(table["id"]), "id": list(map(str, table["id"]))}
        for name, cells in columns.items():
            cells += np.asarray(table.get(name, [None] * len(table["id"])), dtype=object).tolist()
    return columns


if __name__ == "__main__":
    raise SystemExit(main())
