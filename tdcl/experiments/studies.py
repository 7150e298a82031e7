"""Arms times seeds: which runs a study has, and training them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tdcl.data.examples import Splits
from tdcl.errors import UserError
from tdcl.experiments import teachers
from tdcl.experiments.records import config_hash, describe_data
from tdcl.job import Job, applicable
from tdcl.options import flag, values_of
from tdcl.runs.claim import differences, locked
from tdcl.runs.study import BASELINE, Study
from tdcl.tasks.base import load_splits

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One run of a study."""

    arm: str
    seed: int
    job: Job


@dataclass(frozen=True)
class Design:
    """`entries` has each seed's baseline before that seed's other arms."""

    study: Study
    splits: Splits
    entries: list[Entry]


def design_study(common: Mapping[str, Any], arms: Mapping[str, Mapping[str, Any]], seeds: Sequence[int]) -> Design:
    """`arms` maps each arm, as typed, to its own options. The baseline is added if it is absent."""
    base = Job.create(applicable({**common, "scheduler": BASELINE})).in_random_order()
    splits = load_splits(base.task, base.data)
    settings = {"identity": base.identity, "data": describe_data(splits), "given_scores": None}
    old = Study.open(Path(base.runtime.save_dir or f"runs/{base.task.name}-study-{config_hash(settings)}"))
    if old.settings and (changes := differences(old.settings, settings, base.default_of)):
        if old.finished():
            raise UserError(
                f"{old.path} holds a different study: {'; '.join(changes)}. "
                "Restore the old settings to add to it, or choose another --save-dir."
            )
        old = Study(old.path)
    names = list(dict.fromkeys([BASELINE, *old.arms, *arms]))
    study = replace(old, arms=names, seeds=list(dict.fromkeys([*old.seeds, *seeds])), settings=settings)

    entries = []
    for seed in dict.fromkeys(seeds):
        baseline = base.changed(seed=seed, save_dir=str(study.run(BASELINE, seed).path))
        entries.append(Entry(BASELINE, seed, baseline))
        for arm in filter(BASELINE.__ne__, arms):
            placed = {"seed": seed, "save_dir": str(study.run(arm, seed).path)}
            job = Job.create(
                applicable({"teachers_dir": str(study.path / "teachers"), **common, **arms[arm], **placed})
            )
            _check_comparable(arm, job, baseline, len(splits.train))
            entries.append(Entry(arm, seed, _taught_by(job, baseline, splits)))
    return Design(study, splits, entries)


def _check_comparable(arm: str, job: Job, baseline: Job, size: int) -> None:
    ours, theirs = (
        values_of(side.data) | values_of(side.task.config) | {"task": side.task.name} for side in (job, baseline)
    )
    for name in ours:
        if ours[name] != theirs.get(name):
            raise UserError(f"The arm {arm!r} sets {flag(name)}, but all arms must share their data. Move it out.")
    steps = [side.training.last_step(size) for side in (job, baseline)]
    is_short_control = job.scheduler.name == BASELINE and not job.columns and steps[0] < steps[1]
    if steps[0] != steps[1] and not is_short_control:
        raise UserError(
            f"The arm {arm!r} would take {steps[0]:,} steps and the others {steps[1]:,}. "
            "Give all the same; only a random arm may take fewer."
        )


def _taught_by(job: Job, baseline: Job, splits: Splits) -> Job:
    """Points an arm at the baseline run, if that is the teacher it would otherwise train."""
    if not job.columns or job.probes or job.teaching.teacher or job.teaching.scores:
        return job
    if teachers.teacher_job(job, splits)[0].training != baseline.training:
        return job
    return job.changed(teacher=baseline.runtime.save_dir, teacher_model=None, teacher_lr=None)


def train_study(design: Design) -> None:
    from tdcl.experiments.pipeline import check_job, run_job
    from tdcl.experiments.workshop import open_workshop

    with open_workshop(design.entries[0].job) as workshop:
        waiting = [entry for entry in design.entries if not design.study.run(entry.arm, entry.seed).finished]
        for entry in {entry.arm: entry for entry in waiting}.values():
            check_job(workshop, entry.job, design.splits, entry.job.columns)
        with workshop.holding(locked(design.study.path)):
            workshop.world.on_main(design.study.save)
            for number, entry in enumerate(design.entries, 1):
                log.info("Run %d of %d: %s, seed %d", number, len(design.entries), entry.arm, entry.seed)
                run_job(workshop, entry.job, design.splits)
