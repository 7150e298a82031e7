"""The stages in which one model teaches another by its probabilities."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tdcl.data.examples import Examples, Splits
from tdcl.data.labels import class_positions
from tdcl.data.soft_labels import SoftLabels
from tdcl.errors import UserError, listing
from tdcl.job import Job
from tdcl.models.readable import check_knows_the_script
from tdcl.objectives.guessed import concatenated, joined, soft_labels_of, with_guesses
from tdcl.runs.guesses import guesses_path, guessing_seconds
from tdcl.runs.records import Results, Role
from tdcl.stages.choose import Choose
from tdcl.stages.choose_settings import choose_for_distilling
from tdcl.stages.context import Context
from tdcl.stages.guess import Guess
from tdcl.stages.identity import describe_run, run_folder
from tdcl.stages.planning import Planned
from tdcl.stages.student import Student

if TYPE_CHECKING:
    from tdcl.inference.predictor import Predictor

_TRUE_SHARE = 0.5  # of what a labelled row learns


class TeachersGuess(Guess):
    """Of the labelled rows too."""

    @cached_property
    def rows(self) -> Examples:
        train, pool = self.splits.train.without_labels(), self.splits.unlabelled
        return concatenated(train, pool) if pool else train

    def splits_from(self, guesses: SoftLabels) -> Splits:
        train, pool, objective = self.splits.train, self.splits.unlabelled, self.job.goal.objective
        of_train, of_pool = np.split(np.arange(len(guesses)), [len(train)])
        train = replace(train, soft_labels=guesses.take(of_train).mixed(soft_labels_of(train, objective), _TRUE_SHARE))
        if pool:
            train = joined(train, with_guesses(pool, guesses.take(of_pool), objective), objective)
        return replace(self.splits, train=train)

    def check(self, context: Context) -> None:
        """A run that has its guesses no longer needs their model."""
        assert self.model is not None
        home = context.on_main(lambda: run_folder(self.job, describe_run(self.job, self.splits, Role.STUDENT)))
        if context.on_main(guesses_path(home, self.name).exists):
            return
        teacher, train = context.predictor(self.job, self.model), self.splits.train
        ours, theirs = self.job.goal.objective.name, teacher.objective.name
        if ours != theirs:
            raise UserError(
                f"{self.model} is a model of {theirs}, so it cannot teach {ours}. Check --objective and --distil-from."
            )
        _check_same_classes(self.model, teacher.label_names, train)
        teacher.encode(train.take([0]).without_labels())  # which refuses single texts for pairs
        check_knows_the_script(self.model, teacher.tokenizer, self.rows)

    def store(self, context: Context, folder: Path, predictor: "Predictor") -> None:
        from tdcl.stages.side_by_side import examine_teacher

        assert self.model is not None
        examine_teacher(context, folder, self.model, predictor, self.splits, self.job.goal)
        super().store(context, folder, predictor)


class ChooseToDistil(Choose):
    def run(self, context: Context, folder: Path | None, inputs: Mapping[str, Any]) -> Job:
        num_rows = len(self.splits.train) + len(self.splits.unlabelled or ())
        choice = choose_for_distilling(self.job, num_rows, has_classes=self.splits.train.has_classes)
        return self.settled(context, folder, choice)


class DistilledStudent(Student):
    def plan(self, inputs: Mapping[str, Any]) -> Planned:
        """The student follows its teacher more closely to the end, and a small dev set would only pick by chance."""
        planned = super().plan(inputs)
        if not {"patience", "best_metric"} & self.job.stated:
            planned.plan.earliest_checkpoint = planned.job.training.last_step(len(planned.examples))
        return planned

    def with_findings(self, results: Results, context: Context, folder: Path) -> Results:
        from tdcl.stages.side_by_side import distilled_from, side_by_side

        cost, seconds = distilled_from(folder).seconds + guessing_seconds(folder), results.seconds
        return replace(
            results,
            seconds=replace(seconds, teacher=seconds.teacher + cost, total=seconds.total + cost),
            distilled=side_by_side(folder, context.predictor(self.job, folder / "best"), self.splits, self.job.goal),
        )


def _check_same_classes(model: str, names: list[str], train: Examples) -> None:
    positions = class_positions(names)
    lacking = [name for name in train.label_names if name not in positions]
    found = {positions[name] for name in train.label_names if name in positions}
    others = [name for position, name in enumerate(names) if position not in found]
    if lacking:
        instead = f", and has {listing(others)} instead" if others else ""
        raise UserError(
            f"{model} lacks the classes {listing(lacking)} of {train.source}{instead}. "
            "Give them the same names, in the data or in id2label of the model's config.json, or train it again."
        )
    if others:
        raise UserError(f"{model} also predicts {listing(others)}, which {train.source} lacks. Add a row of each.")
