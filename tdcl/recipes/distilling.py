"""The recipe that trains a model on another's probabilities."""

from typing import Any

from tdcl.config.components import DISTIL
from tdcl.data.examples import Splits
from tdcl.errors import UserError
from tdcl.job import Job
from tdcl.recipes.base import Recipe, register_recipe
from tdcl.stages.base import Stage
from tdcl.stages.distil import ChooseToDistil, DistilledStudent, TeachersGuess


@register_recipe(DISTIL)
class Distil(Recipe):
    """Another model labels the rows, and a student learns its probabilities. --distil-from chooses this."""

    chooses = ("head_start", "lr", "warmup", "epochs", "eval_interval")

    def stages(self, job: Job, splits: Splits) -> list[Stage[Any]]:
        _check(job)
        return [
            TeachersGuess("teacher-guesses", job, splits, model=job.guessing.distil_from),
            ChooseToDistil("choice", job, splits),
            DistilledStudent("student", job, splits, inputs=("teacher-guesses", "choice")),
        ]


def _check(job: Job) -> None:
    if not job.guessing.distil_from:
        raise UserError(f"--recipe {DISTIL} needs a model to learn from. Name it with --distil-from.")
    if not job.goal.objective.can_guess():
        raise UserError(
            f"--distil-from is for classes, label sets, numbers, choices and tags, and not for "
            f"{job.goal.objective.name}. Have the model answer with tdcl-predict, and train on those answers."
        )
    if job.given.get("rounds") is not None:
        raise UserError("--rounds is for a model that teaches itself, but --distil-from labels the rows once. Drop it.")
    if job.score_columns:
        raise UserError(
            "--distil-from trains on rows that have no difficulty scores, so it cannot rank or prune them. "
            "Drop --scheduler and any flag that does."
        )
