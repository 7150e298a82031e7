"""The one runner. It checks every stage, and then runs those whose value is needed and not yet stored."""

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tdcl.config.fields import flag
from tdcl.data.examples import Splits
from tdcl.data.summary import describe_splits
from tdcl.difficulty.scores import Scores
from tdcl.errors import UserError
from tdcl.job import Job
from tdcl.runs.create import create_run, holds_run
from tdcl.runs.folder import Run, teacher_of
from tdcl.schedulers.make_plan import check_order
from tdcl.stages.base import Stage
from tdcl.stages.choose import Choose
from tdcl.stages.choose_pool import ChosenPool, choose_pool
from tdcl.stages.context import Context
from tdcl.stages.identity import run_folder
from tdcl.stages.plan_checks import note_fallbacks
from tdcl.stages.planning import Planned, plan_job
from tdcl.stages.relabel import review_stages
from tdcl.stages.rounds import TEACHER
from tdcl.stages.run_stage import RunStage
from tdcl.stages.score import Score, scoring_stages
from tdcl.stages.self_training import check_can_start_from, round_stages, teacher_job
from tdcl.stages.student import Student
from tdcl.stages.teaching import Teaching
from tdcl.storage import remove

log = logging.getLogger(__name__)

Stages = Sequence[Stage[Any]]


def run_job(context: Context, job: Job, splits: Splits) -> Run:
    """Trains, resumes, or returns the run if it has finished."""
    if not job.runtime.export:
        return _finished_run(context, job, splits)
    from tdcl.models.onnx import check_onnx, export_onnx, onnx_path

    check_onnx("--export onnx", job.goal.objective)
    run = _finished_run(context, job, splits)
    path = onnx_path(run.path / "best")
    if not context.on_main(path.exists):
        context.on_main(lambda: export_onnx(str(run.path / "best"), job.goal.objective, path))
        log.info("Wrote %s", path)
    return run


def _finished_run(context: Context, job: Job, splits: Splits) -> Run:
    pool = choose_pool(job, splits)
    pool.note_unused_rows()
    on_main, stages = context.on_main, _stages_with(job, pool)
    final: Any = stages[-1]
    given = given_scores(stages)
    config = final.describe(given)
    home = on_main(lambda: run_folder(job, config))
    if on_main(lambda: holds_run(home, config, job.default_of) and Run(home).finished):
        if on_main(lambda: bool(final.untested(Run(home)))):
            with context.holding(home):
                final.complete(context, Run(home))
        else:
            log.info("%s has already finished", home)
        on_main(lambda: remove(home / "checkpoint"))
        return Run(home)

    if given is not None and set(job.score_columns) <= given.metrics.keys():
        with warnings.catch_warnings(action="ignore"):
            plan_job(job, splits, given)  # bad scores must fail before the folder is touched
    if ignored := [name for name in job.unused if job.given.get(name, job.default_of(name)) != job.default_of(name)]:
        log.warning("--scheduler %s uses no scores, so it ignores %s", job.name, ", ".join(map(flag, ignored)))
    check_stages(context, job, splits, stages)
    with context.holding(home):
        folders = on_main(lambda: _folders(stages[:-1], home)) | {final.name: home}
        teacher = teacher_of(Run(job.teaching.teacher)).path if given and job.teaching.teacher else folders.get(TEACHER)
        config = final.describe(given)  # again, since a hub model may only now be in the cache
        config = replace(config, teacher=teacher and os.path.relpath(teacher.resolve(), home.resolve()))
        on_main(lambda: create_run(home, config, job.default_of))
        if job.review:
            stages = stages_of(job, _relabelled(context, job, splits, home))
        return _value_of(stages[-1], context, stages, folders, {})


class _FirstRun(Stage[Run]):
    """The teacher of the rounds: the very run that the job would make without its pool, unless --teacher names one."""

    takes = ()
    gives = Run

    def folder_in(self, home: Path) -> Path:
        return Path(self.job.teaching.teacher or home / self.name)

    def check(self, context: Context) -> None:
        if self.job.teaching.teacher:
            check_can_start_from(Run(self.job.teaching.teacher), self.job, self.splits)
        else:
            check_stages(context, self.job, self.splits, stages_of(self.job, self.splits))

    def run(self, context: Context, folder: Path | None, inputs: Mapping[str, Any]) -> Run:
        assert folder is not None
        if self.job.teaching.teacher:
            return Run(folder)
        # Any review has already been applied to the splits.
        return _finished_run(context, replace(self.job.replace(save_dir=str(folder)), review=None), self.splits)


def score_job(context: Context, job: Job, splits: Splits, columns: Sequence[str]) -> Scores:
    """Just the scores. A teacher that has to train for them does so in the job's own folder."""
    job, splits = job.without_guesses(), replace(splits, unlabelled=None)
    stages = scoring_stages(job, splits, columns)
    given_scores(stages)
    check_stages(context, job, splits, stages)
    teachers = teachers_among(stages)
    home = run_folder(job, teachers[-1].describe()) if teachers else Path(job.runtime.save_dir or "runs")
    folders = {name: home if path == home / "teacher" else path for name, path in _folders(teachers, home).items()}
    if job.review:
        stages = scoring_stages(job, _relabelled(context, job, splits, home), columns)
    return _value_of(stages[-1], context, stages, folders, {})


def train_teachers(context: Context, job: Job, splits: Splits) -> None:
    """Trains the teachers that `run_job` would, into --teachers-dir."""
    if not job.runtime.teachers_dir:
        raise UserError("--teachers-only needs --teachers-dir, where the students will find the teachers.")
    home = Path(job.runtime.teachers_dir)
    if choose_pool(job, splits).has_rounds:
        job, splits = teacher_job(job), replace(splits, unlabelled=None)
    check_stages(context, job, splits, teachers_among(stages_of(job, splits)[:-1]))
    for teacher in teachers_among(stages_of(job, _relabelled(context, job, splits, home))[:-1]):
        teacher.run(context, teacher.folder_in(home), {})


def review_probe(context: Context, job: Job, splits: Splits) -> Run:
    """Just the probe of a review that belongs to no run."""
    probe, _ = review_stages(job, splits)
    folder = probe.folder_in(Path(job.runtime.save_dir or "runs"))
    if not Run(folder).finished:
        probe.check(context)
    return probe.run(context, folder, {})


def plan_only(context: Context, job: Job, splits: Splits) -> Planned:
    """The plan that `run_job` would follow, if that needs no training. Nothing is stored."""
    if choose_pool(job, splits).has_rounds:
        raise UserError("A round's plan needs a model's guesses, and tdcl-plan runs none. Drop --unlabelled.")
    with TemporaryDirectory() as folder:
        splits = _relabelled(context, job, splits, Path(folder))
    note_fallbacks(job, splits.train)
    *earlier, final = stages_of(job, splits)
    if not isinstance(final, Student):
        return plan_job(job, splits, None)
    if any(isinstance(stage, RunStage) for stage in earlier):
        raise UserError(
            "This plan needs a teacher's scores, and tdcl-plan trains nothing. "
            "Give --teacher RUN or --scores FILE; tdcl-score with the same flags makes both."
        )
    for stage in earlier:
        stage.check(context)
    return final.plan(_inputs_of(final, context, earlier, {}, {}))


def stages_of(job: Job, splits: Splits) -> list[Stage[Any]]:
    return _stages_with(job, choose_pool(job, splits))


def _stages_with(job: Job, pool: ChosenPool) -> list[Stage[Any]]:
    if pool.has_rounds:
        teacher = _FirstRun(TEACHER, teacher_job(job), replace(pool.splits, unlabelled=None))
        return [teacher, *round_stages(job, pool.splits)]
    stages, earlier = list(job.recipe.stages(job, pool.splits)), dict[str, Stage[Any]]()
    for stage in stages:
        if stage.name in earlier or not earlier.keys() >= set(stage.inputs):
            raise UserError(
                f"The stage {stage.name!r} of the recipe {job.recipe.name} repeats a name, or takes an input that "
                "is no earlier stage. Correct its stages()."
            )
        for source in stage.inputs:
            if kind := earlier[source].gives:
                stage.check_can_use(source, kind)
        earlier[stage.name] = stage
    if not stages or not isinstance(stages[-1], Teaching):
        raise UserError(f"The recipe {job.recipe.name} must end with a Teacher or a Student.")
    if not any(isinstance(stage, Choose) and stage.chooses_order for stage in stages):
        check_order(stages[-1].job.scheduler, stages[-1].job.curriculum)
    return stages


def teachers_among(stages: Stages) -> list[RunStage]:
    """The runs that wait for no other, and so can be shared."""
    return [stage for stage in stages if isinstance(stage, RunStage) and not stage.inputs]


def given_scores(stages: Stages) -> Scores | None:
    return next((stage.given for stage in stages if isinstance(stage, Score)), None)


def check_stages(context: Context, job: Job, splits: Splits, stages: Stages) -> None:
    """Finds what would fail later, and tells the user what was read."""
    note_fallbacks(job, splits.train)
    for stage in stages:
        stage.check(context)
    if context.is_first("summary", splits.train.fingerprint, job.training.model, job.training.max_length):
        pretrained, evaluates = context.pretrained(job), any(isinstance(stage, Teaching) for stage in stages)
        named = {"train": splits.train} | ({"dev": splits.dev} | splits.tests if evaluates else {})
        num_cut = {name: pretrained.encode(split).tokens.num_cut for name, split in named.items()}
        log.info(describe_splits(named, num_cut, pretrained.max_length))


def _relabelled(context: Context, job: Job, splits: Splits, home: Path) -> Splits:
    """The recipe's stages are listed again from these, since a stage may hold a part of them."""
    stages = review_stages(job, splits)
    return (
        _value_of(stages[-1], context, stages, context.on_main(lambda: _folders(stages, home)), {})
        if stages
        else splits
    )


def _folders(stages: Stages, home: Path) -> dict[str, Path]:
    return {stage.name: stage.folder_in(home) for stage in stages}


def _value_of(
    stage: Stage[Any], context: Context, stages: Stages, folders: Mapping[str, Path], values: dict[str, Any]
) -> Any:
    """`values` has those of the stages that have been run or loaded."""
    folder = folders.get(stage.name)
    if stage.name not in values:
        value = stage.load(context, folder) if folder else None
        if value is None:
            value = stage.run(context, folder, _inputs_of(stage, context, stages, folders, values))
        values[stage.name] = value
    return values[stage.name]


def _inputs_of(
    stage: Stage[Any], context: Context, stages: Stages, folders: Mapping[str, Path], values: dict[str, Any]
) -> dict[str, Any]:
    named = {other.name: other for other in stages}
    inputs = {source: _value_of(named[source], context, stages, folders, values) for source in stage.inputs}
    for source, value in inputs.items():
        stage.check_can_use(source, type(value))
    return inputs
