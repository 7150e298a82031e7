"""Tunes every arm on dev, random included, so that no curriculum wins by its baseline's poor settings."""

import json
import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from tdcl.config.components import Components
from tdcl.config.fields import SYNONYMS, Option, as_flags, flag
from tdcl.config.options import training_options
from tdcl.errors import UserError, excerpt, unknown
from tdcl.runs.study import BASELINE, Study, Sweep, Trial
from tdcl.storage import short_hash
from tdcl.studies.arms import Design, Ground, design_on
from tdcl.studies.guessing_arms import Arms, Options, learns_guesses

Grid = Mapping[str, Sequence[Any]]

_TRIALS = "sweep_trials"  # no arm's folder has an underscore
_MOST_POINTS = 1000
_FIXED = ("seed", "objective", "best_metric")


def parse_grid(words: Sequence[str], arms: Sequence[Components]) -> Grid:
    """From words such as lr=1e-5,3e-5."""
    options = {name: entry for arm in arms for name, entry in arm.options.items()}
    grid: dict[str, list[Any]] = {}
    for word in words:
        name, _, values = word.partition("=")
        name = name.lstrip("-").replace("-", "_")
        if not values or name in grid:
            raise UserError(f"--sweep takes each option once, as in lr=1e-5,3e-5, but it got {excerpt(word)}.")
        if name not in options:
            raise unknown("option", name, options, "In --sweep: ", synonyms=SYNONYMS)
        if name in _FIXED or not options[name].affects_result:
            raise UserError(f"{flag(name)} is no setting that can be tuned. Take it out of --sweep.")
        grid[name] = list(dict.fromkeys(_value(options[name], text.strip()) for text in values.split(",")))
    if (size := math.prod(map(len, grid.values()))) > _MOST_POINTS:
        raise UserError(f"--sweep has {size:,} combinations, over the limit of {_MOST_POINTS:,}. Give fewer values.")
    return grid


def _value(option: Option, text: str) -> Any:
    try:
        value = {"true": True, "false": False}[text.lower()] if option.kind is bool else option.kind(text)
    except (KeyError, TypeError, ValueError):
        value = text
    option.checked(value)
    return value


def design_with_sweep(
    common: Options, arms: Arms, seeds: Sequence[int], *, grid: Grid, tuning_seeds: Sequence[int]
) -> Design:
    """The trials, which have no test set, until they have all finished. From then on, the winners."""
    if any(map(learns_guesses, [common, grid, *arms.values()])):
        raise UserError(
            "--sweep cannot go with --unlabelled or --distil-from, whose controls must train as their arms do. "
            "Sweep without them first, then give its choice to a new study."
        )
    common = {name: value for name, value in common.items() if name not in grid}
    arms = {BASELINE: {"scheduler": BASELINE}, **arms}
    # The trials' folder is made first, so it is the one that tells how the data was read.
    given = common.get("save_dir")
    ground = Ground.of(common | ({"save_dir": str(Path(given, _TRIALS))} if given else {}), arms)
    folder = Path(given or f"runs/{ground.base.task.name}-sweep-{short_hash([ground.settings.hash, grid])}")
    points = {arm: _points(ground, arm, own, grid) for arm, own in arms.items()}

    trials = {name: {**arms[arm], **point} for arm in arms for name, point in points[arm].items()}
    shared = {**common, **points[BASELINE][BASELINE], "skip_tests": True, "save_dir": str(folder / _TRIALS)}
    untested = replace(ground.splits, test={}, languages={}, out_of_distribution={})
    tuning = design_on(replace(ground, common=shared, splits=untested), trials, tuning_seeds, are_trials=True)
    if tuning.waiting:
        return tuning

    judged = {arm: _judged(tuning.study, points[arm], tuning_seeds) for arm in arms}
    earlier = Study.open(folder).sweep
    sweep = Sweep(list(grid), list(tuning_seeds), {**(earlier.trials if earlier else {}), **judged})
    winners = {arm: {**own, **sweep.chosen(arm)} for arm, own in arms.items()}
    shared = {**common, **sweep.chosen(BASELINE), "save_dir": str(folder)}
    design = design_on(replace(ground, common=shared), winners, seeds, are_tuned=True)
    return replace(design, study=replace(design.study, sweep=sweep))


def _points(ground: Ground, arm: str, own: Options, grid: Grid) -> dict[str, Options]:
    """By trial, the combinations of the options that this arm has and leaves open, less any that make the same run."""
    available = training_options(grid) if arm == BASELINE else ground.job(own).components.options
    names = [name for name in grid if name in available and name not in own]
    points: dict[str, Options] = {}
    for values in product(*(grid[name] for name in names)):
        point = dict(zip(names, values, strict=True))
        points.setdefault(json.dumps(ground.job({**own, **point}).identity, sort_keys=True), point)
    trials = [f"{arm} {shlex.join(as_flags(point))}".strip() for point in points.values()]
    if arm == BASELINE:  # which every study has
        trials[0] = BASELINE
    return dict(zip(trials, points.values(), strict=True))


def _judged(study: Study, points: Mapping[str, Options], seeds: Sequence[int]) -> list[Trial]:
    """The first of the best wins."""
    metric = study.run(BASELINE, seeds[0]).record.best_metric
    scores = {name: fmean(study.run(name, seed).outcome.dev.metrics[metric.name] for seed in seeds) for name in points}
    best = max(scores, key=lambda name: -math.inf if math.isnan(scores[name]) else metric.sign * scores[name])
    return [Trial(point, scores[name], name == best) for name, point in points.items()]
