"""The components that some flags choose, and so which options exist and what their values are."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tdcl.config.fields import SYNONYMS, Option, build, options_of, values_of
from tdcl.config.options import (
    DEFAULT_RECIPE,
    ChoiceOptions,
    CurriculumOptions,
    DataOptions,
    GuessOptions,
    RuntimeOptions,
    TeacherOptions,
    TrainingOptions,
)
from tdcl.config.plugins import load_plugins
from tdcl.config.registry import REGISTRIES, Component, Registry, defined_in
from tdcl.errors import UserError, closest, unknown

DEFAULT_TASK = "custom"  # once its data is named
DEFAULT_SCHEDULER = "random"
AUTO = "auto"  # a recipe, which --scheduler chooses too
TUNED = "tuned"  # the recipe of its baseline
DISTIL = "distil"  # the recipe that --distil-from chooses

_COMMON: dict[str, type] = {
    "data": DataOptions,
    "curriculum": CurriculumOptions,
    "teacher": TeacherOptions,
    "guessed labels": GuessOptions,
    "training": TrainingOptions,
    "running": RuntimeOptions,
}
_OWN_FLAGS = ("--config", "--help", "--help-all", "--list", "--version")


@dataclass(frozen=True)
class Components:
    """`kinds` has the chosen classes by kind, and `defaults` those of the task and the objective."""

    kinds: Mapping[str, list[Any]]
    defaults: Mapping[str, Any]
    given: Mapping[str, Any]
    _made: dict[type, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Components":
        load_plugins(build(RuntimeOptions, {"user_dir": given.get("user_dir", ())}).user_dir)
        if given.keys() & {"train_file", "dataset"}:
            given = {"task": DEFAULT_TASK, **given}
        task = REGISTRIES["task"].find(given["task"]) if given.get("task") else None
        defaults = dict(task.defaults) if task else {}
        if given.get("teacher") or given.get("scores"):  # these stand in for any teacher that the task describes
            defaults = {name: value for name, value in defaults.items() if name not in values_of(TeacherOptions())}
        values = defaults | {name: value for name, value in given.items() if not _is_unset(value)}
        if values.get("scheduler") == AUTO:
            if values.setdefault("recipe", AUTO) != AUTO:
                raise UserError(f"--scheduler auto is a recipe, so it cannot go with --recipe {values['recipe']}.")
            values["scheduler"] = DEFAULT_SCHEDULER
            given = {**given, "scheduler": DEFAULT_SCHEDULER, "recipe": AUTO}
        values.setdefault("recipe", DEFAULT_RECIPE)
        if values.get("distil_from"):
            if values["recipe"] not in (DEFAULT_RECIPE, AUTO, TUNED, DISTIL):
                raise UserError(f"--distil-from is a recipe, so it cannot go with --recipe {values['recipe']}.")
            values["recipe"], given = DISTIL, {**given, "recipe": DISTIL}
        scheduler = REGISTRIES["scheduler"].find(values.get("scheduler", DEFAULT_SCHEDULER), also=[AUTO])
        if scheduler.ranks_globally or values.get("difficulty_column"):
            defaults.pop("ranking", None)
        kinds = {"task": [task] if task else [], "scheduler": [scheduler], "difficulty": _ranking(values, scheduler)}
        kinds |= {kind: _named_in(values, registry) for kind, registry in REGISTRIES.items() if kind not in kinds}
        for objective in kinds["objective"]:  # a task that names the objective itself knows better
            defaults = {**objective.defaults, **defaults} if "objective" in defaults else defaults | objective.defaults
        components = cls(kinds, defaults, given)
        components.check_no_clash()
        return components

    @cached_property
    def groups(self) -> dict[str, type]:
        """The dataclasses of options, by title, in the order of --help-all."""
        own = {f"{kind} {part.name}": part.Config for kind, parts in self.kinds.items() for part in parts}
        return {"components": ChoiceOptions, **own, **_COMMON}

    @cached_property
    def options(self) -> dict[str, Option]:
        return {entry.name: entry for config in self.groups.values() for entry in options_of(config)}

    def names_in(self, title: str) -> list[str]:
        return [entry.name for entry in options_of(self.groups[title])]

    @cached_property
    def configs(self) -> dict[type, Any]:
        """Each group's checked values: as given, else from the task's defaults, else from the field."""
        if not self.kinds["task"]:
            raise UserError(f"--train-file or --task is required. The tasks are: {', '.join(REGISTRIES['task'])}.")
        for name in sorted(self.given.keys() - self.options):
            raise unknown("option", name, self.options, synonyms=SYNONYMS)
        self._check_defaults()
        configs, faults = dict[type, Any](), []
        for config in self.groups.values():
            try:
                configs[config] = build(config, {**self.defaults, **self.given})
            except UserError as fault:
                faults.append(str(fault))
        if faults:
            raise UserError(" ".join(faults))
        return configs

    def made(self, kind: Any) -> Any:
        """The instance of any component, chosen or not."""
        if kind not in self._made:
            self._made[kind] = kind(self.configs.get(kind.Config) or build(kind.Config, self.defaults))
        return self._made[kind]

    def chosen(self, kind: str) -> Any:
        return next(map(self.made, self.kinds[kind]), None)

    def check_no_clash(self, taken: Iterable[str] = _OWN_FLAGS, by: str = "tdcl") -> None:
        owners = dict.fromkeys(taken, f"{by} itself")
        for title, config in self.groups.items():
            owner = f"{title} in {defined_in(config)}"
            for word in (word for entry in options_of(config) for word in entry.flags):
                if owners.setdefault(word, owner) != owner:
                    raise UserError(f"{word} is declared by both {owners[word]} and {owner}. Rename the plugin's.")

    def _check_defaults(self) -> None:
        """A task's default may be for any component, chosen or not."""
        (task,) = self.kinds["task"]
        others = [part for kind, registry in REGISTRIES.items() if kind != "task" for part in registry.values()]
        valid = {*self.options, *(entry.name for part in others for entry in options_of(part.Config))}
        for name in sorted(task.defaults.keys() - valid):
            meant = closest(name, sorted(valid), SYNONYMS)
            raise UserError(
                f"The task {task.name!r} in {defined_in(task)} has a default for {name!r}, which is no option. "
                + (f"Did you mean {meant!r}?" if meant else "Remove it, or load the plugin that it is for.")
            )


def applicable(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the given options that the components they choose have."""
    valid = Components.of(given).options
    return {name: value for name, value in given.items() if name in valid}


def _is_unset(value: Any) -> bool:
    """A table in memory has no truth value."""
    return value is None or (isinstance(value, str) and not value)


def _ranking(values: Mapping[str, Any], scheduler: Any) -> list[type[Component]]:
    """With score files, the difficulty is any of their columns, and has no flags."""
    name, registry = values.get("difficulty") or scheduler.difficulty, REGISTRIES["difficulty"]
    if name is None or values.get("scores") or (values.get("compare") and name not in registry):
        return []
    return [registry.find(name)]


def _named_in(values: Mapping[str, Any], registry: Registry[Any]) -> list[type[Component]]:
    names: list[Any] = []
    for option in registry.chosen_by:
        value = values.get(option, ())
        names += value if isinstance(value, list | tuple) else [value]
    return [registry.find(name) for name in dict.fromkeys(map(str, names))]
