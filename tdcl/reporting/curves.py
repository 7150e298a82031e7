"""Learning curves: the best metric on dev against steps, with a band over seeds."""

from collections.abc import Collection, Mapping
from itertools import cycle
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tdcl.reporting.comparison import Arms, Summary, all_runs, best_evaluation
from tdcl.reporting.tables import heading
from tdcl.reporting.verdict import mean_step_reached
from tdcl.runs.folder import Run
from tdcl.runs.records import MetricRecord
from tdcl.runs.study import BASELINE

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_GREY = "#555555"
_STAR = {"marker": "*", "markersize": 14, "markeredgecolor": "black", "markeredgewidth": 0.6, "linestyle": ""}
_LANGUAGE_MEAN = "language_mean"

Curve = tuple[np.ndarray, np.ndarray]  # the steps, and the values [seed, step]


def learning_curves(arms: Arms, summary: Summary, title: str) -> Figure:
    """One panel for each arm, with its baseline behind it. The mean over languages gets panels of its own."""
    metric, runs = summary.best_metric, all_runs(arms)
    # A run logs that mean in its own best metric.
    is_tracked = all(_LANGUAGE_MEAN in run.log("dev")[0] and run.record.best_metric == metric for run in runs)
    keys = [metric.name, _LANGUAGE_MEAN] if is_tracked else [metric.name]
    shown = [arm for arm in arms if arm != BASELINE] or [BASELINE]
    columns = min(3, len(shown)) if len(shown) != 4 else 2
    rows = -(-len(shown) // columns)
    figure = Figure(figsize=(max(7, 3.9 * columns), 1.1 + 3 * rows * len(keys)), layout="constrained")
    blocks = figure.subplots(len(keys) * rows, columns, squeeze=False).reshape(len(keys), -1)
    for key, panels in zip(keys, blocks, strict=True):
        _fill(dict(zip(shown, panels, strict=False)), arms, summary, key)
        label = f"dev {heading(metric)}" + ",\nmean over languages" * (key == _LANGUAGE_MEAN)
        for panel in panels[::columns]:
            panel.set_ylabel(label)
        for panel in panels[len(shown) :]:
            panel.remove()
    figure.suptitle(title + "; bands span the seeds" * (len(runs) > len(arms)), parse_math=False, fontsize=11)
    marks = {line.get_label(): line for panel in figure.axes for line in panel.get_legend_handles_labels()[0]}
    if marks:
        figure.legend(handles=list(marks.values()), loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    return figure


def _fill(panels: Mapping[str, Any], arms: Arms, summary: Summary, key: str) -> None:
    """Draws one series of the log. The race is marked only on the series that it was run on."""
    metric, scale = summary.best_metric, 100 if summary.best_metric.is_share else 1
    curves = {arm: _curve(runs, key, scale) for arm, runs in arms.items()}
    limits = _limits(curves.values(), metric, scale)
    for (arm, panel), colour in zip(panels.items(), cycle(COLOURS if set(panels) != {BASELINE} else [_GREY])):
        figures = summary.arms[arm]
        baseline = figures.get("baseline", BASELINE)
        if baseline in curves and baseline != arm:
            _draw(panel, *curves[baseline], _GREY, "without guesses" if "learns_from" in figures else "random order")
        _draw(panel, *curves[arm], colour)
        if end := figures["curriculum_steps"]["mean"]:
            panel.axvline(end, color=colour, linestyle=":", linewidth=1.4, label="curriculum ends")
        if "race" in figures and key == metric.name:
            level = scale * fmean(best_evaluation(run)[key] for run in arms[baseline].values())
            panel.axhline(level, color=_GREY, linestyle="--", linewidth=0.9, label="random's best")
            # Each seed races its own baseline, as in the table, so the star need not lie on the mean curve.
            if (step := mean_step_reached(figures["race"])) is not None:
                panel.plot(step, level, color=colour, label="mean step, of the seeds that reach it", **_STAR)
        name = arm if baseline == BASELINE else f"{arm}\nagainst {baseline}"
        panel.set_title(name, parse_math=False, fontsize=11, color=colour)
        panel.set(xlabel="step", ylim=limits)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)


def _limits(curves: Collection[Curve], metric: MetricRecord, scale: float) -> tuple[float, float]:
    """The first few evaluations would squeeze the part where arms differ into a sliver."""
    settled = np.concatenate([values[:, len(steps) // 6 :].ravel() for steps, values in curves])
    everything = np.concatenate([values.ravel() for _, values in curves])
    floor = np.nanmin(settled if metric.best == "high" else everything)
    ceiling = np.nanmax(everything if metric.best == "high" else settled)
    margin = 0.05 * (ceiling - floor) + 0.005 * scale
    return floor - margin, ceiling + margin


def _curve(runs: Mapping[int, Run], key: str, scale: float) -> Curve:
    """A seed that stopped early has NaN from there on."""
    logs = [{entry["step"]: entry[key] for entry in run.log("dev")} for run in runs.values()]
    steps = sorted({step for log in logs for step in log})
    return np.array(steps), scale * np.array([[log.get(step, np.nan) for step in steps] for log in logs])


def _draw(panel: Any, steps: np.ndarray, values: np.ndarray, colour: str, label: str | None = None) -> None:
    marker = "." if len(steps) < 10 else None
    panel.plot(steps, np.nanmean(values, axis=0), color=colour, linewidth=1.5, marker=marker, label=label)
    panel.fill_between(steps, np.nanmin(values, 0), np.nanmax(values, 0), color=colour, alpha=0.18, linewidth=0)
