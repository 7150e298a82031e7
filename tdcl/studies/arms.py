"""Arms times seeds: which runs a study has."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tdcl.config.components import AUTO, TUNED, Components, applicable
from tdcl.config.fields import as_flags, flag, values_of
from tdcl.config.options import DEFAULT_RECIPE, TeacherOptions, training_options
from tdcl.data.examples import Splits
from tdcl.errors import UserError
from tdcl.job import Job
from tdcl.resolve import resolve, resolve_beside
from tdcl.runs import upgrade
from tdcl.runs.create import differences
from tdcl.runs.records import Role, RunConfig, Signature, SplitRecord
from tdcl.runs.study import BASELINE, REORDERING, Rivals, Study, arm_signature, has_outside_scores
from tdcl.schedulers.make_plan import check_order, follows_ranking
from tdcl.stages.choose_pool import choose_pool
from tdcl.stages.choose_settings import MAIN_SETTINGS
from tdcl.stages.identity import describe_data, describe_run
from tdcl.stages.runner import given_scores, stages_of
from tdcl.stages.self_training import teacher_job
from tdcl.stages.teacher import Teacher, main_teacher
from tdcl.studies.guessing_arms import Arms, Options, counterpart_of, learns_guesses, pool_of

_ABOUT_A_NEW_TEACHER = values_of(TeacherOptions()).keys() - {"teacher"}


@dataclass(frozen=True)
class Entry:
    """One run of a study."""

    arm: str
    seed: int
    job: Job
    baseline: str | None  # this arm without guesses, or else in random order; None for such an arm, and for a control

    @property
    def on_its_own(self) -> Job:
        """The same run, without the study's own teacher, which may have yet to finish."""
        return self.job if has_outside_scores(self.job.options) else self.job.replace(teacher=None)


@dataclass(frozen=True)
class Design:
    """`entries` has each seed's baselines before that seed's other arms."""

    study: Study
    splits: Splits
    entries: list[Entry]

    @property
    def waiting(self) -> list[Entry]:
        return [entry for entry in self.entries if not self.study.run(entry.arm, entry.seed).finished]

    @property
    def lacks_controls(self) -> bool:
        """Whether an arm that learns guesses has yet to tell how long its control must train."""
        guessing = (entry.arm for entry in self.entries if learns_guesses(entry.job.options))
        return any(self.study.rivals[arm].control is None for arm in guessing)


@dataclass(frozen=True)
class Ground:
    """The options and the data that all arms share. `reader` is the job that loaded the data."""

    common: Options
    reader: Job
    splits: Splits

    @classmethod
    def of(cls, common: Options, arms: Arms) -> "Ground":
        columns = [own.get("difficulty_column") for own in arms.values()]
        reader, splits = resolve(applicable({**common, **pool_of(arms), "scheduler": BASELINE}), columns=columns)
        return cls(common, reader, splits)

    @cached_property
    def base(self) -> Job:
        return self.job({"scheduler": BASELINE}).in_random_order()

    @property
    def settings(self) -> Signature:
        """Arms are compared on the test sets, so those belong to a study as they do not to a run."""
        tests = {f"test/{name}": SplitRecord(len(test), test.fingerprint) for name, test in self.splits.tests.items()}
        return Signature(self.base.identity, describe_data(replace(self.splits, unlabelled=None)) | tests)

    @cached_property
    def has_blank_labels(self) -> bool:
        pool, train = self.splits.unlabelled, self.splits.train
        return pool is not None and not set(train.files or [train.source]).isdisjoint(pool.files or ())

    def job(self, own: Options) -> Job:
        """A common --order is for the arms that have an order, and a teacher's flags for those that train one."""
        skipping = {"skip_bad_rows": True} if self.has_blank_labels and own.get("unlabelled") is None else {}
        job = resolve_beside(self.reader, self.splits, applicable({**self.common, **skipping, **own}))
        if learns_guesses(own) and job.recipe.name != AUTO:
            job = job.replace(
                **{name: job.default_of(name) for name in _ABOUT_A_NEW_TEACHER & self.common.keys() - own}
            )
        is_spared = "order" in self.common and "order" not in own and not _takes_order(job)
        return job.replace(order=job.default_of("order")) if is_spared else job


def design_on(
    ground: Ground,
    arms: Arms,
    seeds: Sequence[int],
    *,
    long_controls: Collection[str] = (),
    are_trials: bool = False,
    are_tuned: bool = False,
) -> Design:
    """The baseline is added if it is absent. Those arms that are `long_controls` need none.

    In a sweep, the arms are first its trials and then tuned. Their budgets may differ, and a tuned arm has only the
    tuned baseline to beat.
    """
    for arm, own in arms.items():
        _check_comparable(arm, own, ground)
    old, splits = _study_so_far(ground), ground.splits
    counterparts = {arm: counterpart_of(own, arms) for arm, own in arms.items() if learns_guesses(own)}
    arms = {arm: {**_as_it_began(old, arm, ground.job(own)), **own} for arm, own in arms.items()}
    jobs = {arm: ground.job(own) for arm, own in arms.items()} | {BASELINE: ground.base}
    if not any(map(_takes_order, jobs.values())):
        check_order(ground.reader.scheduler, ground.reader.curriculum)
    if are_tuned:
        baselines = {arm: BASELINE for arm, job in jobs.items() if not _is_plain(job)}
    elif old.sweep:
        raise UserError(f"The arms of {old.path} were tuned. Give the same --sweep, or choose another --save-dir.")
    else:
        jobs, baselines = _with_baselines(ground, arms, jobs, without={*counterparts, *long_controls})
    rivals = dict(old.rivals)
    for arm, without in counterparts.items():
        rivals[arm] = replace(rivals.get(arm, Rivals()), without=without)
        pool = choose_pool(jobs[arm], splits)
        if jobs[arm].guessing.distil_from or pool.has_rounds:
            baselines[arm] = without
        else:  # it would be the very run of its counterpart
            _check_same_arm(old, Entry(arm, seeds[0], jobs[arm], None), splits)
            pool.note_unused_rows()
            del jobs[arm]
    for arm, job in jobs.items():
        if not (are_trials or are_tuned or arm in counterparts or arm in long_controls):
            _check_same_budget(arm, job, ground.base, len(splits.train))
        if tuning(job):  # all are judged alike
            jobs[arm] = job.replace(best_metric=ground.base.goal.best_metric.name)

    names = list(dict.fromkeys([BASELINE, *old.arms, *jobs]))
    all_seeds = list(dict.fromkeys([*old.seeds, *seeds]))
    study = replace(old, arms=names, seeds=all_seeds, settings=ground.settings, rivals=rivals)
    entries = [entry for seed in dict.fromkeys(seeds) for entry in _entries(study, seed, jobs, baselines, splits)]
    for entry in {entry.arm: entry for entry in entries}.values():
        _check_same_arm(study, entry, splits)
    return Design(study, splits, entries)


def tuning(job: Job) -> dict[str, Any]:
    """The flag that gives random order the start and the settings that this job's recipe chooses."""
    is_free = job.recipe.name in (AUTO, TUNED) and not job.stated.issuperset(MAIN_SETTINGS)
    return {"recipe": TUNED} if is_free else {}


def _study_so_far(ground: Ground) -> Study:
    base, settings = ground.base, ground.settings
    study = Study.open(Path(base.runtime.save_dir or f"runs/{base.task.name}-study-{settings.hash}"))
    changes = differences(study.settings or settings, settings, base.default_of)
    if changes and study.finished():
        raise UserError(
            f"{study.path} holds a different study: {'; '.join(changes)}. "
            "Restore the old settings to add to it, or choose another --save-dir."
        )
    return Study(study.path) if changes else study


def _begun(study: Study, arm: str, seeds: Sequence[int]) -> list[RunConfig]:
    runs = (study.run(arm, seed) for seed in seeds)
    return [run.record for run in runs if (run.path / "config.json").exists()]


def _as_it_began(study: Study, arm: str, job: Job) -> dict[str, Any]:
    """The options that keep auto from choosing more for this arm than it did in its earlier seeds."""
    is_bound = any(map(upgrade.chose_only_the_order, _begun(study, arm, study.seeds)))
    return {name: job.options[name] for name in MAIN_SETTINGS} if is_bound else {}


def _with_baselines(
    ground: Ground, arms: Arms, given: Mapping[str, Job], without: Collection[str]
) -> tuple[dict[str, Job], dict[str, str]]:
    """Adds an arm in random order for each way of training that has none. Also returns each other arm's baseline."""
    jobs, baselines = {BASELINE: ground.base, **given}, {}
    for arm, job in given.items():
        if _is_plain(job) or arm in without:
            continue
        alike = (name for name, other in jobs.items() if _is_plain(other) and _train_alike(job, other, ground.splits))
        own = tuning(job) | training_options(arms[arm])
        if tuning(job):  # its settings follow from its scores
            own |= {name: value for name, value in arms[arm].items() if name in values_of(job.teaching)}
        baselines[arm] = name = next(alike, shlex.join([BASELINE, *as_flags(own)]))
        if name not in jobs:
            jobs[name] = ground.job({**unpruned(job), "scheduler": BASELINE, **own})
    return jobs, baselines


def unpruned(job: Job) -> dict[str, Any]:
    """The options that undo whatever would keep this job from plain random order, apart from its scheduler."""
    return {name: job.default_of(name) for name in (*REORDERING, "recipe") if name in job.identity}


def _takes_order(job: Job) -> bool:
    return follows_ranking(job.scheduler) or job.recipe.name == AUTO


def _is_plain(job: Job) -> bool:
    is_ordered = job.curriculum.prunes or job.curriculum.stratify or job.scheduler.name != BASELINE
    return not is_ordered and job.recipe.name in (DEFAULT_RECIPE, TUNED) and job.data.unlabelled is None


def _train_alike(ours: Job, theirs: Job, splits: Splits) -> bool:
    def training(job: Job) -> tuple[Any, ...]:
        is_free = tuning(job) and splits.train.has_classes  # with no classes, a recipe has no settings to choose
        return training_options(job.identity), (training_options(job.given).keys(), job.teaching) if is_free else None

    return training(ours) == training(theirs)


def _entries(
    study: Study, seed: int, jobs: Mapping[str, Job], baselines: Mapping[str, str], splits: Splits
) -> list[Entry]:
    placed: dict[str, Job] = {}
    for arm in sorted(jobs, key=lambda arm: (learns_guesses(jobs[arm].options), arm in baselines, arm != BASELINE)):
        teachers = jobs[arm].runtime.teachers_dir or str(study.path / "teachers")
        job = jobs[arm].replace(seed=seed, save_dir=str(study.run(arm, seed).path), teachers_dir=teachers)
        if learns_guesses(job.options):
            job = _started_from(job, placed.values())
        elif arm in baselines:
            job = _taught_by(job, placed[BASELINE], splits)
            if all(record.options["teacher"] for record in _begun(study, arm, [seed])):  # else it has its own
                job = _taught_by(job, placed[baselines[arm]], splits)
        placed[arm] = job
    return [Entry(arm, seed, job, baselines.get(arm)) for arm, job in placed.items()]


def _taught_by(job: Job, baseline: Job, splits: Splits) -> Job:
    """Points an arm at the baseline run, if that is the teacher it would otherwise train."""
    if not job.score_columns or job.teaching.teacher or job.teaching.scores or tuning(baseline):
        return job
    if job.training.last_step(len(splits.train)) < job.training.steps_per_epoch(len(splits.train)):
        return job
    teacher = main_teacher(job, splits)
    if not isinstance(teacher, Teacher) or teacher.job.training != baseline.training:
        return job
    return job.replace(teacher=baseline.runtime.save_dir, teacher_model=None, teacher_lr=None, teacher_probe=None)


def _started_from(job: Job, others: Collection[Job]) -> Job:
    """Points an arm's rounds at the study's own run, if that is the teacher they would otherwise train."""

    def described(job: Job) -> tuple[Any, ...]:
        return job.identity, job.stated.intersection(job.recipe.chooses)

    if job.guessing.distil_from or job.teaching != TeacherOptions():  # those flags cannot go with --teacher
        return job
    wanted = described(teacher_job(job))
    others = [other for other in others if not learns_guesses(other.options)]
    free = (other for other in others if not (other.score_columns and other.teaching != job.teaching))
    return next((job.replace(teacher=it.runtime.save_dir) for it in free if described(it) == wanted), job)


def _check_comparable(arm: str, own: Options, ground: Ground) -> None:
    base, configs = ground.base, Components.of(applicable({**ground.common, **own})).configs
    ours = {name: value for config in configs.values() for name, value in values_of(config).items()}
    theirs = values_of(base.data) | values_of(base.task.config) | {"task": base.task.name}
    theirs |= {"objective": base.goal.objective.name, "best_metric": base.goal.best_metric.name}
    for name in own.keys() & theirs.keys() - {"unlabelled", "max_unlabelled"}:
        if ours.get(name, own[name]) != theirs[name]:
            raise UserError(
                f"The arm {arm!r} sets {flag(name)}, but all arms must share their data, objective and metric. "
                "Move it out."
            )


def _check_same_budget(arm: str, job: Job, baseline: Job, size: int) -> None:
    ours, theirs = (side.training.last_step(size) for side in (job, baseline))
    is_random = job.scheduler.name == BASELINE and not job.score_columns
    if ours != theirs and not is_random and not (tuning(job) and _is_plain(job)):
        raise UserError(
            f"The arm {arm!r} would take {ours:,} steps and the others {theirs:,}. "
            "Give all the same; only a random arm may take more or fewer."
        )


def _check_same_arm(study: Study, entry: Entry, splits: Splits) -> None:
    """An arm's seeds are averaged, so they must differ in nothing else."""
    finished = [run for seed in study.seeds if (run := study.run(entry.arm, seed)).finished]
    if not finished:
        return
    job, earlier = entry.on_its_own, finished[0].record
    splits = choose_pool(job, splits).splits
    given = given_scores(stages_of(job, splits)) if has_outside_scores(job.options) else None
    now = arm_signature(describe_run(job, splits, Role.STUDENT, given), job.options)
    if changes := differences(arm_signature(earlier, earlier.options), now, job.default_of):
        raise UserError(
            f"The arm {entry.arm!r} of {study.path} was run in another way: {'; '.join(changes)}. Restore the old "
            "settings, or make a new arm by putting its flags in quotes with it, or choose another --save-dir."
        )
