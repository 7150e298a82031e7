"""Trains a study's runs in this process, or lists them as commands for others to run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from tdcl.config.components import applicable
from tdcl.config.fields import as_flags
from tdcl.stages.context import Context
from tdcl.stages.runner import check_stages, run_job, stages_of, teachers_among
from tdcl.studies.arms import Design, Entry

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    """One call of tdcl-train. `after` names the steps that must have finished."""

    name: str
    words: Sequence[str]
    after: Sequence[str] = ()


def check_study(context: Context, design: Design) -> None:
    for entry in {entry.arm: entry for entry in design.waiting}.values():
        job = entry.job if entry.job.data.unlabelled is None else entry.on_its_own
        check_stages(context, job, design.splits, stages_of(job, design.splits))


def train_study(design: Design) -> None:
    with Context(design.entries[0].job.runtime.device) as context:
        check_study(context, design)
        with context.holding(design.study.path):
            context.on_main(design.study.save)
            for number, entry in enumerate(design.entries, 1):
                log.info("Run %d of %d: %s, seed %d", number, len(design.entries), entry.arm, entry.seed)
                run_job(context, entry.job, design.splits)


def steps_of(design: Design, entries: Sequence[Entry]) -> tuple[list[Step], list[Step]]:
    """The steps for teachers that are no arms, of which none waits for another, and one step for each entry."""
    teachers, runs, makers = [], [], dict[str, str]()
    names = {entry.job.runtime.save_dir: f"{entry.arm}, seed {entry.seed}" for entry in entries}
    for entry in entries:
        job, name, words = entry.job, names[entry.job.runtime.save_dir], as_flags(applicable(entry.job.given))
        hashes = {stage.describe().hash for stage in teachers_among(stages_of(job, design.splits)[:-1])}
        if hashes - makers.keys():
            teachers.append(Step(f"teachers of {name}", [*words, "--teachers-only"]))
            makers = dict.fromkeys(hashes, teachers[-1].name) | makers
        after = {names.get(str(job.teaching.teacher)), *(makers[digest] for digest in hashes)}
        runs.append(Step(name, words, sorted(filter(None, after))))
    return teachers, runs
