"""Which runs a pool adds to a job: a teacher that learns the labelled rows, and then the rounds."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tdcl.config.components import AUTO
from tdcl.config.fields import flag, values_of
from tdcl.config.options import DEFAULT_RECIPE, TeacherOptions
from tdcl.data.examples import Splits
from tdcl.data.languages import are_foreign
from tdcl.errors import UserError
from tdcl.job import Job
from tdcl.runs.folder import Run, check_has_model
from tdcl.schedulers.make_plan import check_order
from tdcl.stages.base import Stage
from tdcl.stages.choose_pool import part_for_round
from tdcl.stages.guess_scores import GuessScore
from tdcl.stages.identity import describe_data
from tdcl.stages.rounds import TEACHER, BalancedGuess, Round

_NOT_FOR_ROUNDS = ("difficulty_column", "drop_suspects", *(values_of(TeacherOptions()).keys() - {"teacher"}))


def teacher_job(job: Job) -> Job:
    """The job without its pool. Its scheduler orders the rounds, so the teacher's order is random, or auto's."""
    if job.recipe.name != AUTO:
        job = job.in_random_order(recipe=job.recipe.name, teacher=job.teaching.teacher)
    return job.without_guesses()


def check_can_start_from(teacher: Run, job: Job, splits: Splits) -> None:
    record = teacher.record
    check_has_model(teacher)
    if not (teacher.finished and (teacher.path / "best").is_dir()):
        raise UserError(f"{teacher.path} has no finished model for the rounds to start from. Run its command again.")
    if any(record.data.get(name) != split for name, split in describe_data(splits).items()):
        raise UserError(
            f"{teacher.path} had other training or dev rows. Give the same data and sampling flags as it had, or "
            f"give {teacher.path / 'best'} as --model."
        )
    if (model := record.options["model"]) != job.training.model:
        raise UserError(
            f"The rounds carry on from their teacher, but {teacher.path} trained {model}, and this run's model is "
            f"{job.training.model}. Drop --teacher, or give --model {model} if it can read the pool."
        )


def round_stages(job: Job, splits: Splits) -> list[Stage[Any]]:
    """Those that follow the stage TEACHER. Only the last round is tested."""
    pool, count = splits.unlabelled, job.guessing.rounds
    assert pool is not None
    _check(job)
    ordered = job.in_random_order() if job.recipe.name == AUTO else job.replace(recipe=DEFAULT_RECIPE, teacher=None)
    check_order(ordered.scheduler, ordered.curriculum)
    untested = Splits(train=splits.train, dev=splits.dev, guide=splits.guide, unlabelled=pool)
    dev_judges = bool(np.mean(are_foreign(pool, splits.dev)) < 0.5)
    new_round = partial(Round, ordered=ordered, dev_judges=dev_judges, labelled=splits.train)
    stages: list[Stage[Any]] = []
    start = TEACHER
    for number in range(1, count + 1):
        part = replace(untested, unlabelled=part_for_round(pool, number, count, job.data.data_seed))
        own: list[Stage[Any]] = [BalancedGuess(f"pool-{number}", ordered, part, (start,), number=number)]
        if columns := tuple(ordered.score_columns):
            own.append(GuessScore(f"scores-{number}", ordered, part, (start, own[0].name), columns))
        inputs = tuple(dict.fromkeys([TEACHER, start, *(stage.name for stage in own)]))
        data = splits if number == count else untested
        stages += [*own, new_round(f"round-{number}", job, data, inputs, number=number, start=start)]
        start = stages[-1].name
    return stages


def _check(job: Job) -> None:
    objective = job.goal.objective
    if not objective.can_offer("classes"):
        remedy = "Drop it, or let another model label them with --distil-from" if objective.can_guess() else "Drop it"
        raise UserError(f"Learning from --unlabelled needs classes, and {objective.name} has none. {remedy}.")
    for name in () if job.recipe.name == AUTO else sorted(_NOT_FOR_ROUNDS):
        if job.given.get(name):
            raise UserError(
                f"{flag(name)} cannot go with --unlabelled, whose rounds are ordered by the guesses. Train without the "
                "pool first, and then give that run as --teacher."
            )
