"""One plain line for each arm: whether it beat random order, and whether it paid for its teacher."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

_SIGNIFICANT = 0.05


def outcome(figures: Mapping[str, Any]) -> str:
    """By the corrected p-value of the first measure, which is the zero-shot mean or else the first test set."""
    gap = next(iter(figures["difference"].values()), None)
    if gap is None or gap["p_adjusted"] is None or gap["p_adjusted"] >= _SIGNIFICANT:
        return "inconclusive"
    return "better" if gap["mean"] > 0 else "worse"


def verdicts(summary: Mapping[str, Any]) -> dict[str, str]:
    return {
        arm: f"{_on_accuracy(figures)} {_on_time(figures['race'])}"
        for arm, figures in summary["arms"].items()
        if "verdict" in figures
    }


def _on_accuracy(figures: Mapping[str, Any]) -> str:
    if not figures["difference"]:
        return "inconclusive, as there is no labelled test set."
    measure, gap = next(iter(figures["difference"].items()))
    word = "inconclusive against" if figures["verdict"] == "inconclusive" else f"{figures['verdict']} than"
    if gap["p_adjusted"] is None:
        doubt = "one seed proves nothing"
    else:
        doubt = "p < 0.001" if gap["p_adjusted"] < 0.001 else f"p = {gap['p_adjusted']:.3f}"
    return f"{word} random ({100 * gap['mean']:+.2f} points on {measure}; {doubt})."


def _on_time(race: Mapping[str, Any]) -> str:
    reached = [seed for seed, step in enumerate(race["steps"]) if step is not None]
    if not reached:
        return "It never reaches random's best dev accuracy."
    steps, seconds, teacher, their_steps, their_seconds = (
        fmean(race[name][seed] for seed in reached)
        for name in ("steps", "seconds", "teacher_seconds", "baseline_steps", "baseline_seconds")
    )
    seeds = len(race["steps"])
    partly = f"In {len(reached)} of {seeds} seeds it" if len(reached) < seeds else "It"
    sentence = (
        f"{partly} reaches random's best dev accuracy in {steps:,.0f} steps and {seconds:,.1f} s"
        + (f" ({seconds + teacher:,.1f} s with its teacher)" if teacher else "")
        + f"; random takes {their_steps:,.0f} steps and {their_seconds:,.1f} s."
    )
    if not teacher:
        return sentence
    uses = race["uses_to_pay_back"]
    payback = "do not pay back in time" if uses is None else "pay back at once" if uses == 1 else None
    return f"{sentence} The scores {payback or f'pay back after {uses:,} uses'}."
