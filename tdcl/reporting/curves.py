"""Learning curves: dev accuracy against steps, with a band over seeds."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tdcl.reporting.comparison import Arms
from tdcl.runs.folder import Run
from tdcl.runs.study import BASELINE

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_BASELINE_COLOUR = "#555555"


def learning_curves(arms: Arms, title: str) -> Figure:
    """One panel for each arm, with the baseline behind it."""
    tracked = all("language_mean" in run.log("dev")[0] for runs in arms.values() for run in runs.values())
    key = "language_mean" if tracked else "accuracy"
    curves = {arm: _curve(runs, key) for arm, runs in arms.items()}
    shown = [arm for arm in arms if arm != BASELINE] or [BASELINE]
    columns = min(3, len(shown)) if len(shown) != 4 else 2
    rows = -(-len(shown) // columns)
    figure = Figure(figsize=(max(7, 3.9 * columns), 1.1 + 3 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for panel in panels[len(shown) :]:
        panel.remove()

    for number, (arm, panel) in enumerate(zip(shown, panels, strict=False)):
        colour = _COLOURS[number % len(_COLOURS)]
        if BASELINE in curves:
            _draw(panel, *curves[BASELINE], _BASELINE_COLOUR)
        if arm != BASELINE:
            _draw(panel, *curves[arm], colour)
            if end := fmean(run.results["curriculum_steps"] for run in arms[arm].values()):
                panel.axvline(end, color=colour, linestyle=":", linewidth=1.4)
            if BASELINE in curves:
                _mark_passing(panel, *curves[arm], curves[BASELINE][1].mean(axis=0).max(), colour)
        panel.set_title(arm, parse_math=False, fontsize=11, color=_BASELINE_COLOUR if arm == BASELINE else colour)
        panel.set_xlabel("step")
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        if number % columns == 0:
            panel.set_ylabel("dev accuracy (%)" + (", mean over languages" if tracked else ""))

    # The first few evaluations would squeeze the part where arms differ into a sliver.
    floor = min(values[:, len(steps) // 6 :].min() for steps, values in curves.values())
    ceiling = max(values.max() for _, values in curves.values())
    panels[0].set_ylim(floor - 0.05 * (ceiling - floor) - 0.5, ceiling + 0.05 * (ceiling - floor) + 0.5)
    several = any(len(runs) > 1 for runs in arms.values())
    figure.suptitle(title + ("; bands span the seeds" if several else ""), parse_math=False, fontsize=11)
    if shown != [BASELINE]:
        figure.legend(
            handles=_legend(BASELINE in curves), loc="outside lower center", ncols=4, frameon=False, fontsize=9
        )
    return figure


def _curve(runs: Mapping[int, Run], key: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps, and the accuracy [seed, step] in percent."""
    logs = [run.log("dev") for run in runs.values()]
    return np.array([entry["step"] for entry in logs[0]]), 100 * np.array(
        [[entry[key] for entry in log] for log in logs]
    )


def _draw(panel: Any, steps: np.ndarray, values: np.ndarray, colour: str) -> None:
    panel.plot(steps, values.mean(axis=0), color=colour, linewidth=1.5, marker="." if len(steps) < 10 else None)
    panel.fill_between(steps, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.18, linewidth=0)


def _mark_passing(panel: Any, steps: np.ndarray, values: np.ndarray, target: float, colour: str) -> None:
    panel.axhline(target, color=_BASELINE_COLOUR, linestyle="--", linewidth=0.9)
    mean = values.mean(axis=0)
    for index in np.flatnonzero(mean >= target - 1e-9)[:1]:
        panel.plot(
            steps[index], mean[index], "*", color=colour, markersize=14, markeredgecolor="black", markeredgewidth=0.6
        )


def _legend(has_baseline: bool) -> list[Line2D]:
    end = Line2D([], [], color="black", linestyle=":", label="curriculum ends")
    if not has_baseline:
        return [end]
    return [
        Line2D([], [], color=_BASELINE_COLOUR, label="random"),
        Line2D([], [], color=_BASELINE_COLOUR, linestyle="--", linewidth=0.9, label="random's best"),
        Line2D([], [], color="black", marker="*", markersize=10, linestyle="", label="first reaches it"),
        end,
    ]
