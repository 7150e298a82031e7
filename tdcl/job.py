"""A job: the chosen components and every option, checked and typed. Flags become one only in `resolve`."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tdcl.config.components import AUTO, DEFAULT_SCHEDULER, Components
from tdcl.config.fields import Option, options_of, values_of
from tdcl.config.options import (
    DEFAULT_RECIPE,
    CurriculumOptions,
    DataOptions,
    GuessOptions,
    RuntimeOptions,
    TeacherOptions,
    TrainingOptions,
)
from tdcl.config.registry import REGISTRIES, Component
from tdcl.data.examples import Examples
from tdcl.difficulty import DIFFICULTIES, Difficulty
from tdcl.difficulty.base import check_needs
from tdcl.difficulty.builtin import OWN_COLUMN
from tdcl.errors import UserError
from tdcl.metrics.goal import Goal
from tdcl.objectives import IMPLIED
from tdcl.reviewing.checks import Review
from tdcl.schedulers import Scheduler
from tdcl.schedulers.base import reacts
from tdcl.schedulers.choose_order import Choice
from tdcl.schedulers.even_groups import EvenGroups
from tdcl.schedulers.make_plan import asks_for_groups, columns_needed, difficulty_for
from tdcl.tasks import Task

_GROUPS = ("data", "curriculum", "teaching", "guessing", "training", "runtime")
_ABOUT_ORDER = values_of(CurriculumOptions()) | values_of(TeacherOptions())  # with their defaults


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """`given` has the flags that make this job. `settled` has those of them that `resolve` supplied."""

    given: Mapping[str, Any]
    settled: Mapping[str, Any]
    components: Components
    task: Task
    scheduler: Scheduler
    recipe: Any
    goal: Goal
    data: DataOptions
    curriculum: CurriculumOptions
    teaching: TeacherOptions
    guessing: GuessOptions
    training: TrainingOptions
    runtime: RuntimeOptions
    review: Review | None = None  # what --reviewed says of the data
    choice: Choice | None = None  # what a recipe has changed, and why

    @property
    def name(self) -> str:
        """What users call its way of ordering."""
        return AUTO if self.recipe.name == AUTO else self.scheduler.name

    @property
    def stated(self) -> set[str]:
        """The options that the user or the task has settled, so that a recipe leaves them alone."""
        given = {name for name, value in self.given.items() if value is not None}
        return given | (self.task.defaults.keys() - self.task.guesses)

    # The scores that it needs

    @property
    def difficulty(self) -> str | None:
        """What ranks the examples, if anything does."""
        curriculum = self.curriculum
        if self.recipe.reads and self.scheduler.difficulty is None:
            return OWN_COLUMN if curriculum.difficulty_column else curriculum.difficulty or self.recipe.reads[0]
        return difficulty_for(self.scheduler, curriculum)

    @property
    def score_columns(self) -> list[str]:
        """The scores that the plan and the recipe read. With none, the job trains in plain random order."""
        names = [self.difficulty, *columns_needed(self.scheduler, self.curriculum), *self.recipe.reads]
        return [name for name in dict.fromkeys(names) if name]

    @property
    def unused(self) -> list[str]:
        """The options that have no effect, because nothing is ranked."""
        used = {"stratify", "order", "ranking", "curriculum_steps"} if reacts(self.scheduler) else {"stratify"}
        used |= set() if self.data.unlabelled is None else {"teacher"}
        return [] if self.score_columns else [name for name in _ABOUT_ORDER if name not in used]

    def difficulty_named(self, name: str) -> Difficulty:
        kind = DIFFICULTIES.find(name)
        check_needs(kind)
        return self.components.made(kind)

    def check_groups(self, train: Examples) -> None:
        difficulties = [part for part in self._parts if isinstance(part, Difficulty) and part.needs_groups]
        asking = asks_for_groups(self.scheduler, self.curriculum)
        asking = asking or next((f"--difficulty {part.name}" for part in difficulties), None)
        orders_a_pool = self.data.unlabelled is not None and self.recipe.name != AUTO  # whose rows all have groups
        if asking and train.groups is None and not orders_a_pool:
            can_name = "group_column" in self._entries
            remedy = "Name their column with --group-column" if can_name else "Use --train-file and --group-column"
            raise UserError(f"{asking} needs groups, and the training rows have none. {remedy}.")
        if isinstance(self.scheduler, EvenGroups) and self.training.class_weights != "none":
            raise UserError(
                "--scheduler even-groups already evens out the classes, so --class-weights would tip them the other "
                "way. Drop it."
            )

    # How it is stored

    @cached_property
    def options(self) -> dict[str, Any]:
        """Every option, in the form that JSON stores. A table in memory appears as its type."""
        chosen: dict[str, Any] = {"task": self.task, "scheduler": self.scheduler, "recipe": self.recipe}
        chosen |= {"objective": self.goal.objective, "best_metric": self.goal.best_metric}
        values = {name: _no_table(value) for config in self._configs for name, value in values_of(config).items()}
        values |= {kind: component.name for kind, component in chosen.items()} | {"difficulty": self.difficulty}
        return json.loads(json.dumps(values))

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The options that affect the result and are not at their default.

        Leaving defaults out lets a later version add options without disowning earlier runs.
        """
        counted = [name for name, entry in self._entries.items() if entry.affects_result and name not in self.unused]
        names = ["task", "scheduler", "recipe", *counted]
        return {name: self.options[name] for name in names if self.options[name] != self.default_of(name)}

    def default_of(self, name: str) -> Any:
        """Whatever the task may prefer."""
        objective = self.goal.objective
        implied = objective.name if objective.name in IMPLIED else None
        usual = {"recipe": DEFAULT_RECIPE, "objective": implied, "best_metric": objective.metric}
        return usual.get(name, self._entries[name].stored_default if name in self._entries else None)

    @cached_property
    def _parts(self) -> list[Component]:
        parts = [self.task, self.scheduler, self.recipe, self.goal.objective, *self.goal.shown]
        if (ranking := self.curriculum.difficulty or self.scheduler.difficulty) and not self.teaching.scores:
            parts.append(self.difficulty_named(ranking))
        return parts

    @cached_property
    def _configs(self) -> list[Any]:
        return [*(part.config for part in self._parts), *(getattr(self, group) for group in _GROUPS)]

    @cached_property
    def _entries(self) -> dict[str, Option]:
        return {entry.name: entry for config in self._configs for entry in options_of(config.__class__)}

    # Related jobs

    def replace(self, **changes: Any) -> "Job":
        """With another scheduler, recipe, or value of an option that every job has."""
        fields: dict[str, Any] = {}
        left = dict(changes)
        for group in _GROUPS:
            own = {name: left.pop(name) for name in left.keys() & values_of(getattr(self, group))}
            fields[group] = dataclasses.replace(getattr(self, group), **own)
        for kind, name in left.items():
            fields[kind] = self.components.made(REGISTRIES[kind].find(name))
        if best := changes.get("best_metric"):
            asked = [best, *(metric.name for metric in self.goal.shown)]
            fields["goal"] = self.goal.showing(asked, self.components.made)
        return dataclasses.replace(self, given={**self.given, **changes}, **fields)

    def in_random_order(self, **changes: Any) -> "Job":
        """The same training, with no curriculum and no teacher."""
        job = self.replace(**{**_ABOUT_ORDER, "scheduler": DEFAULT_SCHEDULER, "recipe": DEFAULT_RECIPE, **changes})
        needless = {*_ABOUT_ORDER, "recipe"} - changes.keys() - (self.task.defaults.keys() - {"ranking"})
        return dataclasses.replace(job, given=_without(job.given, needless))

    def without_guesses(self) -> "Job":
        """For splits with no pool. --unlabelled stays, since it is also what allows blank labels."""
        unset = values_of(GuessOptions())
        return dataclasses.replace(self.replace(**unset), given=_without(self.given, unset))

    def with_choice(self, choice: Choice) -> "Job":
        """The plain job that a recipe has chosen."""
        return dataclasses.replace(self.replace(**choice.options, recipe=DEFAULT_RECIPE), choice=choice)


def _without(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _no_table(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_no_table(item) for item in value]
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"
