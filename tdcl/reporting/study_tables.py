"""The tables of a comparison."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from tdcl.config.fields import as_flags
from tdcl.metrics.display import figure
from tdcl.reporting.comparison import Summary, comparisons_of
from tdcl.reporting.statistics import Difference
from tdcl.reporting.tables import Figures, TextTable, heading, in_unit, number, score
from tdcl.reporting.verdict import mean_step_reached
from tdcl.runs.records import MetricRecord
from tdcl.runs.study import BASELINE, Sweep

UNCERTAINTY = ("difference", "95% interval", "p")
DOUBTS = "the interval covers seeds and test rows; p allows for several arms and test sets"
RANDOMISED = "The p-values are from a randomisation test, which does not allow for the luck of the seeds."


def study_tables(summary: Summary, shown: Sequence[MetricRecord]) -> dict[str, TextTable]:
    """By file name. `shown` begins with the best metric, and so do the tables."""
    files: dict[str, list[MetricRecord]] = {}
    for metric in shown:
        files.setdefault("accuracy" if metric.name == "accuracy" else "metrics", []).append(metric)
    tables = {name: _scores(summary, metrics, name == "accuracy") for name, metrics in files.items()}
    return tables | {"differences": differences(summary), "time": _time(summary)}


def sweep_table(sweep: Sweep, metric: MetricRecord) -> TextTable:
    rows = [
        [arm, shlex.join(as_flags(trial.options)), score(trial.dev, metric.is_share), "chosen" * trial.is_chosen]
        for arm, trials in sweep.trials.items()
        for trial in trials
    ]
    seeds = f"seed{'s' * (len(sweep.seeds) > 1)} {', '.join(map(str, sweep.seeds))}"
    title = f"Sweep: each arm was tuned on dev with {seeds}, and only its best settings were tested"
    return TextTable(["arm", "settings", f"dev {heading(metric)}", ""], rows, title, text_columns=[1])


def differences(summary: Summary) -> TextTable:
    rows, metric = [], summary.best_metric
    compared = [(name, it) for name, arm in summary.arms.items() for it in comparisons_of(arm)]
    for measure, view, (name, arm) in product(summary.measures, summary.views, compared):
        if gap := arm.get(view.key, {}).get(measure):
            on = view.name_on(measure)
            seeds = number(len(arm["paired_seeds"][on]))
            rows.append([_named(name, arm), on, *uncertainty(gap, view.metric.is_share), seeds])
    rival = "random" if all(it["baseline"] == BASELINE for _, it in compared) else "random or the arm named"
    title = f"Difference from {rival}, in {'points of ' * metric.is_share}{summary.judged_by}: {DOUBTS}"
    return TextTable(["arm", "on", *UNCERTAINTY, "seeds"], rows, title, text_columns=[1])


def uncertainty(gap: Difference, is_share: bool) -> list[str]:
    """The cells under the headings UNCERTAINTY."""
    ends, p_value = {"low": in_unit(gap.low, is_share), "high": in_unit(gap.high, is_share)}, gap.p_adjusted
    interval = " to ".join(figure(end, is_share, signed=True) for end in (gap.low, gap.high))
    return [
        score(gap.mean, is_share, signed=True),
        Figures("needs 2 seeds" if gap.low is None else interval, ends),
        Figures("n/a" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}", {"": p_value}),
    ]


def mean_and_spread(spread: Mapping[str, Any] | None, metric: MetricRecord) -> Figures:
    mean, std = (spread["mean"], spread["std"]) if spread else (None, None)
    text = figure(mean, metric.is_share) + ("" if std is None else f" ± {figure(std, metric.is_share)}")
    return Figures(text, {"": in_unit(mean, metric.is_share), "std": in_unit(std, metric.is_share)})


def _named(name: str, arm: Mapping[str, Any]) -> str:
    return name if arm.get("baseline", BASELINE) == BASELINE else f"{name} against {arm['baseline']}"


def _scores(summary: Summary, metrics: Sequence[MetricRecord], is_accuracy: bool) -> TextTable:
    """Only accuracy and the best metric are given for each language."""
    rows = []
    for metric in metrics:
        columns = [arm["metrics"].get(metric.name, {}) for arm in summary.arms.values()]
        is_whole = is_accuracy or metric == summary.best_metric or not summary.measures
        for split in dict.fromkeys(split for column in columns for split in column):
            if is_whole or split in ("dev", *summary.measures):
                label = split if is_accuracy else f"{heading(metric)}, {split}"
                rows.append([label, *(mean_and_spread(column.get(split), metric) for column in columns)])
    names = ", ".join(map(heading, metrics))
    is_repeated = any(len(arm["seeds"]) > 1 for arm in summary.arms.values())
    cells = "mean ± standard deviation over seeds" if is_repeated else "from one seed"
    header = ["split" if is_accuracy else "metric, split", *summary.arms]
    return TextTable(header, rows, f"{names[:1].upper()}{names[1:]}: {cells}")


def _time(summary: Summary) -> TextTable:
    rows, parts = [], {"own seconds": "fit", "teacher seconds": "teacher"}
    if any("learns_from" in arm for arm in summary.arms.values()):
        parts["seconds in all"] = "total"
    for name, arm in summary.arms.items():
        ratio = passing = ""
        if "time_ratio" in arm:
            mean, least = arm["time_ratio"]["mean"], arm["time_ratio"]["min"]
            ratio = Figures(f"{mean:.2f} ({least:.2f})", {"": mean, "min": least})
            steps = arm["race"]["steps"]
            step, count = mean_step_reached(arm["race"]), len(steps) - steps.count(None)
            text = "never" if step is None else f"step {step:,.0f} ({count} of {len(steps)} seeds)"
            passing = Figures(text, {"at step": step, "in seeds": count, "of seeds": len(steps)})
        seconds = [number(arm["seconds"][part], ",.1f") for part in parts.values()]
        best = number(arm.get("best_step", {}).get("mean"), ",.0f")
        rows.append([_named(name, arm) if ratio else name, best, ratio, passing, *seconds])
    header = ["arm", "best step", "time ratio", "reaches random's best", *parts]
    title = "Time: the ratio is best step over random's, as mean (minimum), without the teacher"
    if not any("time_ratio" in arm for arm in summary.arms.values()):
        header, *rows = ([*cells[:2], *cells[4:]] for cells in (header, *rows))
        title = "Time: the best step is the one whose model was kept"
    if not all("best_step" in arm for arm in summary.arms.values()):
        title += "; rounds have no best step, and all but the last count as the teacher's"
    return TextTable(header, rows, title)
