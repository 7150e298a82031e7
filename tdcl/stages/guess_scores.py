"""The stage that scores a round's rows, so that any scheduler can order them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tdcl.data.examples import Splits
from tdcl.data.soft_labels import Dense, SoftLabels
from tdcl.difficulty import score_dynamics
from tdcl.difficulty.dynamics import Dynamics
from tdcl.difficulty.scores import Scores
from tdcl.errors import UserError
from tdcl.runs.folder import Run
from tdcl.runs.records import TeacherRecord
from tdcl.stages.context import Context
from tdcl.stages.score import Score


class GuessScore(Score):
    """The dynamics have two epochs: what the model answers, and what it is about to be taught."""

    takes = (Run, Splits)

    def check(self, context: Context) -> None:
        for difficulty in self.needing("shards", "column", "dynamics"):
            if difficulty.needs != "dynamics" or difficulty.name == "suspicion":
                raise UserError(
                    f"The difficulty {difficulty.name} cannot rank guessed labels. Choose another --difficulty."
                )
        super().check(context)

    def load(self, context: Context, folder: Path) -> None:
        """Its rows are among its inputs."""

    def run(self, context: Context, folder: Path | None, inputs: Mapping[str, Any]) -> Scores:
        assert folder is not None
        stage = _OfRound(self.name, self.job, self.input_of(Splits, inputs), columns=self.columns)
        return stage.load(context, folder) or stage.run(context, folder, inputs)


class _OfRound(Score):
    def of_dynamics(self, context: Context, inputs: Mapping[str, Any]) -> Scores | None:
        from tdcl.inference.guessing import guess

        if not (difficulties := self.needing("dynamics")):
            return None
        began, rows = time.perf_counter(), self.splits.train
        answers = guess(context.predictor(self.job, self.input_of(Run, inputs).path), rows, f"{self.name}: scoring")
        epochs: Any = [_Logits(answers), _Logits(rows.soft_labels)]
        scores = score_dynamics(replace(Dynamics.about(rows, ["logits"]), logits=epochs), difficulties)
        return replace(scores, teacher=TeacherRecord().with_cost(time.perf_counter() - began).to_json())


@dataclass(frozen=True)
class _Logits:
    """Made a part at a time, as `Dynamics` reads them."""

    labels: SoftLabels

    def __getitem__(self, rows: slice) -> Dense:
        return np.log(self.labels[np.arange(*rows.indices(len(self.labels)))] + 1e-9)
