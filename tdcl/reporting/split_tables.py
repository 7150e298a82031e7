"""One model's tables: a row for each split, and a row for each group."""

from collections.abc import Collection, Mapping, Sequence

from tdcl.metrics.display import group_name, in_words
from tdcl.metrics.groups import FEWEST_TO_JUDGE
from tdcl.metrics.judge import SplitResult
from tdcl.reporting.tables import TextTable, heading, interval, number, score
from tdcl.runs.records import MetricRecord

Splits = Mapping[str, SplitResult]

GROUPS_PRINTED, GROUPS_ON_PAGE = 3, 100  # for each split
TOO_SMALL = "too small to judge"


def splits_table(
    splits: Splits, metrics: Sequence[MetricRecord], commonest: str, *, dev_chose: bool = True
) -> TextTable:
    """A column that no split has is left out."""
    best, *others = metrics

    def column(part: str, metric: MetricRecord = best) -> list[str]:
        values = [getattr(split, part).get(metric.name) for split in splits.values()]
        return ["" if value is None else score(value, metric.is_share) for value in values]

    columns: dict[str, Sequence[str]] = {
        "split": list(splits),
        "rows": [number(split.examples) for split in splits.values()],
        heading(best): [cell or "no labels" for cell in column("metrics")],
        "95% interval": [interval(split.intervals.get(best.name), best.is_share) for split in splits.values()],
        commonest: column("commonest"),
        "probe": column("probe"),
        "without copies": column("unseen"),
        **{heading(metric): column("metrics", metric) for metric in others},
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    chosen = "the checkpoint" if dev_chose else "only the teacher's checkpoint"
    title = f"Test sets: the interval covers the choice of rows; dev chose {chosen}, so it may flatter the model"
    return TextTable(list(filled), list(zip(*filled.values(), strict=True)), title)


def groups_table(splits: Splits, metrics: Sequence[MetricRecord], most: int | None = None) -> TextTable:
    """With the `most` weakest groups of each split."""
    (best, *others), rows = metrics, []
    for on, split in splits.items():
        for name in weakest_groups([split], best)[:most]:
            group = split.groups[name]
            first, *more = (score(group.metrics.get(metric.name), metric.is_share) for metric in metrics)
            ends = interval(group.intervals.get(best.name), best.is_share)
            mark = TOO_SMALL if group.too_small else "worst" * (name == split.worst_group)
            rows.append([group_name(name), on, number(group.examples), first, ends, *more, mark])
    header = ["group", "on", "rows", heading(best), "95% interval", *map(heading, others), "note"]
    title = f"Groups: {order_of_groups(splits.values(), best, most)}"
    return TextTable(header, rows, title, text_columns=[1, len(header) - 1])


def weakest_groups(runs: Sequence[SplitResult], metric: MetricRecord) -> list[str]:
    """By their mean over these results on one split. Those too small to judge come last, the largest first."""

    def rank(name: str) -> tuple[bool, float]:
        groups = [run.groups[name] for run in runs if name in run.groups]
        if any(group.too_small or metric.name not in group.metrics for group in groups):
            return True, -groups[0].examples
        return False, metric.sign * sum(group.metrics[metric.name] for group in groups) / len(groups)

    return sorted(dict.fromkeys(name for run in runs for name in run.groups), key=rank)


def order_of_groups(splits: Collection[SplitResult], metric: MetricRecord, most: int | None) -> str:
    words = f"the weakest by {in_words(metric.name)} come first"
    if any(group.too_small for split in splits for group in split.groups.values()):
        words += f", and those under {FEWEST_TO_JUDGE} rows last"
    count = max((len(split.groups) for split in splits), default=0)
    return words + f"; these are {most} of {count:,}, and report/groups.csv has all" * bool(most and count > most)
