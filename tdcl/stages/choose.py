"""The stage that chooses a student's options from a probe's scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tdcl.config.fields import values_of
from tdcl.difficulty.scores import Scores
from tdcl.job import Job
from tdcl.runs.folder import CHOICE, Run
from tdcl.runs.records import ChoiceRecord, MetricRecord
from tdcl.schedulers import SCHEDULERS
from tdcl.schedulers.choose_order import SORTED_EPOCH, Choice, choose_options
from tdcl.stages.base import Stage
from tdcl.stages.choose_settings import choose_settings
from tdcl.stages.context import Context
from tdcl.stages.probe import uses_probe
from tdcl.storage import write_json


@dataclass(frozen=True, eq=False)
class Choose(Stage[Job]):
    """The choice is stored, so that a later version's rule cannot change a run in progress."""

    chooses_order: bool = False

    takes = (Scores,)
    gives = Job

    def load(self, context: Context, folder: Path) -> Job | None:
        record = context.on_main(lambda: Run(folder).record)
        return None if record.choice is None else self.job.with_choice(Choice(record.choice, record.reasons))

    def run(self, context: Context, folder: Path | None, inputs: Mapping[str, Any]) -> Job:
        scores = self.input_of(Scores, inputs)
        settings = choose_settings(self.job, self.splits.train, scores)
        if scores:
            order = self._order(scores, settings) if self.chooses_order else Choice({})
        else:
            reason = f"It has no rule for the order of {self.job.goal.objective.name}, which stays as it is."
            order = Choice({"scheduler": self.job.scheduler.name}, [reason])
        options, reasons = {**order.options, **settings.options}, [*settings.reasons, *order.reasons]
        if uses_probe(self.job) and self.job.with_choice(Choice(options)).score_columns:
            options["teacher_probe"] = True
        return self.settled(context, folder, Choice(options, reasons))

    def settled(self, context: Context, folder: Path | None, choice: Choice) -> Job:
        job = self.job.with_choice(choice)
        shown = list(map(MetricRecord.of, job.goal.shown))
        record = ChoiceRecord(
            choice=choice.options, reasons=list(choice.reasons), best_metric=shown[0], shown_metrics=shown
        )
        if folder:
            context.on_main(lambda: write_json(folder / CHOICE, record.to_json()))
        return job

    def _order(self, scores: Scores, settings: Choice) -> Choice:
        job, training = self.job, self.job.with_choice(settings).training
        num_draws = training.last_step(len(self.splits.train)) * training.batch_size
        suggested = choose_options(scores, num_draws, has_head_start=training.head_start)
        options, reasons = dict(suggested.options), list(suggested.reasons)
        given = {name: value for name, value in values_of(job.curriculum).items() if name in job.given}
        if "order" in given and SCHEDULERS[options["scheduler"]].difficulty is None:
            if given["order"] == "random":  # as it already is
                del given["order"]
            else:
                options |= SORTED_EPOCH
                reasons[-1] = "The first epoch is sorted, since --order asks for that."
        if any(options.get(name, job.default_of(name)) != value for name, value in given.items()):
            reasons.append("Where the flags that you gave say otherwise, they win.")
        return Choice(options | given, reasons)
