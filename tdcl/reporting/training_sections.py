"""The sections on training, which a run's page and a study's share."""

import shlex
from pathlib import Path
from typing import Any

from tdcl.config.fields import as_flags
from tdcl.difficulty.suspects import Suspects
from tdcl.objectives.signals import SIGNALS
from tdcl.reporting.comparison import Arms, Summary, all_runs, first_run
from tdcl.reporting.curves import learning_curves
from tdcl.reporting.data_map import DataMap
from tdcl.reporting.page import save_plot
from tdcl.reporting.run_summary import choice_line
from tdcl.reporting.tables import TextTable, shortened
from tdcl.runs.folder import Run, has_dynamics, teacher_of
from tdcl.runs.records import Role

_SUSPECTS_SHOWN = 20


def training_sections(arms: Arms, summary: Summary, title: str, output: Path) -> dict[str, Any]:
    """Saves the plots, and returns what the template needs."""
    runs = all_runs(arms)
    taught = [run for run in runs if has_dynamics(run)]
    data_map = DataMap(taught[0].dynamics) if taught and set(SIGNALS) <= set(taught[0].dynamics.offers) else None
    if data_map:
        save_plot(data_map.figure(title), output, "data-map")
    config = runs[0].record
    # The log of a last round begins with a trained model.
    from_the_start = {arm: seeds for arm, seeds in arms.items() if not first_run(seeds).outcome.self_training}
    shared = {name: value for name, value in config.identity.items() if name not in ("seed", "scheduler", "recipe")}
    return {
        "choices": _choices(arms),
        "curves": from_the_start
        and save_plot(learning_curves(from_the_start, summary, title), output, "learning-curves"),
        "data_map": data_map,
        "suspects": data_map and _suspects(taught),
        "flags": shlex.join(as_flags(shared)),
        "data": config.data,
    }


def _choices(arms: Arms) -> dict[tuple[str, ...], list[str]]:
    """Each choice that a recipe made and its reasons, with the runs that made it."""
    choices: dict[tuple[str, ...], list[str]] = {}
    for arm, runs in arms.items():
        for seed, run in runs.items():
            if run.record.choice:
                choices.setdefault((choice_line(run.record), *run.record.reasons), []).append(f"{arm}, seed {seed}")
    return choices


def _suspects(runs: list[Run]) -> TextTable:
    """A probe cannot memorise a wrong label, so it is the judge if there is one."""
    run = next((run for run in runs if teacher_of(run).record.role == Role.PROBE), runs[0])
    suspects = Suspects(run.dynamics)
    found = suspects.table(_SUSPECTS_SHOWN if suspects.can_tell else 0)
    columns = {
        name.replace("_", " "): [shortened(format(cell, ".3g" if name == "loss" else "")) for cell in cells]
        for name, cells in found.items()
        if not name.endswith("probability")
    }
    command = f"tdcl-score {shlex.quote(str(run.path))} --suspects -o suspects.csv"
    advice = f"The likeliest are below, and “{command}” writes the list" if suspects.can_tell else "None is listed"
    words = [position for position, name in enumerate(columns) if name not in ("id", "line", "loss")]
    rows = list(zip(*columns.values(), strict=True))
    return TextTable(list(columns), rows, f"Suspect labels: {suspects.sentence()} {advice}", words)
