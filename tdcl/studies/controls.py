"""Extra arms that separate the effect of a teacher from those of pruning, the learning rate and training longer."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from tdcl.config.components import AUTO
from tdcl.config.fields import as_flags
from tdcl.config.options import DEFAULT_RECIPE, training_options
from tdcl.inference.locating import run_at
from tdcl.reporting.comparison import race
from tdcl.reporting.gaps import Pair
from tdcl.reporting.rounds import all_steps
from tdcl.runs.folder import Run
from tdcl.runs.study import BASELINE, Rivals
from tdcl.stages.probe import can_probe
from tdcl.stages.runner import stages_of
from tdcl.stages.teacher import Teacher
from tdcl.studies.arms import Design, Entry, Ground, design_on, tuning, unpruned
from tdcl.studies.guessing_arms import Arms, Options, learns_guesses, name_of, with_counterparts, without_guessing

_OTHER_ORDERS = ("random", "hard-first")
_NO_OTHER_END = {"patience": None, "stop_after_epochs": None}


def design_study(common: Options, arms: Arms, seeds: Sequence[int], *, with_all_controls: bool = False) -> Design:
    """An arm that learns guesses always gets its long control.

    A control's budget is known once its arm has finished. It is stored, so later seeds do not change it.
    """
    common, arms = with_counterparts(common, arms)
    ground = Ground.of(common, arms)
    controlled = [arm for arm in arms if arm != BASELINE] if with_all_controls else []
    arms = {**arms, **_in_other_orders(ground, {arm: arms[arm] for arm in controlled})}
    plain = design_on(ground, arms, seeds)
    budgets, rivals = dict(plain.study.short_budgets), dict(plain.study.rivals)
    shorter, longer = dict[str, Options](), dict[str, Options]()
    for arm, entry in {entry.arm: entry for entry in plain.entries if entry.arm in arms}.items():
        job, own, is_guessing = entry.job, arms[arm], learns_guesses(arms[arm])
        if arm in controlled and not is_guessing and (steps := budgets.get(arm) or _steps_needed(plain, entry, seeds)):
            budgets[arm] = steps
            options = (tuning(job) | training_options(own) if entry.baseline else {}) | {"max_steps": steps}
            shorter[shlex.join([BASELINE, *as_flags(options)])] = {"scheduler": BASELINE, **options}
        known = rivals.get(arm, Rivals())
        if (arm in controlled or is_guessing) and (steps := known.steps or _steps_with_teacher(plain, entry, seeds)):
            options = _without_teacher(plain, entry, own) | {"max_steps": steps}
            rivals[arm] = replace(known, control=name_of(options), steps=steps)
            is_auto = is_guessing and job.recipe.name == AUTO
            longer[name_of(options)] = ({} if is_auto else unpruned(job)) | options | _NO_OTHER_END
    if not (shorter or longer):
        return plain
    design = design_on(ground, {**arms, **shorter, **longer}, seeds, long_controls=longer)
    return replace(design, study=replace(design.study, short_budgets=budgets, rivals=rivals))


def _in_other_orders(ground: Ground, arms: Arms) -> Arms:
    others: dict[str, Options] = {}
    for arm, own in arms.items():
        job = ground.job(own)
        may_choose_one = job.recipe.name == AUTO and can_probe(job) and not learns_guesses(own)
        if (job.scheduler.difficulty is not None or may_choose_one) and job.curriculum.order == "easy-first":
            others |= {f"{arm} --order {order}": {**own, "order": order} for order in _OTHER_ORDERS}
    return others


def _steps_needed(design: Design, entry: Entry, seeds: Sequence[int]) -> int | None:
    """The arm's mean steps to random's best dev score, or to its own where it fell short; None if that is all."""
    study = design.study
    pairs = [Pair(study.run(entry.arm, seed), study.run(entry.baseline or BASELINE, seed)) for seed in seeds]
    if not all(run.finished for pair in pairs for run in pair):
        return None
    reached = zip(race(pairs)["steps"], pairs, strict=True)
    steps = round(fmean(pair.run.outcome.best_step if step is None else step for step, pair in reached))
    return steps if steps < min(pair.baseline.outcome.total_steps for pair in pairs) else None


def _steps_with_teacher(design: Design, entry: Entry, seeds: Sequence[int]) -> int | None:
    """Those of its longest seed. None for an arm in order whose teacher takes no steps, as a probe."""
    runs = [design.study.run(entry.arm, seed) for seed in seeds]
    if not all(run.finished for run in runs):
        return None
    steps = max(map(_all_steps, runs))
    if learns_guesses(entry.job.options):
        return steps
    teachers = [stage for stage in stages_of(entry.on_its_own, design.splits)[:-1] if isinstance(stage, Teacher)]
    return steps + sum(it.job.training.last_step(len(it.splits.train)) for it in teachers) if teachers else None


def _all_steps(run: Run) -> int:
    """With those of any run whose guesses it learnt."""
    source = run.record.options.get("distil_from")
    teacher = source and run_at(source)
    return all_steps(run.outcome) + (_all_steps(teacher) if teacher and teacher.finished else 0)


def _without_teacher(design: Design, entry: Entry, own: Options) -> dict[str, Any]:
    """The arm's start and settings in random order. Rounds under auto start from auto's own run, whatever it drops."""
    job, options = entry.job, {"scheduler": BASELINE, **tuning(entry.job), **training_options(own)}
    if job.guessing.distil_from:
        chosen = next(iter(design.study.finished()[entry.arm].values())).record.choice or {}
        options |= training_options(chosen)
    elif learns_guesses(own) and job.recipe.name == AUTO:
        options = without_guessing(own)
    elif learns_guesses(own) and job.recipe.name != DEFAULT_RECIPE:
        options["recipe"] = job.recipe.name
    return {name: value for name, value in options.items() if name not in ("epochs", *_NO_OTHER_END)}
