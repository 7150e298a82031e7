"""The stage in which a trained model labels rows for a student."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tdcl.data.examples import Examples, Splits
from tdcl.data.soft_labels import SoftLabels
from tdcl.errors import UserError
from tdcl.objectives.guessed import joined, with_guesses
from tdcl.runs.folder import Run
from tdcl.runs.guesses import guesses_path, read_soft_labels, write_guesses
from tdcl.stages.base import Stage
from tdcl.stages.context import Context

if TYPE_CHECKING:
    from tdcl.inference.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Guess(Stage[Splits]):
    """The guesses are `model`'s, or else those of the run among the inputs. Dev and the tests never get any.

    A student learns the stored ones, so resuming cannot change them, and needs no model.
    """

    model: str | None = None

    takes = (Run,)
    gives = Splits

    @property
    def rows(self) -> Examples:
        """Those to label."""
        assert self.splits.unlabelled is not None
        return self.splits.unlabelled

    def refined(self, guesses: SoftLabels, predictor: "Predictor") -> SoftLabels:
        """What to store. Every process runs this."""
        return guesses

    def splits_from(self, guesses: SoftLabels) -> Splits:
        objective = self.job.goal.objective
        train = joined(self.splits.train, with_guesses(self.rows, guesses, objective), objective)
        return replace(self.splits, train=train)

    def check(self, context: Context) -> None:
        if not (objective := self.job.goal.objective).can_guess():
            raise UserError(f"A model of {objective.name} cannot label rows for another. Drop --unlabelled.")

    def load(self, context: Context, folder: Path) -> Splits | None:
        path = guesses_path(folder, self.name)
        return self.splits_from(read_soft_labels(path, self.rows)) if context.on_main(path.exists) else None

    def run(self, context: Context, folder: Path | None, inputs: Mapping[str, Any]) -> Splits:
        if folder is None:
            raise UserError("This plan is for rows that a model has yet to label, and tdcl-plan runs no model.")
        self.store(context, folder, context.predictor(self.job, self.model or self.input_of(Run, inputs).path))
        return self.splits_from(read_soft_labels(guesses_path(folder, self.name), self.rows))

    def store(self, context: Context, folder: Path, predictor: "Predictor") -> None:
        from tdcl.inference.guessing import guess

        began, objective = time.perf_counter(), self.job.goal.objective
        guesses = self.refined(guess(predictor, self.rows, f"{self.name}: labelling"), predictor)
        seconds = time.perf_counter() - began
        context.on_main(
            lambda: write_guesses(
                guesses_path(folder, self.name),
                with_guesses(self.rows, guesses, objective),
                labelled_by=f"the model {predictor.name}",
                seconds=seconds,
                has_probability=objective.can_offer("sureness"),
            )
        )
