"""One plain line for each arm: whether it beat its baseline, and whether it paid for its teacher."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from tdcl.metrics.display import figure, in_words
from tdcl.reporting.statistics import Difference, lower_end
from tdcl.reporting.views import View
from tdcl.runs.records import MetricRecord
from tdcl.runs.study import BASELINE

Gaps = Mapping[str, Difference]  # by measure
Arm = Mapping[str, Any]  # its figures in a summary

_WORDS = {"better": "better than", "worse": "worse than", "inconclusive": "inconclusive against"}
_EFFECTS = {
    "worse": "did harm",
    "mixed": "helped in part, and did harm in part",
    "inconclusive": "is not shown to help",
}
_BEYOND_MORE_STEPS = {"better": "So {} helped.", "worse": "So more steps alone do better."}
_TOLERATED_LOSS = 0.01  # as a share of the baseline's score


def verdicts(arms: Mapping[str, Arm], metric: MetricRecord, views: Sequence[View] = ()) -> dict[str, str]:
    lines = {}
    for name, arm in arms.items():
        if "learns_from" in arm:
            lines[name] = " ".join(_on_guesses(arm, arms, metric, views))
        elif "verdict" in arm:
            sentences = _outcomes(arm, metric, views)
            if flags := ", ".join(arm["differs_only_in"]):
                sentences.append(f"Both are in random order, so this is the effect of {flags}.")
            if flags := ", ".join(arm["also_differs_in"]):
                sentences.append(f"The two also differ in {flags}, so this does not show the effect of the order.")
            if arm["skipped"]:
                sentences.append(f"It skipped {arm['skipped']:.0%} of the examples.")
            sentences.append(_on_time(arm, in_words(metric.name)))
            if any(arm["race"]["teacher_seconds"]) and mean_step_reached(arm["race"]) is not None:
                sentences.append(judge_payback(arm, arms[arm["baseline"]], metric)[1])
            lines[name] = " ".join([*sentences, *_against_control(arm, arms, metric)])
    return lines


def outcome(gaps: Gaps, metric: MetricRecord) -> str:
    """Over all test sets: better, worse, mixed (better on one and worse on another) or inconclusive."""
    clear = {outcome_of(gap, metric) for gap in gaps.values()} - {"inconclusive"}
    return "mixed" if len(clear) > 1 else next(iter(clear), "inconclusive")


def outcome_in_words(gaps: Gaps, metric: MetricRecord, rival: str) -> str:
    """A clause for each outcome, with the clear ones first."""
    if not gaps:
        return f"inconclusive against {rival}, as the runs share no labelled test set."
    unit = "" if metric.name == "accuracy" else f" of {in_words(metric.name)}"
    clauses = []
    for name, words in _WORDS.items():
        if alike := {measure: gap for measure, gap in gaps.items() if outcome_of(gap, metric) == name}:
            amounts = [f"{_amount(gap.mean, metric, signed=True)}{unit} on {measure}" for measure, gap in alike.items()]
            clauses.append(f"{words} {rival} ({', '.join(amounts)}; {_doubt(list(alike.values()))})")
    return "mixed: " * (outcome(gaps, metric) == "mixed") + ", ".join(clauses) + "."


def mean_step_reached(race: Mapping[str, Any]) -> float | None:
    """Over the seeds that reach their baseline's best dev score."""
    reached = [step for step in race["steps"] if step is not None]
    return fmean(reached) if reached else None


def judge_payback(arm: Arm, baseline: Arm, metric: MetricRecord) -> tuple[int | None, str]:
    """The uses after which the scores have paid back, if the intervals show that, and a sentence on it."""
    race = arm["race"]
    if arm["verdict"] in ("worse", "mixed"):
        return None, "It scored worse, so the scores do not pay back."
    steps, seconds = (race[f"baseline_{name}"] - np.array(race[name], float) for name in ("steps", "seconds"))
    # A seed that fell short has NaN. With no steps saved, any seconds saved are the machine's noise.
    if not (steps.mean() > 0 and seconds.mean() > 0):
        return None, "The scores do not pay back in time."
    if len(steps) < 2:
        return None, "One seed cannot show that the scores pay back."
    if min(lower_end(steps), lower_end(seconds)) <= 0:
        return None, "No pay-back is shown: the interval of the time saved includes none."
    for measure, gap in arm["difference"].items():
        if gap.low is None:
            return None, f"No pay-back is shown: the difference on {measure} has no interval."
        loss = -gap.low if metric.best == "high" else gap.high
        if loss > _TOLERATED_LOSS * abs(baseline["metrics"][metric.name][measure]["mean"]):
            return None, f"No pay-back is shown: the interval on {measure} allows a loss of {_amount(loss, metric)}."

    uses = max(1, math.ceil(fmean(race["teacher_seconds"]) / lower_end(seconds)))
    payback = "The scores pay back " + ("at once" if uses == 1 else f"within {uses:,} uses")
    ours, theirs = arm["seconds"]["total"], baseline["seconds"]["total"]
    if ours > theirs:
        payback += f", but only if training stops there: the whole run took {ours:,.1f} s against {theirs:,.1f} s"
    return uses, f"{payback}."


def outcome_of(gap: Difference, metric: MetricRecord) -> str:
    return "inconclusive" if not gap.is_clear else "better" if metric.sign * gap.mean > 0 else "worse"


def _outcomes(arm: Arm, metric: MetricRecord, views: Sequence[View]) -> list[str]:
    """With groups, a sentence for each view. Those after the first give only what is clear."""
    views = [view for view in views if arm[view.key]]
    if len(views) < 2:
        return [outcome_in_words(arm["difference"], metric, arm["baseline"])]
    main, *others = views
    sentences = [f"on {_rows_of(main)}, {outcome_in_words(arm[main.key], main.metric, arm['baseline'])}"]
    for view in others:
        clear = {measure: gap for measure, gap in arm[view.key].items() if gap.is_clear}
        words = outcome_in_words(clear, view.metric, arm["baseline"]) if clear else "inconclusive."
        sentences.append(f"On {_rows_of(view)}, {words}")
    return sentences


def _against_control(arm: Arm, arms: Mapping[str, Arm], metric: MetricRecord) -> Iterator[str]:
    if control := arm.get("control"):
        steps = arms[control["baseline"]]["total_steps"]
        words = outcome_in_words(control["difference"], metric, control["baseline"])
        whose = ", its teacher's included" * arm.get("counts_teacher", True)
        yield f"At equal steps ({steps:,}{whose}), it is {words}"


def _on_guesses(arm: Arm, arms: Mapping[str, Arm], metric: MetricRecord, views: Sequence[View]) -> Iterator[str]:
    yield from _outcomes(arm, metric, views)
    yield from _against_control(arm, arms, metric)
    source, control, seconds = arm["learns_from"], arm.get("control"), arm["seconds"]
    if flags := ", ".join(arm["also_differs_in"]):
        yield f"It also differs in {flags}, so this does not show the effect of {source}."
    elif arm["verdict"] != "better":
        yield f"So {source} {_EFFECTS[arm['verdict']]}."
    elif not control:
        yield "Only a control that trains as long can show that the gain is not from more steps."
    else:
        yield _BEYOND_MORE_STEPS.get(control["verdict"], "So the gain may be only from more steps.").format(source)
    rivals = {arm["baseline"]: "without"} | ({control["baseline"]: "for the control"} if control else {})
    theirs = " and ".join(f"{arms[name]['seconds']['total']:,.1f} s {words}" for name, words in rivals.items())
    counted = "its teacher and the guessing" if arm["counts_teacher"] else "the guessing"
    yield f"With {counted}, it takes {seconds['total']:,.1f} s, against {theirs}."
    if not arm["counts_teacher"]:
        yield "Its teacher was not given as a run, so what that took to train is not counted."


def _rows_of(view: View) -> str:
    return "its " * view.rows.startswith("worst") + view.rows


def _amount(value: float, metric: MetricRecord, *, signed: bool = False) -> str:
    return figure(value, metric.is_share, signed=signed) + " points" * metric.is_share


def _doubt(gaps: Sequence[Difference]) -> str:
    """Of gaps with one outcome, the p-value that comes nearest to the other."""
    p_values = [gap.p_adjusted for gap in gaps if gap.p_adjusted is not None]
    if not p_values:
        return "one seed proves nothing"
    bound, p_value = ("at most", max(p_values)) if gaps[0].is_clear else ("at least", min(p_values))
    return "p < 0.001" if p_value < 0.001 else f"p {bound if len(gaps) > 1 else '='} {p_value:.3f}"


def _on_time(arm: Arm, score: str) -> str:
    race = arm["race"]
    reached = [seed for seed, step in enumerate(race["steps"]) if step is not None]
    rival = "random" if arm["baseline"] == BASELINE else "that arm"
    if not reached:
        return f"It never reaches {rival}'s best dev {score}."
    steps, seconds, teacher, their_steps, their_seconds = (
        fmean(race[name][seed] for seed in reached)
        for name in ("steps", "seconds", "teacher_seconds", "baseline_steps", "baseline_seconds")
    )
    seeds = len(race["steps"])
    partly = f"In {len(reached)} of {seeds} seeds it" if len(reached) < seeds else "It"
    return (
        f"{partly} reaches {rival}'s best dev {score} in {steps:,.0f} steps and {seconds:,.1f} s"
        + (f" ({seconds + teacher:,.1f} s with its teacher)" if teacher else "")
        + f"; {rival} takes {their_steps:,.0f} steps and {their_seconds:,.1f} s."
    )
