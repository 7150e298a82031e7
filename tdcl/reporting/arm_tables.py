"""A study's arms side by side: on each test set, and in each group."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from tdcl.metrics.display import figure, group_name
from tdcl.metrics.judge import SplitResult
from tdcl.reporting.comparison import Arms, Summary, all_runs
from tdcl.reporting.measures import Tested, all_tests, results_on
from tdcl.reporting.split_tables import TOO_SMALL, order_of_groups, weakest_groups
from tdcl.reporting.statistics import Difference
from tdcl.reporting.tables import Figures, TextTable, heading, in_unit, interval, number
from tdcl.reporting.verdict import outcome_of
from tdcl.reporting.views import Part, View, found, mean_of, one_group
from tdcl.runs.records import MetricRecord

_CELLS = "as the mean over seeds, with a 95% interval for the choice of rows"


def arms_by_tests(arms: Arms, summary: Summary) -> TextTable:
    tests, rows, has_groups = all_tests(all_runs(arms)), [], False
    for measure, splits in Tested(tests, all_runs(arms)[0].record.all_languages).measures.items():
        scored = {arm: [results_on(name, runs, tests) for name in splits] for arm, runs in arms.items()}
        for view in summary.views:
            parts = {arm: _of_each_seed(view, by_split) for arm, by_split in scored.items()}
            if sizes := [part.examples for seeds in parts.values() for part in seeds]:
                gaps = {arm: summary.arms[arm].get(view.key, {}).get(measure) for arm in arms}
                cells = [_cell(parts[arm], view.metric, gaps[arm]) for arm in arms]
                rows.append([view.name_on(measure), _span(sizes), *cells])
                has_groups |= view.name_on(measure) != measure
    unit = summary.judged_by + " (%)" * summary.best_metric.is_share
    title = f"Arms by test sets: {unit} {_CELLS}, and the difference from random order"
    if any("learns_from" in arm for arm in summary.arms.values()):
        title += " or, for an arm with guessed labels, from the same arm without them"
    title += "; each run has its own worst group, and its own least accurate cell of group and class" * has_groups
    return TextTable(["on", "rows", *arms], rows, title)


def arms_by_groups(arms: Arms, metric: MetricRecord, most: int | None = None) -> TextTable:
    """With the `most` weakest groups of each test set, or of dev if none has groups."""
    tests = all_tests(all_runs(arms))
    splits = {name: {arm: [*results_on(name, runs, tests).values()] for arm, runs in arms.items()} for name in tests}
    if not any(split.groups for run in all_runs(arms) for split in run.outcome.tests.values()):
        splits = {"dev": {arm: [run.outcome.dev for run in runs.values()] for arm, runs in arms.items()}}
    rows, everything = [], []
    for on, by_arm in splits.items():
        results = [split for seeds in by_arm.values() for split in seeds]
        everything += results
        for place, name in enumerate(weakest_groups(results, metric)[:most]):
            group = next(split.groups[name] for split in results if name in split.groups)
            cells = [_cell(found(one_group(it, metric, name) for it in seeds), metric) for seeds in by_arm.values()]
            mark = TOO_SMALL if group.too_small else "worst" * (place == 0)
            rows.append([group_name(name), on, number(group.examples), *cells, mark])
    title = f"Arms by groups: {heading(metric)} {_CELLS}; {order_of_groups(everything, metric, most)}"
    return TextTable(["group", "on", "rows", *arms, "note"], rows, title, text_columns=[1, len(arms) + 3])


def _of_each_seed(view: View, by_split: Sequence[Mapping[int, SplitResult]]) -> list[Part]:
    """The mean over the splits, for the seeds that have all."""
    seeds = [seed for seed in by_split[0] if all(seed in results for results in by_split)]
    return found(view.over([results[seed] for results in by_split]) for seed in seeds)


def _cell(seeds: Sequence[Part], metric: MetricRecord, gap: Difference | None = None) -> Figures:
    if not seeds:
        return Figures("n/a", {"": None})
    mean, is_share = mean_of(seeds), metric.is_share
    ends = interval(mean.interval, is_share)
    asides, numbers = [str(ends)] if ends else [], {"": in_unit(mean.value, is_share), **ends.numbers}
    if gap:
        asides.append(f"{figure(gap.mean, is_share, signed=True)}, {outcome_of(gap, metric)}")
        numbers |= {"difference": in_unit(gap.mean, is_share), "p": gap.p_adjusted}
    return Figures(figure(mean.value, is_share) + f" ({'; '.join(asides)})" * bool(asides), numbers)


def _span(sizes: Sequence[int]) -> Figures:
    return Figures(" to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)})), {"": fmean(sizes)})
