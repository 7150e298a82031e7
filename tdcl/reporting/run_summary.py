"""One run's results in plain words, beside its baseline's if it has one."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from statistics import fmean

from tdcl.config.components import AUTO
from tdcl.config.fields import as_flags
from tdcl.config.options import DEFAULT_RECIPE
from tdcl.messages import printable
from tdcl.metrics import METRICS
from tdcl.metrics.display import figure, in_words, span, with_unit
from tdcl.metrics.groups import WORST_GROUP
from tdcl.metrics.intervals import Figures
from tdcl.metrics.judge import LANGUAGE, SplitResult
from tdcl.objectives import IMPLIED
from tdcl.reporting.classes import calibration_lines, featured_split, never_right
from tdcl.reporting.distilled import distilled_notes, distilled_table
from tdcl.reporting.group_summary import group_lines
from tdcl.reporting.measures import OOD, Tested, Tests
from tdcl.reporting.rounds import all_steps, baseline_name, pool_notes, sides_of
from tdcl.reporting.tables import TextTable, heading
from tdcl.runs.folder import Run
from tdcl.runs.guesses import GUESSES
from tdcl.runs.records import REVIEWED, MetricRecord, Results, RunConfig
from tdcl.runs.study import BASELINE, REORDERING


def step_ratio(ours: int, theirs: int) -> float:
    """A model that was best before its first step counts as having taken one."""
    return max(1, ours) / max(1, theirs)


def title_of(config: RunConfig) -> str:
    options = config.options
    files = options.get("train_file") or options["task"]
    first, *others = [files] if isinstance(files, str) else files
    data = options.get("dataset") or "/".join(PurePath(first).parts[-2:]) + f" and {len(others)} more" * bool(others)
    return f"{data}{' (synthetic data)' if config.synthetic else ''} with {options['model']}"


def arm_name(config: RunConfig) -> str:
    options = config.options
    name = AUTO if options.get("recipe") == AUTO else options["scheduler"]
    if options["difficulty"] and name != AUTO:
        name += f":{options['difficulty']}"
    if options.get("recipe") not in (None, DEFAULT_RECIPE, AUTO):
        name += f" --recipe {options['recipe']}"
    return name + (" --stratify" if options.get("stratify") else "")


def choice_line(config: RunConfig) -> str:
    return f"{config.identity.get('recipe', AUTO)} chose: {shlex.join(as_flags(config.choice or {}))}"


def copy_lines(run: Run, names: Collection[str]) -> Iterator[str]:
    """For those of the named splits that have copies of training rows, the figure without them."""
    metric = run.record.best_metric
    for name, split in {"dev": run.outcome.dev, **run.outcome.tests}.items():
        if split.in_train and name in names:
            others = f"Without them, it is {with_unit(split.unseen.get(metric.name), metric.is_share)}."
            rows = f"{split.in_train:,} of the {split.examples:,} {name} rows are copies of training rows."
            yield f"{rows} {others if split.unseen else 'So that figure says nothing of new text.'}"


def run_summary(run: Run, more_metrics: Sequence[str] = ()) -> str:
    config, results = run.record, run.outcome
    metrics = [*config.shown_metrics]
    metrics += [MetricRecord.of(METRICS[name]) for name in more_metrics if name not in {it.name for it in metrics}]
    title = f"{title_of(config)}, {all_steps(results):,} steps"
    if results.baseline:
        table = _side_by_side(run, results.baseline, metrics, title)
    else:
        table = _by_metric(Tested.of(run, results), metrics, title)
    judged = {name: split for name, split in results.tests.items() if split.metrics}
    if not any(split.groups for split in judged.values()):
        judged["dev"] = results.dev
    tables = [line for it in (table, distilled_table(run)) if it.rows for line in (it.text(), "")]
    return printable("\n".join([*_lead(run), "", *tables, *group_lines(judged, metrics), *_remarks(run)]))


def evaluation_summary(tests: Tests, metrics: Sequence[MetricRecord], *, all_languages: Collection[str] = ()) -> str:
    remarks = filter(None, (never_right(name, split) for name, split in tests.items() if split.kind != LANGUAGE))
    table, groups = (
        _by_metric(Tested(tests, all_languages), metrics, with_rivals=True),
        list(group_lines(tests, metrics)),
    )
    return printable("\n".join([table.text(), *[""] * bool(groups), *groups, *remarks]))


def _lead(run: Run) -> Iterator[str]:
    """The result, and what to do next."""
    results, metric = run.outcome, run.record.best_metric
    tested, opening = Tested.of(run, results), f"Result: {in_words(metric.name)} "
    if metric.name == WORST_GROUP:
        opening = f"Result: worst-group {in_words(run.record.shown_metrics[1].name)} "
    ours = tested.by_split(metric.name)
    theirs = Tested.of(run, results.baseline).by_split(metric.name) if results.baseline else {}
    for name, splits in _headlines(tested).items():
        rivals = {baseline_name(results): theirs.get(name)}
        rivals |= {rival: figures.get(metric.name) for rival, figures in _rivals(splits).items()}
        beside = [
            f"{rival}: {with_unit(value, metric.is_share)}" for rival, value in rivals.items() if value is not None
        ]
        if interval := _interval(splits, metric):
            beside.insert(0, f"95% interval: {interval}")
        aside = f" ({'; '.join(beside)})" if beside else ""
        yield f"{opening}{with_unit(ours[name], metric.is_share)} on {name}{aside}."
        opening = " " * len(opening)
    if not tested.measures:
        yield "There is no labelled test set."
    yield from copy_lines(run, ["dev", *results.tests])
    yield f"The model is in {run.path / 'best'}. Use it with:"
    yield f"  tdcl-predict {shlex.quote(str(run.path))} FILE -o OUT.csv"


def _headlines(tested: Tested) -> dict[str, list[SplitResult]]:
    """The figures that stand for a run, each with the splits that it averages."""
    headlines = {name: [tested.tests[split] for split in splits] for name, splits in tested.measures.items()}
    return headlines or ({"dev": [tested.dev]} if tested.dev else {})


def _interval(splits: Sequence[SplitResult], metric: MetricRecord) -> str:
    """A mean over languages has the mean of their intervals, since translations rise and fall together."""
    if not (splits and all(metric.name in split.intervals for split in splits)):
        return ""
    lows, highs = zip(*(split.intervals[metric.name] for split in splits), strict=True)
    return span((fmean(lows), fmean(highs)), metric.is_share)


def _rivals(splits: Sequence[SplitResult]) -> dict[str, Figures]:
    """The figures of simpler ways to answer, as the mean over these splits."""
    constant = "mean label" if "rmse" in splits[0].metrics else "commonest label"
    rivals = {constant: [split.commonest for split in splits], "probe": [split.probe for split in splits]}
    return {
        rival: {name: fmean(it[name] for it in figures) for name in figures[0] if all(name in it for it in figures)}
        for rival, figures in rivals.items()
        if all(figures)
    }


def _by_metric(
    tested: Tested, metrics: Sequence[MetricRecord], title: str = "", *, with_rivals: bool = False
) -> TextTable:
    columns, headlines = {metric: tested.by_split(metric.name) for metric in metrics}, _headlines(tested)
    single = {name: it for name, it in {"dev": tested.dev, **tested.tests}.items() if it and it.examples}
    rows = []
    for name in columns[metrics[0]]:
        split = single.get(name.removesuffix(OOD))
        splits, cells = [split] if split else headlines.get(name, []), []
        for metric, values in columns.items():
            cells += [figure(values.get(name), metric.is_share), _interval(splits, metric)]
        rows.append([name, *cells, f"{split.examples:,}" if split else ""])
        for rival, figures in _rivals(splits).items() if with_rivals and name in headlines else ():
            cells = [cell for metric in metrics for cell in (figure(figures.get(metric.name), metric.is_share), "")]
            rows.append([f"  {rival}", *cells, ""])
    header = [cell for metric in metrics for cell in (heading(metric), "95% interval")]
    return TextTable(["split", *header, "examples"], rows, title)


def _side_by_side(run: Run, theirs: Results, metrics: Sequence[MetricRecord], title: str) -> TextTable:
    """Only the best metric is given for each language."""
    rows, best, ours, tested = [], metrics[0], run.outcome, Tested.of(run, run.outcome)
    for metric in metrics:
        baseline = Tested.of(run, theirs).by_split(metric.name)
        for split, score in tested.by_split(metric.name).items():
            other = baseline.get(split)
            gap = "" if score is None or other is None else figure(score - other, metric.is_share, signed=True)
            if metric == best or split in ("dev", *tested.measures):
                label = split if metric == best else f"{in_words(metric.name)}, {split}"
                rows.append([label, figure(other, metric.is_share), figure(score, metric.is_share), gap])
    if ours.self_training:
        rows.append(["steps in all", f"{all_steps(theirs):,}", f"{all_steps(ours):,}", ""])
        rows.append(["seconds in all", f"{theirs.seconds.total:,.1f}", f"{ours.seconds.total:,.1f}", ""])
        return TextTable([heading(best), *sides_of(ours), "difference"], rows, title)
    ratio = step_ratio(ours.best_step, theirs.best_step)
    rows.append(["best step", f"{theirs.best_step:,}", f"{ours.best_step:,}", f"{ratio:.2f}x"])
    rows.append(["training seconds", f"{theirs.seconds.train:,.1f}", f"{ours.seconds.train:,.1f}", ""])
    header = [heading(best), "teacher (random)", f"student ({arm_name(run.record)})", "difference"]
    return TextTable(header, rows, title)


def _help_for_missed_classes(config: RunConfig) -> str:
    if config.objective in IMPLIED:
        if config.trained_with.get("class_weights") != "balanced":
            return "Try --class-weights balanced --best-metric macro-f1."
    elif not config.choice:
        return f"Try --scheduler {AUTO}, which fits the rate and the steps to the file, or give them more rows."
    elif config.best_metric.name == "micro-f1":  # as label sets have
        return "Try --best-metric macro-f1, which sets each label's own threshold on dev, or give them more rows."
    return "Give them more rows."


def _remarks(run: Run) -> Iterator[str]:
    config, results = run.record, run.outcome
    name, split = featured_split(results)
    yield from distilled_notes(run)
    yield from pool_notes(run)
    if missed := never_right(name, split):
        yield f"{missed} {_help_for_missed_classes(config)}"
    yield from calibration_lines(results)
    if results.distilled and results.best_step == results.total_steps:
        yield f"The model kept is that of the last step. Training took {results.seconds.train:,.1f} s."
    elif not (results.baseline or results.self_training):
        ending = "; --patience then stopped the run" if results.stopped_early else ""
        yield (
            f"The best step by {in_words(config.best_metric.name)} was {results.best_step:,}, and that is "
            f"the model kept{ending}. Training took {results.seconds.train:,.1f} s."
        )
    if results.skipped:
        yield f"The scheduler skipped {results.skipped:.0%} of the examples that were drawn."
    if results.best_step == 0 and not results.self_training:
        yield "Fine-tuning did not beat the head start on dev, so the encoder is as it was pretrained."
    if REVIEWED in config.data:
        on = "checked and corrected labels" if config.implied else "checked or given labels, none of them guessed"
        yield f"The dev figures are on {on}. Test labels are as given."
    if (run.path / GUESSES).is_dir():
        yield f"To see the labels that a model guessed: tdcl-report {shlex.quote(str(run.path))} --guesses OUT.xlsx"
    if config.choice:
        yield choice_line(config)
    elif results.self_training and run.baseline and run.baseline.record.choice:
        yield f"For its teacher, {choice_line(run.baseline.record)}"
    chosen = {**config.identity, **(config.choice or {})}
    if results.self_training:
        yield "One seed proves nothing: tdcl-study repeats this, with a control that trains as long without the pool."
    elif results.baseline:
        yield "One seed proves nothing: tdcl-study repeats the comparison and gives its uncertainty."
    elif chosen["scheduler"] != BASELINE or any(map(chosen.get, REORDERING)):
        yield "There is no baseline run in random order to compare with. tdcl-study shows whether the order helped."
    if (run.path / "adapter").is_dir():
        yield f"The adapter alone is in {run.path / 'adapter'}."
