"""The recipes that choose the student's options from a probe's scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tdcl.config.fields import values_of
from tdcl.config.layout import AUTO, TUNED
from tdcl.data.examples import Splits
from tdcl.difficulty.scores import Scores
from tdcl.job import Job
from tdcl.recipes.base import Recipe, Stage, register_recipe
from tdcl.recipes.planning import with_choice
from tdcl.recipes.scoring import scoring_stages
from tdcl.recipes.settings import SETTINGS, choose_settings
from tdcl.recipes.stages import Student
from tdcl.recipes.teachers import can_probe, uses_probe
from tdcl.runs.folder import Run
from tdcl.runs.reserving import update_config
from tdcl.schedulers.auto import EVIDENCE, Choice, choose_options

if TYPE_CHECKING:
    from tdcl.training.context import Context


@register_recipe(TUNED)
class Tuned(Recipe):
    """The start and the settings that auto would choose, with any scheduler."""

    reads = EVIDENCE
    prefers_probe = True
    chooses: ClassVar[tuple[str, ...]] = SETTINGS

    def stages(self, job: Job, splits: Splits) -> list[Stage]:
        if not can_probe(job):
            plain = with_choice(job, {})
            scoring = scoring_stages(plain, splits) if plain.score_columns else []
            inputs = ("scores", "choice") if scoring else ("choice",)
            return [*scoring, Choose("choice", job, splits), Student("student", job, splits, inputs=inputs)]
        return [
            *scoring_stages(job, splits),
            Choose("choice", job, splits, inputs=("scores",), chooses_order=self.name == AUTO),
            Student("student", job, splits, inputs=("scores", "choice")),
        ]


@register_recipe(AUTO)
class Auto(Tuned):
    """A probe, then a student with the start, settings and order that it suggests. Also --scheduler auto."""

    chooses = (*SETTINGS, "drop_suspects", "stratify", "difficulty", "ranking")


@dataclass(frozen=True, eq=False)
class Choose(Stage):
    """The choice is stored, so that a later version's rule cannot change a run in progress."""

    chooses_order: bool = True

    def stored(self, context: "Context", folder: Path) -> Choice | None:
        config = context.processes.on_main(lambda: Run(folder).record)
        return None if config.choice is None else Choice(config.choice, config.reasons)

    def run(self, context: "Context", folder: Path | None, inputs: Mapping[str, Any]) -> Choice:
        if "scores" in inputs:
            settings = choose_settings(self.job, self.splits.train, inputs["scores"])
            order = self._order(inputs["scores"], settings) if self.chooses_order else Choice({})
        else:
            reason = (
                f"It has rules only for classes, so {self.job.objective_for(self.splits.train).name} trains as usual."
            )
            settings, order = Choice({}), Choice({"scheduler": self.job.scheduler.name}, [reason])
        options, reasons = {**order.options, **settings.options}, [*settings.reasons, *order.reasons]
        if uses_probe(self.job) and with_choice(self.job, options).score_columns:
            options["teacher_probe"] = True
        if folder:
            context.processes.on_main(lambda: update_config(folder, choice=options, reasons=reasons))
        return Choice(options, reasons)

    def _order(self, scores: Scores, settings: Choice) -> Choice:
        job, training = self.job, with_choice(self.job, settings.options).training
        num_draws = training.last_step(len(self.splits.train)) * training.batch_size
        suggested = choose_options(scores, num_draws, has_head_start=training.head_start)
        given = {name: value for name, value in values_of(job.curriculum).items() if name in job.given}
        reasons = list(suggested.reasons)
        if any(suggested.options.get(name, job.default_of(name)) != value for name, value in given.items()):
            reasons.append("Where the flags that you gave say otherwise, they win.")
        return Choice({**suggested.options, **given}, reasons)
