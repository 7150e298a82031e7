"""`make_plan`: from scores and options to a plan."""

import warnings
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.config.components import AUTO
from tdcl.config.fields import build, options_of, values_of
from tdcl.config.options import CurriculumOptions, TrainingOptions
from tdcl.config.plugins import load_plugins, loaded_user_dirs
from tdcl.difficulty.builtin import OWN_COLUMN
from tdcl.errors import CurriculumWarning, UserError, unknown
from tdcl.sampling import Rows
from tdcl.schedulers.base import SCHEDULERS, Scheduler, reacts
from tdcl.schedulers.choose_order import choose_options
from tdcl.schedulers.course import Course
from tdcl.schedulers.length import curriculum_length
from tdcl.schedulers.plan import Plan, opening_only
from tdcl.schedulers.ranking import arranged, easy_to_hard
from tdcl.schedulers.score_columns import ScoreColumns

_MAX_PLANNED_STEPS = 10**15


def make_plan(
    scheduler: str, scores: Any, *, batch_size: int, total_steps: int, seed: int = 1, groups: Any = None, **options: Any
) -> Plan:
    """Makes the batches of a whole run.

    `scores` is a `Scores`, or any mapping of column name to array; for `random` it may be just the number
    of examples. `options` are the curriculum's flags and the scheduler's own, such as `difficulty`, `order`,
    `ranking`, `curriculum_steps`, `curriculum_rule`, `drop_hardest` and `pacing`.
    Scores that have classes are ranked within each class, unless `ranking` says otherwise.
    `groups` has each row's group, in place of the scores' own column `group`.
    """
    if not isinstance(total_steps, Integral) or not 1 <= total_steps <= _MAX_PLANNED_STEPS:
        raise UserError(f"total_steps must be a whole number of at least 1 and at most 10**15, not {total_steps!r}.")
    sizes = build(TrainingOptions, {"batch_size": batch_size, "seed": seed})
    if scheduler == AUTO:
        options = {**choose_options(scores, int(total_steps) * sizes.batch_size).options, **options}
        scheduler = options.pop("scheduler")
    kind = SCHEDULERS.find(scheduler, also=[AUTO])
    general = [entry.name for entry in options_of(CurriculumOptions) if entry.name != "difficulty_column"]
    valid = [*general, *(entry.name for entry in options_of(kind.Config))]
    for name in sorted(options.keys() - valid):
        raise unknown(f"option of {scheduler}", name, valid)
    chosen = kind(build(kind.Config, options))
    given = {name: options[name] for name in general if name in options}
    if follows_ranking(chosen) and not kind.ranks_globally and _columns_of(scores).names_classes:
        given.setdefault("ranking", "per-class")
    curriculum = build(CurriculumOptions, given)
    check_order(chosen, curriculum)
    if reacts(chosen):
        warnings.warn(opening_only(scheduler), CurriculumWarning, stacklevel=2)
    return plan_for(chosen, scores, curriculum, sizes.batch_size, int(total_steps), sizes.seed, groups)


def follows_ranking(scheduler: Scheduler) -> bool:
    """One that revises its plan may rank the examples as it goes."""
    return scheduler.difficulty is not None or type(scheduler).revise is not Scheduler.revise


def check_order(scheduler: Scheduler, options: CurriculumOptions) -> None:
    if options.order != "easy-first" and not follows_ranking(scheduler):
        raise UserError(
            f"--order {options.order} rearranges a ranking, but this run's scheduler, {scheduler.name}, follows none"
            f"{', and pruning only leaves rows out' if options.prunes else ''}. "
            "Drop --order, or name a --scheduler that does, such as one-pass or comp."
        )


def asks_for_groups(scheduler: Scheduler, options: CurriculumOptions) -> str | None:
    """The flag that cannot do without groups, if there is one."""
    if scheduler.needs_groups:
        return f"--scheduler {scheduler.name}"
    return "--ranking per-group" if options.ranking == "per-group" else None


def difficulty_for(scheduler: Scheduler, options: CurriculumOptions) -> str | None:
    """What ranks the examples, or None if nothing needs a ranking."""
    if scheduler.difficulty is None and not options.prunes:
        return None
    return OWN_COLUMN if options.difficulty_column else options.difficulty or scheduler.difficulty or "confidence"


def columns_needed(scheduler: Scheduler, options: CurriculumOptions) -> list[str]:
    names = [difficulty_for(scheduler, options), scheduler.weights]
    if options.keep_ambiguous < 1:
        names.append("variability")
    if options.drop_suspects:
        names.append("suspicion")
    return list(dict.fromkeys(name for name in names if name))


def plan_for(
    scheduler: Scheduler,
    scores: Any,
    options: CurriculumOptions,
    batch_size: int,
    total_steps: int,
    seed: int,
    groups: Any = None,
    strata: Rows | None = None,
) -> Plan:
    columns = _columns_of(scores, groups, strata)
    if (asking := asks_for_groups(scheduler, options)) and columns.groups is None:
        raise UserError(f"{asking} needs each row's group. Give make_plan groups=, or the scores a column 'group'.")
    difficulty = difficulty_for(scheduler, options)
    rows = np.arange(columns.size) if difficulty is None else easy_to_hard(columns, difficulty, options, seed)
    kept = np.sort(rows) if options.prunes else None
    ranked_by = scheduler.difficulty and difficulty  # pruning alone leaves the order open
    course = Course(
        ranking=arranged(rows, columns, options, seed) if ranked_by else rows,
        weights=_weights(scheduler, columns, kept),
        batch_size=batch_size,
        total_steps=total_steps,
        curriculum_steps=curriculum_length(scheduler, options, total_steps)[0],
        seed=seed,
        columns=columns,
        options=options,
        kept=kept,
        count=ranked_by if ranked_by and columns.is_count(ranked_by) else None,
    )
    phases = list(scheduler.phases(course))
    if (length := sum(phase.steps for phase in phases)) > total_steps:
        _warn(
            f"The curriculum takes {length:,} steps but the budget is {total_steps:,}, so it is cut there and its "
            "last examples come late or never. Raise --epochs, or shorten the curriculum."
        )
    plan, arguments = Plan(scheduler, course, phases), (scores, options, batch_size, total_steps, seed, groups, strata)
    plan.remake = partial(_remake, loaded_user_dirs(), scheduler.name, values_of(scheduler.config), *arguments)
    return plan


def _columns_of(scores: Any, groups: Any = None, strata: Rows | None = None) -> ScoreColumns:
    return ScoreColumns({"row": np.arange(int(scores))} if isinstance(scores, Integral) else scores, groups, strata)


def _remake(user_dirs: Sequence[str], scheduler: str, config: dict[str, Any], *arguments: Any) -> Plan:
    """By name, since a plugin's classes cannot be imported until it is loaded."""
    load_plugins(user_dirs)
    kind = SCHEDULERS.find(scheduler)
    return plan_for(kind(kind.Config(**config)), *arguments)


def _weights(scheduler: Scheduler, columns: ScoreColumns, kept: Rows | None) -> NDArray[np.float64] | None:
    if scheduler.weights is None:
        return None
    weights = columns.numbers(scheduler.weights, as_weights=True)
    if (weights if kept is None else weights[kept]).max() > 0:
        return weights
    _warn(
        f"Every example's {scheduler.weights} is zero, so {scheduler.name} draws uniformly. "
        "Train the teacher for at least two epochs."
    )
    return None


def _warn(message: str) -> None:
    warnings.warn(message, CurriculumWarning, stacklevel=4)
