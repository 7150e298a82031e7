"""One round of self-training: a model labels some of the pool, and learns its balanced guesses beside real labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples, Splits
from tdcl.data.languages import are_foreign, rows_by_group
from tdcl.data.soft_labels import SoftLabels
from tdcl.difficulty.scores import Scores
from tdcl.inference.balancing import balanced
from tdcl.job import Job
from tdcl.messages import log
from tdcl.objectives.guessed import concatenated, joined, with_guesses
from tdcl.runs.folder import Run
from tdcl.runs.guesses import guessing_seconds
from tdcl.runs.records import Results, Role, SelfTraining
from tdcl.schedulers.base import reacts
from tdcl.stages.choose import Choose
from tdcl.stages.choose_settings import choose_for_rounds
from tdcl.stages.context import Context
from tdcl.stages.guess import Guess
from tdcl.stages.planning import plan_job
from tdcl.stages.teaching import Teaching
from tdcl.storage import remove
from tdcl.training.lesson import Start

if TYPE_CHECKING:
    from tdcl.inference.predictor import Predictor

TEACHER = "teacher"

_GUESSES_PER_LABEL = 2
_WARMUP = 0.1


@dataclass(frozen=True, eq=False)
class BalancedGuess(Guess):
    """Gives the rows of one round. The labelled ones are taken in turn, or repeated, to keep their share of a batch."""

    number: int = 1

    def refined(self, guesses: SoftLabels, predictor: "Predictor") -> SoftLabels:
        train = self.splits.train
        shares = np.bincount(train.labels, minlength=train.num_outputs) / len(train)
        return balanced(guesses, rows_by_group(self.rows), shares)

    def splits_from(self, guesses: SoftLabels) -> Splits:
        train, objective = self.splits.train, self.job.goal.objective
        count, order = -(-len(self.rows) // _GUESSES_PER_LABEL), train.lottery(self.job.training.seed, "rounds")
        rows = np.resize(np.roll(order, -(self.number - 1) * count), count)
        labelled = concatenated(*map(train.take, np.split(rows, range(len(train), count, len(train)))))
        return replace(self.splits, train=joined(labelled, with_guesses(self.rows, guesses, objective), objective))


@dataclass(frozen=True, eq=False, kw_only=True)
class Round(Teaching):
    """Carries on from the run `start` for one pass, in the order of the job `ordered`.

    Dev says little of another language, so the last weights are kept. If `dev_judges`, they must beat the start's.
    """

    number: int
    start: str
    ordered: Job
    dev_judges: bool
    labelled: Examples
    before: SelfTraining | None = None

    role = Role.STUDENT
    takes = (Run, Splits, Scores)

    @property
    def labelled_rows(self) -> Examples:
        return self.labelled

    def check(self, context: Context) -> None:
        from tdcl.models.readable import check_knows_the_script

        if self.number == 1 and self.splits.unlabelled:
            pretrained = context.pretrained(self.job)
            check_knows_the_script(pretrained.name, pretrained.tokenizer, self.splits.unlabelled)

    def make(self, context: Context, folder: Path, inputs: Mapping[str, Any]) -> None:
        teacher, start, rows = inputs[TEACHER], inputs[self.start], self.input_of(Splits, inputs).train
        job, earlier = self._job(self._inheriting(context, folder, teacher), start, len(rows)), start.outcome
        before = earlier.self_training or SelfTraining(steps=earlier.total_steps)
        stage = replace(self, job=job, splits=replace(self.splits, train=rows), before=before)
        planned, num_guessed = plan_job(job, stage.splits, self.input_of(Scores, inputs)), int(np.sum(rows.guessed))
        about = f"{num_guessed:,} guessed labels beside {len(rows) - num_guessed:,} real ones"
        log.info("%s: %s. %s", self.name, about, planned.description)
        for warning in planned.warnings():
            log.warning(warning)
        lesson = stage.lesson(context, planned.plan, {"start": Start(job.training.model, may_be_kept=self.dev_judges)})
        is_last = self.number == self.job.guessing.rounds
        seconds = earlier.seconds.total + planned.teacher_seconds + guessing_seconds(folder)
        stage.teach(context, folder, lesson, seconds, teacher.outcome if is_last else None)
        if is_last and not job.training.lora_rank:  # whose adapter fits only the round before it
            context.on_main(lambda: _remove_earlier_models(folder))

    def row_weights(self, inputs: Mapping[str, Any]) -> NDArray[np.float32] | None:
        """Only the real labels get any. The guesses lean to the rare classes already, as their teacher does."""
        if self.job.training.class_weights != "balanced":
            return None
        rows = self.splits.train
        sizes = np.bincount(self.labelled.labels, minlength=rows.num_outputs)
        even = len(self.labelled) / np.count_nonzero(sizes) / np.maximum(1, sizes)
        return np.where(rows.guessed, 1, even[rows.labels]).astype(np.float32)

    def with_findings(self, results: Results, context: Context, folder: Path) -> Results:
        assert self.before is not None
        now = SelfTraining(
            steps=self.before.steps + results.total_steps,
            rounds=self.before.rounds + 1,
            kept_rounds=self.before.kept_rounds + (results.best_step > 0),
            dev_judged=self.dev_judges,
        )
        return replace(results, self_training=now)

    def _inheriting(self, context: Context, folder: Path, teacher: Run) -> Job:
        """With the teacher's rate, unless a flag or a choice gives another."""
        assert self.splits.unlabelled is not None
        is_foreign = are_foreign(self.splits.unlabelled, self.labelled)
        choice = choose_for_rounds(self.job, teacher, in_own_language=not is_foreign.any())
        if choice.options:
            Choose("choice", self.ordered, self.splits).settled(context, folder, choice)
        rate = self.job.given.get("lr") or teacher.record.trained_with["lr"]
        return self.ordered.replace(**{"lr": float(rate), **choice.options})

    def _job(self, job: Job, start: Run, size: int) -> Job:
        training = job.training
        return job.replace(
            model=str(start.path / "best"),
            warmup=_WARMUP if self.job.given.get("warmup") is None else training.warmup,
            eval_interval=training.eval_interval if reacts(job.scheduler) else training.steps_per_epoch(size),
            epochs=1,
            max_steps=None,
            stop_after_epochs=None,
            patience=None,
            head_start=False,
            head_shrink=None,
        )


def _remove_earlier_models(home: Path) -> None:
    for model in sorted(home.glob("round-*/best")):
        remove(model)
