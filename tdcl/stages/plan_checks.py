"""What a user should know about a plan before a student trains on it. Each warning names its remedy."""

from collections.abc import Iterator

import numpy as np

from tdcl.data.examples import Examples
from tdcl.difficulty.label_noise import has_learnt
from tdcl.difficulty.scores import Scores
from tdcl.errors import listing
from tdcl.job import Job
from tdcl.messages import warn_once
from tdcl.runs.folder import teacher_record
from tdcl.schedulers.importance import Importance
from tdcl.schedulers.plan import Plan

_EXPECTED_DRAWS = 8  # chance alone leaves out a class that is due this often once in 3,000 times
_LATE = 0.9  # from here on, the learning rate is under a tenth of its peak
_MUCH = 0.1


def plan_warnings(job: Job, plan: Plan, scores: Scores, examples: Examples) -> list[str]:
    if not job.score_columns:
        return []
    return [
        *_missing_classes(job, plan, examples),
        *_weak_teacher(scores, examples),
        *_steady_teacher(job, scores),
        *_ties(job, plan, scores),
        *_neglect(job, plan),
    ]


def note_fallbacks(job: Job, examples: Examples) -> None:
    asks_for_strata = job.given.get("ranking") == "per-class" and job.goal.objective.strata(examples) is None
    asked = {"--ranking per-class": asks_for_strata, "--stratify": job.curriculum.stratify}
    for name in asked:
        if asked[name] and not examples.has_classes:
            warn_once(f"{name} has no effect, since in {job.goal.objective.name} a row has no one class.")


def _missing_classes(job: Job, plan: Plan, examples: Examples) -> Iterator[str]:
    if not examples.has_classes or plan.curriculum_steps == 0:
        return
    steps = -(-plan.curriculum_steps // 10)
    drawn = np.bincount(examples.labels, plan.times_seen(0, steps), examples.num_outputs)
    due = np.bincount(examples.labels, minlength=examples.num_outputs) / len(examples) * drawn.sum()
    missing = np.flatnonzero((drawn == 0) & (due >= _EXPECTED_DRAWS)).tolist()
    if missing:
        remedy = "Use --ranking per-class" if job.curriculum.ranking == "global" else "Start with a larger pool"
        yield (
            f"The first {steps:,} steps miss {len(missing)} of the {examples.num_outputs} classes "
            f"({listing((examples.label_names[label] for label in missing), 3)}). {remedy}."
        )


def _weak_teacher(scores: Scores, examples: Examples) -> Iterator[str]:
    accuracy = scores.teacher_accuracy
    if accuracy is not None and examples.labels is not None and not has_learnt(accuracy, examples.labels):
        yield (
            f"The teacher has barely learnt: it was right on {accuracy:.1%} of the training examples, and the "
            f"commonest label has {np.bincount(examples.labels).max() / len(examples):.1%}, so its scores say little. "
            "Try more --teacher-epochs, another --teacher-lr or a stronger --teacher-model."
        )


def _steady_teacher(job: Job, scores: Scores) -> Iterator[str]:
    if "variability" in job.score_columns and teacher_record(scores).is_probe:
        yield (
            "A probe's variability has little to do with a fine-tuned model's. "
            "Use a teacher that is no probe, or a scheduler that does not need variability."
        )
    if job.curriculum.keep_ambiguous < 1 and not scores["variability"].any():
        yield (
            "Every example's variability is zero, so --keep-ambiguous keeps a random share. "
            "Train the teacher for at least two epochs."
        )


def _ties(job: Job, plan: Plan, scores: Scores) -> Iterator[str]:
    if job.difficulty is None:
        return
    tied = np.unique(scores[job.difficulty], return_counts=True)[1].max() / plan.num_examples
    # Stages are meant to hold ties, so there only a stage with nearly everything is worth a word.
    if tied > (0.9 if plan.stage_starts() else 0.5):
        yield (
            f"{tied:.0%} of the examples have the same {job.difficulty}, so their order is random. "
            "Choose a finer --difficulty, such as confidence or margin, or give the teacher more epochs."
        )


def _neglect(job: Job, plan: Plan) -> Iterator[str]:
    if isinstance(job.scheduler, Importance):  # leaving examples out is its purpose
        return
    last = job.training.last_step(plan.num_examples)
    late = min(last, int(_LATE * len(plan)))
    early = plan.times_seen(0, late)
    never = plan.num_kept - np.count_nonzero(early + plan.times_seen(late, last))
    only_late = plan.num_kept - np.count_nonzero(early) - never
    if never + only_late > _MUCH * plan.num_kept:
        yield (
            f"{never / plan.num_kept:.0%} of the examples will never be seen, and {only_late / plan.num_kept:.0%} "
            "only once the learning rate is near zero. Train for longer, or shorten the curriculum "
            "(--curriculum-steps, or fewer --num-buckets)."
        )
