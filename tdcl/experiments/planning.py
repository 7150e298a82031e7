"""Makes a job's plan, and says where its length came from."""

from dataclasses import replace
from typing import Any

from tdcl.difficulty.scores import Scores
from tdcl.job import Job
from tdcl.schedulers.plan import Plan
from tdcl.schedulers.planning import plan_for


def plan_job(job: Job, size: int, scores: Scores | None, baseline: dict[str, Any] | None) -> tuple[Plan, str]:
    """The plan, and a sentence about its curriculum."""
    training = job.training
    budget = training.budget(size)
    if steps := job.curriculum.curriculum_steps:
        reason = "as --curriculum-steps says"
    elif baseline:
        steps, reason = (
            -(-9 * baseline["best_step"] // 10),
            f"90% of the baseline's best step, {baseline['best_step']:,}",
        )
    else:
        steps, reason = -(-budget // 2), "half of the budget, as there is no baseline"
    options = replace(job.curriculum, curriculum_steps=steps)
    plan = plan_for(job.scheduler, scores or size, options, training.batch_size, budget, training.seed)
    if stages := len(plan.stage_starts()):
        reason = f"in {stages} stages"
    sentence = f"The curriculum takes {plan.curriculum_steps:,} of {budget:,} steps ({reason})."
    if plan.curriculum_steps == 0:
        sentence = f"All {budget:,} steps are shuffled epochs."
    if plan.num_kept < size:
        sentence += f" Pruning keeps {plan.num_kept:,} of {size:,} examples."
    return plan, sentence
