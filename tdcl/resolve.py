"""From flags to a job and its data. Whatever is wrong with either shows here, before any model is loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tdcl.config.components import AUTO, DEFAULT_SCHEDULER, Components, applicable
from tdcl.config.fields import flag
from tdcl.config.options import (
    CurriculumOptions,
    DataOptions,
    GuessOptions,
    RuntimeOptions,
    TeacherOptions,
    TrainingOptions,
)
from tdcl.data.examples import Examples, Splits
from tdcl.errors import UserError
from tdcl.job import Job
from tdcl.messages import log
from tdcl.metrics.goal import Goal
from tdcl.models.readable import knows_the_words, without_unreadable
from tdcl.objectives import implied_objective
from tdcl.overwriting import check_input, files_among
from tdcl.reviewing.checks import Review, read_review
from tdcl.reviewing.new_classes import expect_new_classes
from tdcl.runs.folder import implied_options
from tdcl.runs.pool import pool_of_run
from tdcl.tables.chunks import as_sources
from tdcl.tasks.base import load_whole, sampled
from tdcl.tasks.custom import Custom


def resolve(
    given: Mapping[str, Any], *, columns: Iterable[str | None] = (), for_review: bool = False
) -> tuple[Job, Splits]:
    """`columns` names further ones of numbers to read. With --reviewed, checked rows have their true labels.

    `for_review` gives the job a review even if nothing has been checked yet.
    """
    settled = implied_options(Path(given["save_dir"])) if given.get("save_dir") else {}
    components = _checked(given, settled)
    data, task = components.configs[DataOptions], components.chosen("task")
    if isinstance(task, Custom):
        task.objective = components.chosen("objective")
        task.numbers = sorted(filter(None, {*columns, components.configs[CurriculumOptions].difficulty_column}))
    expect_new_classes(task, data.reviewed)
    whole = load_whole(task, data)
    splits, review = sampled(whole, data), None
    if data.unlabelled is not None:
        job = _job(components, splits.train, settled, None)
        pool = pool_of_run(task, job.goal.objective, data, whole, splits.train, job.options)
        whole, splits = replace(whole, unlabelled=pool), replace(splits, unlabelled=pool)
    if data.reviewed or for_review:
        review = read_review(
            data.reviewed, splits, whole, task.config, guesses_dev="split_copies" in settled and not for_review
        )
        splits = review.applied() if data.reviewed else splits
        review = review if for_review or review.corrects else None  # new rows alone are just more training rows
    job = _job(components, splits.train, settled, review)

    is_english = job.training.model == task.defaults.get("model") and components.given.get("model") is None
    texts = filter(None, (splits.train, splits.unlabelled))
    if task.multilingual_model and is_english and not all(knows_the_words(job.training.model, it) for it in texts):
        log.info("%s does not know this text's words, so the model is %s", job.training.model, task.multilingual_model)
        job = replace(job.replace(model=task.multilingual_model), settled={**settled, "model": task.multilingual_model})
    objective = job.goal.objective
    if objective.can_offer("text") and getattr(task.config, "skip_bad_rows", False):
        fit = partial(
            without_unreadable, objective=objective, model=job.training.model, max_length=job.training.max_length
        )
        tests = {name: fit(split) for name, split in splits.test.items()}
        splits = replace(splits, train=fit(splits.train), dev=fit(splits.dev), test=tests)
    return job, splits


def resolve_beside(job: Job, splits: Splits, given: Mapping[str, Any]) -> Job:
    """Another job on the same data, as the arms of a study are."""
    return _job(_checked(given, job.settled), splits.train, job.settled, job.review)


def _job(components: Components, train: Examples, settled: Mapping[str, Any], review: Review | None) -> Job:
    configs = components.configs
    objective = components.chosen("objective") or implied_objective(has_choices=train.choices is not None)
    training, runtime = configs[TrainingOptions], configs[RuntimeOptions]
    job = Job(
        given=components.given,
        settled=settled,
        components=components,
        task=components.chosen("task"),
        scheduler=components.chosen("scheduler"),
        recipe=components.chosen("recipe"),
        goal=Goal.of(objective, train, training.best_metric, runtime.metrics, components.made),
        data=configs[DataOptions],
        curriculum=configs[CurriculumOptions],
        teaching=configs[TeacherOptions],
        guessing=configs[GuessOptions],
        training=training,
        runtime=runtime,
        review=review,
    )
    job.check_groups(train)
    return job


def _checked(given: Mapping[str, Any], settled: Mapping[str, Any] = {}) -> Components:
    """Refuses flags that do not go together."""
    given = {name: as_sources(value) if name == "unlabelled" else value for name, value in given.items()}
    unsaid = {name: value for name, value in settled.items() if given.get(name) is None}
    components = Components.of(given | applicable(given | unsaid) if unsaid else given)
    teaching, training = components.configs[TeacherOptions], components.configs[TrainingOptions]
    if (data := components.configs[DataOptions]).max_unlabelled and data.unlabelled is None:
        raise UserError("--max-unlabelled limits the rows of --unlabelled. Add that flag, or drop this one.")
    if given.get("rounds") is not None and data.unlabelled is None:
        raise UserError("--rounds counts the passes that label --unlabelled. Add that flag, or drop this one.")
    if teaching.teacher and teaching.scores:
        raise UserError("--teacher and --scores both supply the scores. Give one of them.")
    unused = ["teacher_probe", "teacher_model", "teacher_lr"] if teaching.teacher or teaching.scores else []
    for name in [*unused, *(["teacher_epochs"] if teaching.scores else [])]:
        if getattr(teaching, name) is not None:
            raise UserError(f"{flag(name)} is for a teacher that has yet to train, but the scores are given. Drop it.")
    if training.update_freq > training.batch_size:
        raise UserError("--update-freq splits a batch, so it cannot exceed --batch-size. Lower it.")
    if training.lora_alpha and not training.lora_rank:
        raise UserError("--lora-alpha scales adapters, but there are none. Add --lora-rank, or drop it.")
    scheduler = components.chosen("scheduler").name
    if components.chosen("recipe").name == AUTO and scheduler != DEFAULT_SCHEDULER:
        raise UserError(f"--recipe auto chooses the scheduler. Drop --scheduler {scheduler}.")
    if (curriculum := components.configs[CurriculumOptions]).difficulty_column:
        if curriculum.easy is None:
            raise UserError("--difficulty-column needs to know its easy end. Add --easy low or --easy high.")
        if teaching.scores or given.get("difficulty"):
            raise UserError("--difficulty-column takes the place of --difficulty and --scores. Give only one of them.")
        if not isinstance(components.chosen("task"), Custom):
            raise UserError("--difficulty-column reads the training file of --task custom. For others, give --scores.")
    for file in files_among(given.values()):
        check_input(file)
    return components
