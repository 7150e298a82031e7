"""The stages that supply a job's scores: from files, from a finished run, or from teachers of its own."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tdcl.data.examples import Splits
from tdcl.difficulty import Difficulty
from tdcl.difficulty.base import dynamics_difficulties, with_difficulty
from tdcl.difficulty.dynamics import readable_from
from tdcl.difficulty.score_files import average, read_scores, write_scores
from tdcl.difficulty.scores import Scores
from tdcl.errors import UserError, listing
from tdcl.job import Job
from tdcl.runs.folder import Run, read_dynamics, teacher_of, teacher_record, teacher_scores
from tdcl.stages.base import Stage
from tdcl.stages.context import Context
from tdcl.stages.evidence import FROM_DATA, FROM_MODELS, check_evidence, gather_evidence
from tdcl.stages.teacher import OTHER_SHARDS, main_teacher, shard_teachers

_DEFAULT_SHARDS = 10


def scoring_stages(job: Job, splits: Splits, columns: Sequence[str] | None = None) -> list[Stage[Any]]:
    """The teachers that `columns` need, and then a stage called "scores". By default, the job's own columns."""
    score = Score("scores", job, splits, columns=tuple(columns or job.score_columns))
    teachers: list[Stage[Any]] = []
    for difficulty in score.needing("shards")[:1]:
        teachers += shard_teachers(job, splits, getattr(difficulty.config, "num_shards", _DEFAULT_SHARDS))
    if score.needing("dynamics") and not job.teaching.teacher:
        teachers.append(main_teacher(job, splits))
    return [*teachers, replace(score, inputs=tuple(teacher.name for teacher in teachers))]


@dataclass(frozen=True, eq=False)
class Score(Stage[Scores]):
    """Makes `Scores` with these columns. A student plans from the stored ones, so resuming cannot change them."""

    columns: tuple[str, ...] = ()

    takes: ClassVar[tuple[type, ...]] = (Run,)
    gives = Scores

    def needing(self, *needs: str) -> list[Difficulty]:
        """Those of the difficulties to compute that need one of these kinds of evidence."""
        names = () if self.job.teaching.scores else self.columns
        return [difficulty for difficulty in map(self.job.difficulty_named, names) if difficulty.needs in needs]

    @cached_property
    def given(self) -> Scores | None:
        """The scores of --scores or --teacher, checked against the training split."""
        teaching = self.job.teaching
        if teaching.scores:
            files = [
                read_scores(path, required=self.columns, encoding=self.job.data.encoding) for path in teaching.scores
            ]
            return average([scores.matched_to(self.splits.train) for scores in files])
        return self._of_teacher(Run(teaching.teacher), teaching.teacher_epochs) if teaching.teacher else None

    def check(self, context: Context) -> None:
        objective = self.job.goal.objective
        for difficulty in self.needing("dynamics"):
            if not set(difficulty.reads) <= set(readable_from(objective.signals)):
                if difficulty.name == "suspicion" and self.job.curriculum.drop_suspects:
                    raise UserError(
                        f"--drop-suspects needs classes, and {objective.name} has none. Try --drop-hardest."
                    )
                raise UserError(
                    f"The difficulty {difficulty.name} reads {listing(difficulty.reads)}, but the objective "
                    f"{objective.name} records {listing(objective.signals)}. "
                    "Choose another --difficulty or --scheduler."
                )
        if self.needing("shards") and not objective.can_offer("verdicts"):
            raise UserError(f"Shard teachers count right answers, which {objective.name} lacks. Change --difficulty.")
        for difficulty in self.needing("dynamics", "shards", *FROM_DATA, *FROM_MODELS):
            check_evidence(context, self.job, self.splits.train, difficulty)

    def load(self, context: Context, folder: Path) -> Scores | None:
        path = folder / f"{self.name}.parquet"
        return read_scores(path).matched_to(self.splits.train) if context.on_main(path.exists) else None

    def run(self, context: Context, folder: Path | None, inputs: Mapping[str, Run]) -> Scores:
        scores = self._completed(context, inputs)
        if folder:
            context.on_main(lambda: write_scores(scores, folder / f"{self.name}.parquet"))
        return (folder and self.load(context, folder)) or scores

    def of_dynamics(self, context: Context, inputs: Mapping[str, Run]) -> Scores | None:
        return self._of_teacher(inputs["teacher"]) if "teacher" in inputs else self.given

    def _completed(self, context: Context, inputs: Mapping[str, Run]) -> Scores:
        scores = self.of_dynamics(context, inputs) or Scores.for_examples(self.splits.train)
        record = teacher_record(scores)
        shards = [run for name, run in inputs.items() if name.startswith("shards/")]
        record = record.with_cost(sum(run.seconds.total for run in shards))
        for difficulty in self.needing("shards", *FROM_DATA, *FROM_MODELS):
            began, examples = time.perf_counter(), self.splits.train
            if difficulty.needs == "shards":
                evidence = np.array([_verdicts(run, examples.ids) for run in shards])
            else:
                evidence = gather_evidence(context, self.job, examples, difficulty)
            scores = with_difficulty(scores, difficulty, evidence)
            if difficulty.needs in FROM_MODELS:
                record = record.with_cost(time.perf_counter() - began)
            if difficulty.needs == "column" and self.job.curriculum.easy:
                scores = replace(scores, easy=scores.easy | {difficulty.name: self.job.curriculum.easy})
        return replace(scores, teacher=record.to_json())

    def _of_teacher(self, run: Run, epochs: int | None = None) -> Scores:
        dynamics = read_dynamics(teacher_of(run), epochs=epochs).with_groups_of(self.splits.train)
        difficulties = {kind.name: kind for kind in [*dynamics_difficulties(dynamics), *self.needing("dynamics")]}
        return teacher_scores(run, dynamics, list(difficulties.values())).matched_to(self.splits.train)


def _verdicts(shard_teacher: Run, ids: Sequence[str]) -> list[float]:
    """1 where it is right, 0 where it is wrong, and NaN on its own shard."""
    table = shard_teacher.predictions(OTHER_SHARDS)
    correct = dict(zip(map(str, table["id"]), table["correct"], strict=True))
    return [correct.get(name, np.nan) for name in ids]
