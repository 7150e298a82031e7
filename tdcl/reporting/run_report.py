"""The report of one run: whether its model is good enough, and then why."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mode

import numpy as np

from tdcl.metrics import ALWAYS_COMPUTED
from tdcl.metrics.intervals import intervals_of, wilson
from tdcl.metrics.judge import SplitResult
from tdcl.reporting import classes, overview
from tdcl.reporting.comparison import Arms, summarise
from tdcl.reporting.coverage import Accepting
from tdcl.reporting.distilled import distilled_notes, distilled_table
from tdcl.reporting.gaps import metric_of
from tdcl.reporting.measures import on_later_tests, usual_metrics
from tdcl.reporting.page import Page, save_plot
from tdcl.reporting.rounds import dev_chose, pool_notes, sides_of
from tdcl.reporting.run_summary import arm_name, title_of
from tdcl.reporting.split_tables import GROUPS_ON_PAGE, GROUPS_PRINTED, groups_table, splits_table
from tdcl.reporting.study_tables import RANDOMISED, study_tables
from tdcl.reporting.training_sections import training_sections
from tdcl.reporting.verdict import verdicts
from tdcl.runs.folder import Run, check_has_model, has_dynamics, teacher_of
from tdcl.runs.study import BASELINE, Rivals, Study


def write_run_report(run: Run, output: Path, *, randomised: bool = False) -> str:
    """Returns its main tables as text."""
    check_has_model(run)
    config, title, metrics = run.record, title_of(run.record), usual_metrics(run.record)
    splits = {name: _completed(run, name, it) for name, it in {**run.outcome.tests, "dev": run.outcome.dev}.items()}
    headline = overview.headline(run, splits)
    name = headline.splits[0]

    arms = _beside_baseline(run)
    without, ours = _arm_names(run)
    summary = summarise(arms, Study(run.path, rivals={ours: Rivals(without)}), randomised=randomised)
    compared = study_tables(summary, config.shown_metrics)
    tables = {"tests": splits_table(splits, metrics, overview.guess_of(config), dev_chose=dev_chose(run.outcome))}
    tables["groups"] = groups_table({name: splits[name]}, metrics, GROUPS_PRINTED)
    notes = [*_on_copies(name, splits[name], headline), classes.never_right(name, splits[name]), *on_later_tests([run])]
    tables["distilled"] = distilled_table(run)
    notes += [*distilled_notes(run), *pool_notes(run)]
    if len(arms) > 1:
        tables |= compared
        notes += [RANDOMISED] * randomised
    details = {
        "groups": groups_table(splits, metrics, GROUPS_ON_PAGE),
        "classes": classes.class_table(name, splits[name]),
    }
    details |= classes.mistake_tables(run, name, "")
    files = {**compared, "groups": groups_table(splits, metrics)}

    accepting = Accepting.of(run, name)
    lines = verdicts(summary.arms, summary.best_metric, summary.views)
    return Page(title, tables, list(filter(None, notes)), lines, details, files, "run.html").write(
        output,
        {"title": title, "synthetic": config.synthetic, **vars(summary)},
        headline=headline,
        has_rounds=bool(run.outcome.self_training),
        weakest=overview.weakest(headline, splits),
        accepting=accepting,
        coverage=accepting and save_plot(accepting.figure(), output, "coverage"),
        calibration=classes.calibration_lines(run.outcome)[:1],
        path=shlex.quote(str(run.path)),
        **training_sections(arms, summary, title, output),
    )


def _on_copies(name: str, split: SplitResult, headline: overview.Headline) -> Iterator[str]:
    if split.in_train:
        unseen = split.unseen.get(headline.metric.name)
        without = "no figure is left" if unseen is None else f"its {headline.metric_name} is {headline.spelt(unseen)}"
        copies = f"{split.in_train:,} of the {split.examples:,} {name} rows are copies of training rows."
        yield f"{copies} Without them, {without}."


def _beside_baseline(run: Run) -> Arms:
    """A run is a study of one seed, whose baseline is its teacher if that trained as it did, or began its rounds."""
    seed = run.record.options["seed"]
    if run.outcome.self_training:
        without, ours = _arm_names(run)
        return ({without: {seed: run.baseline}} if run.baseline else {}) | {ours: {seed: run}}
    baseline = {BASELINE: {seed: teacher_of(run)}} if run.outcome.baseline and has_dynamics(run) else {}
    return baseline | {arm_name(run.record): {seed: run}}


def _arm_names(run: Run) -> list[str]:
    return [f"the run {side}" for side in sides_of(run.outcome)]


def _completed(run: Run, name: str, split: SplitResult) -> SplitResult:
    """With the interval, and the figure of the commonest class, that an earlier version did not store."""
    if split.intervals or not split.metrics:
        return split
    if not classes.has_predictions(run, name):
        accuracy = split.metrics.get("accuracy")
        return split if accuracy is None else replace(split, intervals={"accuracy": wilson(accuracy, split.examples)})
    predictions, metric = run.predicted(name), metric_of(run, usual_metrics(run.record)[0].name)
    split = replace(split, intervals=intervals_of(predictions, [metric], split.metrics))
    labels = run.scores.labels if has_dynamics(run) and predictions.has_one_answer else None
    if labels is None or (commonest := mode(labels)) not in predictions.names or metric.name not in ALWAYS_COMPUTED:
        return split
    constant = replace(predictions, predicted=np.full(len(predictions), predictions.names.index(commonest)))
    return replace(split, commonest={metric.name: metric.compute(constant)})
