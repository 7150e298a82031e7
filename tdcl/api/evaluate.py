"""tdcl-eval: tests a model, a run or every run of a study, and keeps the results with the runs."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tdcl.api.calls import writing_tables
from tdcl.api.evaluated_rows import check_unchanged, checked_dev, whole_splits
from tdcl.api.loaded_model import LoadedModel
from tdcl.config.fields import flag
from tdcl.data.examples import Examples, Tests
from tdcl.data.label_map import LabelMap
from tdcl.errors import UserError, listing
from tdcl.inference.locating import run_at
from tdcl.messages import log
from tdcl.metrics import METRICS
from tdcl.metrics.judge import SplitResult
from tdcl.runs.folder import Run
from tdcl.runs.keeping import holding, keep, names_for
from tdcl.runs.records import REVIEWED, MetricRecord
from tdcl.runs.study import Study
from tdcl.tables.export import write_table

_CHANGE_ANSWERS = ("max_length", "max_new_tokens")
_LEAVE_OWN_TESTS = {"group_column", "metrics", "device", "precision", "fast_path", "user_dir"}


@dataclass(frozen=True)
class Findings:
    """`by_run` has each model's results, by its path. `results` and `predictions` are the first's."""

    by_run: dict[Path, dict[str, SplitResult]]
    predictions: dict[str, dict[str, Any]]  # by split
    shown_metrics: list[MetricRecord]
    languages: Collection[str]  # all that the task has

    @property
    def results(self) -> dict[str, SplitResult]:
        return next(iter(self.by_run.values()))


def is_study(path: str | Path) -> bool:
    return os.path.isfile(Path(path, "study.json"))


def runs_at(path: str | Path) -> list[Run]:
    """The run there, a study's finished runs, or none for a model."""
    if not is_study(path):
        return list(filter(None, [run_at(path)]))
    if runs := [run for seeds in Study.open(Path(path)).finished().values() for run in seeds.values()]:
        return runs
    raise UserError(f"No run of the study {path} has finished. Run its tdcl-study command first.")


def evaluate(path: str, *, split: Sequence[str] | None = None, output: Path | None = None, **given: Any) -> Findings:
    if split and "test_file" in given:
        raise UserError("--split and --test-file both say what to evaluate on. Drop one.")
    if output and is_study(path):
        raise UserError(
            f"-o writes one model's predictions, but {path} is a study. Name a run, as {runs_at(path)[0].path}."
        )
    with writing_tables(output):
        findings = _evaluate(path, split, **given)
    if output:
        write_table(output, _joined(findings.predictions))
        log.info("Wrote the predictions to %s", output)
    elif not any(result.metrics for result in findings.results.values()):
        log.info("Add -o FILE to save the predictions, or use tdcl-predict, which keeps the file's columns")
    return findings


def _evaluate(path: str, splits: Sequence[str] | None, *, label_map: Sequence[str] = (), **given: Any) -> Findings:
    """The data is read once, with the first run's options."""
    runs = runs_at(path)
    models = [run.path for run in runs] or [Path(path)]
    first = LoadedModel.of(runs[0].path if runs else path, **given)
    mapping = first.label_map(label_map)
    chosen, tests, is_cut = _chosen(first, mapping, splits, given)
    are_files, keeps = "test_file" in given, _can_keep(runs, chosen, mapping, given, is_cut)
    teachers = _baselines_of(runs) if keeps else []
    by_run, kept = {}, set()
    with holding([*runs, *teachers] if keeps else ()) as held:
        chosen = _named_as_kept(chosen, mapping, [*runs, *teachers]) if are_files else chosen
        to_keep = [name for name, test in chosen.items() if test.is_labelled and (are_files or name in tests.tests)]
        behind = [run.path for run in teachers if _is_behind(run, to_keep, given)]
        for model in [*models, *behind]:
            if len(models) + len(behind) > 1:
                log.info("Testing %s", model)
            loaded = first if model == models[0] else LoadedModel.of(model, **given)
            tester = loaded.tester(loaded.label_map(label_map), next(iter(chosen.values())))
            found = {name: tester.on(name, examples, tests.kind_of(name)) for name, examples in chosen.items()}
            kept |= {name for name in to_keep if model in held and keep(Run(model), found[name])}
            by_run[model] = {name: evaluation.record.result for name, evaluation in found.items()}
            if loaded is first:
                tables, shown = {name: it.predictions for name, it in found.items()}, tester.goal.shown
    if kept:
        log.info("Kept the results on %s with %s, for tdcl-report", listing(sorted(kept)), path)
    languages = first.task.languages or list(tests.languages)
    return Findings({model: by_run[model] for model in models}, tables, list(map(MetricRecord.of, shown)), languages)


def _named_as_kept(files: Mapping[str, Examples], label_map: LabelMap, runs: Sequence[Run]) -> dict[str, Examples]:
    fingerprints = list(map(label_map.fingerprint, files.values()))
    names = names_for(list(files), fingerprints, [run for run in runs if run.finished])
    return dict(zip(names, files.values(), strict=True))


def _is_behind(teacher: Run, tests: Sequence[str], given: Mapping[str, Any]) -> bool:
    """Whether it lacks figures that its students are about to get. It is read anew, now that it is held."""
    adds_figures = bool(given.keys() & {"group_column", "metrics"})
    return bool(tests) and (adds_figures or not Run(teacher.path).outcome.tests.keys() >= set(tests))


def _baselines_of(runs: Sequence[Run]) -> list[Run]:
    """The teachers that these runs are compared with, unless they are among them."""
    teachers = {run.baseline.path.resolve(): run.baseline for run in runs if run.baseline}
    own = {run.path.resolve() for run in runs}
    return [teacher for path, teacher in teachers.items() if path not in own and (path / "best").is_dir()]


def _chosen(
    loaded: LoadedModel, label_map: LabelMap, names: Sequence[str] | None, given: Mapping[str, Any]
) -> tuple[dict[str, Examples], Tests, bool]:
    """What is evaluated on, by split or by file; the task's tests; and whether any is only a sample."""
    run, task, data = loaded.run, loaded.task, loaded.data
    if "test_file" in given:
        whole, tests = dict(zip(map(str, task.config.test_file), loaded.read_files(label_map), strict=True)), Tests()
    else:
        whole, tests = whole_splits(task, data, label_map.readable, names)
        if run and run.record.options["task"] == task.name:
            for name, examples in whole.items():
                check_unchanged(task, run, name, examples, loaded.taken)
            if "dev" in whole and REVIEWED in run.record.data and not run.record.implied:
                whole["dev"] = checked_dev(task, run)
    chosen, is_cut = {}, False
    for name, examples in whole.items():
        size = data.max_train_examples if name == "train" and "test_file" not in given else data.max_eval_examples
        chosen[name], is_cut = loaded.taken(examples, size, data.data_seed), is_cut or len(examples) > (size or np.inf)
    return dict(zip(chosen, loaded.mapped(list(chosen.values()), label_map, given), strict=True)), tests, is_cut


def _can_keep(
    runs: Sequence[Run], chosen: Mapping[str, Examples], label_map: LabelMap, given: Mapping[str, Any], is_cut: bool
) -> bool:
    """A result must not pass for one on the whole test set, by the model as it is served."""
    if not runs or not runs[0].finished or not any(examples.is_labelled for examples in chosen.values()):
        return False
    changed = [name for name in given if any(given[name] != run.record.options.get(name) for run in runs)]
    has_metrics = all(metric.name in METRICS for run in runs for metric in run.record.shown_metrics)
    if "test_file" not in given:
        return has_metrics and _LEAVE_OWN_TESTS.issuperset(changed) and not label_map.pairs
    if altering := [flag(name) for name in changed if name in _CHANGE_ANSWERS] + ["--max-eval-examples"] * is_cut:
        log.info("The results are not kept with the run, since %s alters them", " and ".join(altering))
    elif not has_metrics:
        log.warning("The results are not kept, since they lack a plugin's metric. Name the plugin with --user-dir.")
    return has_metrics and not altering


def _joined(tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    if len(tables) == 1:
        return next(iter(tables.values()))
    columns: dict[str, list[Any]] = {name: [] for name in ["split", *max(tables.values(), key=len)]}
    for split, table in tables.items():
        size = len(table["id"])
        table = table | {"split": [split] * size, "id": list(map(str, table["id"]))}
        for name, cells in columns.items():
            cells += np.asarray(table.get(name, [None] * size), dtype=object).tolist()
    return columns
