"""Makes a job's plan, and says how it came about."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

from tdcl.config.fields import as_flags
from tdcl.data.examples import Examples, Splits
from tdcl.difficulty import DIFFICULTIES
from tdcl.difficulty.scores import Scores
from tdcl.job import Job
from tdcl.runs.folder import teacher_record
from tdcl.runs.records import Results
from tdcl.schedulers.base import reacts
from tdcl.schedulers.even_groups import EvenGroups
from tdcl.schedulers.importance import Importance
from tdcl.schedulers.length import curriculum_length, is_short
from tdcl.schedulers.make_plan import follows_ranking, plan_for
from tdcl.schedulers.plan import Plan
from tdcl.stages.identity import baseline_results
from tdcl.stages.plan_checks import plan_warnings
from tdcl.tables.export import typed_ids


@dataclass(frozen=True, kw_only=True)
class Planned:
    """`teacher_seconds` is what went into the scores that the plan uses. A teacher may have come along unused."""

    job: Job
    examples: Examples
    scores: Scores
    plan: Plan
    description: str
    baseline: Results | None
    teacher_seconds: float

    def warnings(self) -> list[str]:
        return plan_warnings(self.job, self.plan, self.scores, self.examples)

    def dropped_table(self) -> dict[str, Any]:
        """The rows that pruning leaves out, with the scores that decided it."""
        rows = self.plan.dropped()
        dropped = self.examples.take(rows)
        return {
            "id": typed_ids(dropped.ids),
            **dropped.whereabouts,
            "text": dropped.display_texts(),
            "label": dropped.label_texts(),
            **{name: self.scores[name][rows] for name in self.job.score_columns},
        }


def plan_job(job: Job, splits: Splits, scores: Scores | None, asked: Job | None = None) -> Planned:
    """`asked` is the job before its recipe chose this one."""
    asked, preface = asked or job, []
    if choice := job.choice:
        flags = shlex.join(as_flags(choice.options))
        preface = [f"{asked.recipe.name} chose {flags}", *(f"  {why}" for why in choice.reasons)]
    training, size = job.training, len(splits.train)
    scores = scores or Scores.for_examples(splits.train)
    budget, baseline = training.budget(size), baseline_results(job, splits, scores)
    steps, reason = curriculum_length(job.scheduler, job.curriculum, budget, baseline.best_step if baseline else None)
    options = replace(job.curriculum, curriculum_steps=steps)
    is_per_class = options.ranking == "per-class" and follows_ranking(job.scheduler)
    strata = job.goal.objective.strata(splits.train) if is_per_class else None
    plan = plan_for(job.scheduler, scores, options, training.batch_size, budget, training.seed, strata=strata)

    if stages := len(plan.stage_starts()):
        is_cut = is_short(job.scheduler) and plan.curriculum_steps == steps
        reason = (f"in {stages} stages" if stages > 1 else "in one pass") + f", cut to fit: {reason}" * is_cut
    description = (
        f"The curriculum takes {plan.curriculum_steps:,} of {budget:,} steps ({reason}); the rest are in random order."
    )
    if plan.curriculum_steps == 0:
        description = f"All {budget:,} steps are in random order."
    elif isinstance(job.scheduler, Importance):
        description = f"The {budget:,} steps pass once over {budget * training.batch_size:,} of {size:,} examples."
    elif isinstance(job.scheduler, EvenGroups):
        description = _even_groups(job.scheduler, plan, splits.train)
    if reacts(job.scheduler):
        description = f"{job.scheduler.name} reacts to the student after each dev evaluation, over {budget:,} steps."
    if plan.num_kept < size:
        description += f" Pruning keeps {plan.num_kept:,} of {size:,} examples."
    has_own_length = job.curriculum.curriculum_steps or stages or is_short(job.scheduler)
    uses_baseline = baseline and not has_own_length and plan.curriculum_steps > 0
    needs = {DIFFICULTIES[name].needs if name in DIFFICULTIES else "dynamics" for name in asked.score_columns}
    record = teacher_record(scores)
    return Planned(
        job=job,
        examples=splits.train,
        scores=scores,
        plan=plan,
        description="\n".join([*preface, description]),
        baseline=baseline,
        teacher_seconds=record.seconds if uses_baseline or "dynamics" in needs else record.other_seconds,
    )


def _even_groups(scheduler: EvenGroups, plan: Plan, examples: Examples) -> str:
    cells = "cells of group and class" if examples.has_classes else "groups"
    return (
        f"The last {scheduler.even_steps(len(plan)):,} of {len(plan):,} steps draw the {cells} evenly, but no row over "
        f"{scheduler.config.max_repeats} times as often as another. "
        f"The checkpoint is the best from step {plan.earliest_checkpoint:,} on."
    )
