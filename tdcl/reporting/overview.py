"""The first screen of a run's page: its figure beside those that come cheap, and where it is weakest."""

from dataclasses import dataclass
from statistics import fmean

from tdcl.errors import listing
from tdcl.metrics.display import group_name, in_words, with_unit
from tdcl.metrics.groups import FEWEST_TO_JUDGE
from tdcl.objectives import OBJECTIVES, Objective
from tdcl.reporting.measures import Tested, usual_metrics
from tdcl.reporting.rounds import baseline_name
from tdcl.reporting.split_tables import Splits, weakest_groups
from tdcl.reporting.tables import TextTable, number, shortened
from tdcl.reporting.views import Part, found, mean_of, one_group, whole
from tdcl.runs.folder import Run
from tdcl.runs.records import MetricRecord, RunConfig

_WEAKEST = 5
_GUESSES = {"classes": "commonest class", "numbers": "mean label", "tags": "commonest tag"}


@dataclass(frozen=True)
class Headline:
    """The mean over `splits`, which is called `on`. `rivals` has the same figure for other ways of answering.

    `elsewhere` has it on the other test sets, the weakest first.
    """

    metric: MetricRecord
    on: str
    splits: list[str]
    part: Part
    rivals: dict[str, float]
    elsewhere: dict[str, float]

    @property
    def metric_name(self) -> str:
        return in_words(self.metric.name)

    def spelt(self, value: float) -> str:
        return with_unit(value, self.metric.is_share)

    def place(self, value: float) -> float:
        """On a bar, in percent of its length."""
        full = 1 if self.metric.is_share else max(self.part.value, *self.rivals.values(), *self.part.interval or [0])
        return round(100 * min(1, max(0, value / (full or 1))), 2)


def headline(run: Run, splits: Splits) -> Headline:
    """On the first test set with labels, or else on dev."""
    metric, baseline, tested = usual_metrics(run.record)[0], run.outcome.baseline, Tested.of(run, run.outcome)
    measures = {on: names for on, names in tested.measures.items() if metric.name in splits[names[0]].metrics}
    measures = measures or {"dev": ["dev"]}
    parts = {on: mean_of(found(whole(splits[name], metric) for name in names)) for on, names in measures.items()}
    (on, names), *_ = measures.items()
    theirs = {"dev": baseline.dev, **baseline.on_tests(splits).tests} if baseline else {}
    rivals = {
        baseline_name(run.outcome): [theirs[name].metrics if name in theirs else {} for name in names],
        "probe": [splits[name].probe for name in names],
        guess_of(run.record): [splits[name].commonest for name in names],
    }
    figures = {
        rival: fmean(it[metric.name] for it in by_split)
        for rival, by_split in rivals.items()
        if all(metric.name in it for it in by_split)
    }
    others = sorted(list(parts)[1:], key=lambda other: metric.sign * parts[other].value)
    return Headline(metric, on, names, parts[on], figures, {other: parts[other].value for other in others})


def guess_of(config: RunConfig) -> str:
    """What is answered without reading the text."""
    objective = OBJECTIVES.get(config.objective, Objective)
    return next((words for offer, words in _GUESSES.items() if objective.can_offer(offer)), "commonest answer")


def weakest(headline: Headline, splits: Splits) -> dict[str, TextTable]:
    """By id on the page: the classes and groups of its first split. With no groups, its languages or dev's stand in."""
    name, metric = headline.splits[0], headline.metric
    split, tables = splits[name], {}
    if present := {label: it for label, it in split.per_class.items() if it.support}:
        ranked = sorted(present.items(), key=lambda item: (item[1].f1, -item[1].support))[:_WEAKEST]
        rows = [
            [_short(label), number(it.support), number(it.recall, ".0%"), number(it.f1, ".0%")] for label, it in ranked
        ]
        title = f"Weakest classes: of {len(present):,} on {name}"
        if absent := [label for label, it in split.per_class.items() if it.predicted and not it.support]:
            title += f"; it also answers {listing(absent)}, which no row has, and macro-F1 counts as 0"
        tables["classes"] = TextTable(["class", "rows", "found", "F1"], rows, title)
    if not split.groups and len(headline.splits) == 1:
        name, split = "dev", splits["dev"]
    if split.groups:
        judged = [group for group in weakest_groups([split], metric) if not split.groups[group].too_small]
        title = f"Weakest groups: of {len(split.groups):,} on {name}"
        if small := len(split.groups) - len(judged):
            title += f"; {small:,} with under {FEWEST_TO_JUDGE} rows cannot be judged"
        parts = [(group_name(group), one_group(split, metric, group)) for group in judged[:_WEAKEST]]
        tables["groups"] = _parts_table("group", parts, metric, title)
    elif len(headline.splits) > 1:
        codes = sorted(headline.splits, key=lambda code: metric.sign * splits[code].metrics[metric.name])
        parts = [(code, whole(splits[code], metric)) for code in codes[:_WEAKEST]]
        tables["languages"] = _parts_table("language", parts, metric, f"Weakest languages: of {len(codes):,}")
    return tables


def _parts_table(kind: str, parts: list[tuple[str, Part | None]], metric: MetricRecord, title: str) -> TextTable:
    def spelt(value: float) -> str:
        return f"{value:.0%}" if metric.is_share else f"{value:.3g}"

    def span(part: Part) -> str:
        return " to ".join(map(spelt, part.interval or ())).replace("% ", " ")

    rows = [[_short(name), number(part.examples), spelt(part.value), span(part)] for name, part in parts if part]
    return TextTable([kind, "rows", in_words(metric.name), "interval"], rows, title)


def _short(name: str) -> str:
    """So that the first screen holds all the cards. The tables below have it whole."""
    return shortened(name, 32)
