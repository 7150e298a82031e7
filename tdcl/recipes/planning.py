"""Makes a job's plan, and says how it came about."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tdcl.config.fields import as_flags
from tdcl.config.layout import DEFAULT_RECIPE
from tdcl.data.examples import Examples, Splits
from tdcl.data.export import typed_ids
from tdcl.difficulty import DIFFICULTIES
from tdcl.difficulty.scores import Scores
from tdcl.job import Job
from tdcl.recipes.plan_checks import plan_warnings
from tdcl.runs.describing import baseline_results
from tdcl.runs.records import TeacherRecord
from tdcl.schedulers.auto import Choice
from tdcl.schedulers.base import reacts
from tdcl.schedulers.importance import Importance
from tdcl.schedulers.plan import Plan
from tdcl.schedulers.planning import plan_for


@dataclass(frozen=True, kw_only=True)
class Planned:
    """`job` has any options that a recipe chose."""

    job: Job
    examples: Examples
    scores: Scores
    plan: Plan
    description: str
    uses_baseline: bool  # whether the baseline's best step set the curriculum's length

    def warnings(self) -> list[str]:
        return plan_warnings(self.job, self.plan, self.scores, self.examples)

    def dropped_table(self) -> dict[str, Any]:
        """The rows that pruning leaves out, with the scores that decided it."""
        rows = self.plan.dropped()
        dropped = self.examples.take(rows)
        return {
            "id": typed_ids(dropped.ids),
            **({} if dropped.lines is None else {"line": dropped.lines}),
            "text": dropped.display_texts(),
            "label": dropped.label_texts(),
            **{name: self.scores[name][rows] for name in self.job.score_columns},
        }


def with_choice(job: Job, options: Mapping[str, Any]) -> Job:
    return job.changed(**{"scheduler": job.scheduler.name, **options}, recipe=DEFAULT_RECIPE)


def plan_job(job: Job, splits: Splits, scores: Scores | None, choice: Choice | None = None) -> Planned:
    preface = []
    if choice:
        preface = [
            f"{job.recipe.name} chose {shlex.join(as_flags(choice.options))}",
            *(f"  {why}" for why in choice.reasons),
        ]
        job = with_choice(job, choice.options)
    training, size = job.training, len(splits.train)
    scores = scores or Scores.for_examples(splits.train)
    budget, baseline = training.budget(size), None
    if steps := job.curriculum.curriculum_steps:
        reason = "as --curriculum-steps says"
    elif baseline := baseline_results(job, splits, scores):
        steps = max(1, -(-9 * baseline.best_step // 10))
        reason = f"90% of the baseline's best step, {baseline.best_step:,}"
    else:
        steps, reason = -(-budget // 2), "half of the budget, as there is no baseline"
    options = replace(job.curriculum, curriculum_steps=steps)
    plan = plan_for(job.scheduler, scores, options, training.batch_size, budget, training.seed)

    if stages := len(plan.stage_starts()):
        reason = f"in {stages} stages" if stages > 1 else "in one pass"
    description = (
        f"The curriculum takes {plan.curriculum_steps:,} of {budget:,} steps ({reason}); the rest are in random order."
    )
    if plan.curriculum_steps == 0:
        description = f"All {budget:,} steps are in random order."
    elif isinstance(job.scheduler, Importance):
        description = f"The {budget:,} steps pass once over {budget * training.batch_size:,} of {size:,} examples."
    if reacts(job.scheduler):
        description = f"{job.scheduler.name} reacts to the student after each dev evaluation, over {budget:,} steps."
    if plan.num_kept < size:
        description += f" Pruning keeps {plan.num_kept:,} of {size:,} examples."
    return Planned(
        job=job,
        examples=splits.train,
        scores=scores,
        plan=plan,
        description="\n".join([*preface, description]),
        uses_baseline=baseline is not None and not stages and plan.curriculum_steps > 0,
    )


def scores_cost(job: Job, planned: Planned) -> float:
    """The seconds that went into what the job uses. A teacher may have come along unused."""
    record = TeacherRecord.from_json(planned.scores.teacher)
    needs = {DIFFICULTIES[name].needs if name in DIFFICULTIES else "dynamics" for name in job.score_columns}
    return record.seconds if planned.uses_baseline or "dynamics" in needs else record.other_seconds
