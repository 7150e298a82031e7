"""What a study concludes."""

from types import SimpleNamespace

import numpy as np
import pytest

from tdcl.reporting.comparison import race
from tdcl.reporting.statistics import Difference
from tdcl.reporting.verdict import outcome, verdicts
from tdcl.runs.records import MetricRecord

ACCURACY = MetricRecord("accuracy", "high", True)


def run(accuracies, teacher=0.0):
    """It is evaluated every 100 steps, which take 10 seconds."""
    log = [{"step": 100 * n, "elapsed": 10.0 * n, "accuracy": value} for n, value in enumerate(accuracies, 1)]
    return SimpleNamespace(
        log=lambda _: log,
        record=SimpleNamespace(best_metric=ACCURACY),
        outcome=SimpleNamespace(best_step=100 * (1 + int(np.argmax(accuracies)))),
        seconds=SimpleNamespace(teacher=teacher),
    )


def gap(mean, p_value, doubt=0.005):
    low, high = (None, None) if p_value is None else (mean - doubt, mean + doubt)
    return Difference(mean, low, high, p_adjusted=p_value)


def line(arms, seconds=50, **gaps):
    figures = {
        "race": race([(arm, run([0.5, 0.6, 0.7, 0.8, 0.8])) for arm in arms]),
        "difference": gaps,
        "verdict": outcome(gaps, ACCURACY),
        "baseline": "random",
        "also_differs_in": [],
        "differs_only_in": [],
        "skipped": 0,
        "seconds": {"total": seconds},
    }
    baseline = {"seconds": {"total": 50}, "metrics": {"accuracy": {name: {"mean": 0.8} for name in gaps}}}
    return verdicts({"random": baseline, "arm": figures}, ACCURACY)["arm"]


FAST, SLOWER, NEVER = run([0.9], 5), run([0.1, 0.1, 0.9], 5), run([0.7], 5)


def test_a_verdict_counts_the_teacher():
    assert line([run([0.7, 0.8], teacher=45)] * 2, test=gap(0.02, 0.01)) == (
        "better than random (+2.00 points on test; p = 0.010). It reaches random's best dev accuracy in 200 steps "
        "and 20.0 s (65.0 s with its teacher); random takes 400 steps and 40.0 s. The scores pay back within 3 uses."
    )
    assert line([FAST] * 2, 70, test=gap(0.01, 0.5)).endswith("the whole run took 70.0 s against 50.0 s.")


def test_test_sets_with_one_outcome_share_a_clause():
    assert line([FAST] * 2, a=gap(0.001, 0.9), b=gap(0.02, 0.01), c=gap(0.01, 0.3), d=gap(0.03, 0.002)).startswith(
        "better than random (+2.00 points on b, +3.00 points on d; p at most 0.010), "
        "inconclusive against random (+0.10 points on a, +1.00 points on c; p at least 0.300)."
    )


def test_a_verdict_reads_every_test_set():
    flat, up, down = gap(0.001, 0.9), gap(0.02, 0.01), gap(-0.03, 0.02)
    assert line([FAST] * 2, a=flat, b=down, c=up).startswith(
        "mixed: better than random (+2.00 points on c; p = 0.010), worse than random (-3.00 points on b; p = 0.020), "
        "inconclusive against random (+0.10 points on a; p = 0.900)."
    )
    assert [outcome({"a": flat, "b": other}, ACCURACY) for other in (up, down)] == ["better", "worse"]
    assert line([FAST] * 2, a=up, b=down).endswith("It scored worse, so the scores do not pay back.")
    assert line([FAST] * 2, a=up, b=gap(0.01, 0.6, 0.05)).endswith("the interval on b allows a loss of 4.00 points.")


@pytest.mark.parametrize(
    ("arms", "difference", "parts"),
    [
        ([FAST] * 2, gap(0.001, 0.6), ["inconclusive against random", "pay back at once"]),
        ([FAST, FAST, SLOWER], gap(0.05, 0.01), ["better than random", "No pay-back is shown", "time saved"]),
        ([FAST] * 2, gap(-0.01, 0.5, 0.03), ["inconclusive", "No pay-back is shown", "a loss of 4.00 points"]),
        ([NEVER] * 2, gap(-0.01, 0.0001), ["worse than random", "p < 0.001", "never reaches"]),
        ([FAST, NEVER], gap(0.01, 0.5), ["In 1 of 2 seeds", "do not pay back"]),
        ([FAST], gap(0.1, None), ["inconclusive", "one seed proves nothing", "One seed cannot show"]),
        ([run([0.1] * 4 + [0.9], 5)], gap(0.1, None), ["do not pay back"]),
    ],
)
def test_a_verdict_claims_no_more_than_was_shown(arms, difference, parts):
    assert [part for part in parts if part not in line(arms, test=difference)] == []
