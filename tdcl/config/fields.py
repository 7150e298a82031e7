"""Options are declared once, as dataclass fields. This module turns them into flags and checks their values."""

import argparse
import math
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from tdcl.errors import UserError

T = TypeVar("T")

_HOLDS = {"at least": operator.ge, "above": operator.gt, "at most": operator.le, "below": operator.lt}

# Lists of files whose flag means something alone. They are None if it is not given, and True stands for no file.
_MAY_BE_BARE = ("unlabelled",)

# What other tools call our options, for the hint after an unknown one.
SYNONYMS = {
    "learning_rate": "lr",
    "metric": "best_metric",
    "metric_for_best_model": "best_metric",
    "early_stopping_patience": "patience",
    "num_epochs": "epochs",
    "num_train_epochs": "epochs",
    "max_epoch": "epochs",
    "max_update": "max_steps",
    "per_device_train_batch_size": "batch_size",
    "gradient_accumulation_steps": "update_freq",
    "max_grad_norm": "clip_norm",
    "warmup_ratio": "warmup",
    "max_seq_length": "max_length",
    "model_name_or_path": "model",
    "model_name": "model",
    "output_dir": "save_dir",
    "validation_file": "dev_file",
    "eval_steps": "eval_interval",
    "logging_steps": "log_interval",
    "save_steps": "save_interval_updates",
    "bf16": "precision",
    "fp16": "precision",
    "lora_r": "lora_rank",
    "problem_type": "objective",
}


def option(
    default: T,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    metavar: str | None = None,
    affects_result: bool = True,
    formerly: T | None = None,
) -> T:
    """Declares a config field. One that does not affect the result may change when a run resumes.

    `formerly` is how runs behaved before the option existed, if that is not its default.
    """
    bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    metadata = {"help": help, "bounds": bounds, "metavar": metavar, "affects_result": affects_result}
    return field(default=default, metadata=metadata | {"formerly": formerly})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(options: Mapping[str, Any]) -> list[str]:
    """The command-line words that set these options."""
    words = []
    for name, value in options.items():
        if name in _MAY_BE_BARE:
            words += [] if (files := _files_in(value)) is None else [flag(name), *map(str, files)]
        elif isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, list | tuple):
            words += [flag(name), *map(str, value)] if value else []
        elif value is not None:
            words += [flag(name), str(value)]
    return words


def _files_in(value: Any) -> Sequence[Any] | None:
    if value is None or isinstance(value, bool):
        return () if value else None
    return value if isinstance(value, list | tuple) else [value]


@dataclass(frozen=True)
class Option:
    """One field of a config, with its annotation taken apart."""

    field: Field[Any]
    kind: Any  # int, float, str, bool, or Any for values that only Python callers can give
    choices: tuple[Any, ...]
    many: bool
    nullable: bool

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def default(self) -> Any:
        factory = self.field.default_factory
        return self.field.default if factory is MISSING else factory()

    @property
    def affects_result(self) -> bool:
        return self.field.metadata.get("affects_result", True)

    @property
    def flags(self) -> list[str]:
        return [flag(self.name), flag(f"no_{self.name}")] if self.kind is bool else [flag(self.name)]

    @property
    def stored_default(self) -> Any:
        """The value that a run's identity leaves out, as JSON holds it."""
        formerly = self.field.metadata.get("formerly")
        default = self.default if formerly is None else formerly
        return None if default is MISSING else list(default) if isinstance(default, tuple) else default

    def add_to(self, group: argparse._ActionsContainer, default: Any) -> None:
        """`default` is only shown. Just the flags that are given reach the namespace, so defaults are layered later."""
        settings: dict[str, Any] = {"default": argparse.SUPPRESS}
        if self.kind is bool:
            settings["action"] = argparse.BooleanOptionalAction
        else:
            settings["type"] = str if self.kind is Any else self.kind
            settings["nargs"] = "+" if self.many else None
            settings["choices"] = self.choices or None
            fallback = None if self.choices else {int: "N", float: "X"}.get(self.kind)
            settings["metavar"] = self.field.metadata.get("metavar") or fallback
        if self.name in _MAY_BE_BARE:  # as paths, since from Python a list of words may be the texts themselves
            settings |= {"nargs": "*", "type": Path}
        shown = " ".join(map(str, default)) if isinstance(default, tuple | list) else default
        note = " (required)" if default is MISSING else "" if shown in (None, "") else f" (default: {shown})"
        text = self.field.metadata.get("help", "") + note
        group.add_argument(flag(self.name), help=text.replace("%", "%%"), **settings)

    def checked(self, value: Any) -> Any:
        if value is MISSING:
            raise UserError(f"{flag(self.name)} is required")
        value = _files_in(value) if self.name in _MAY_BE_BARE else value
        if value is None and self.nullable:
            return None
        if self.many:
            return tuple(map(self._checked_item, value if isinstance(value, list | tuple) else [value]))
        return self._checked_item(value)

    def _checked_item(self, value: Any) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if self.kind is Any:
            return value
        accepted: Any = {int: Integral, float: Real}.get(self.kind, self.kind)
        if self.choices and value not in self.choices:
            raise UserError(f"{flag(self.name)} must be one of {', '.join(map(str, self.choices))}, not {value!r}")
        if not isinstance(value, accepted) or (self.kind is float and not math.isfinite(value)):
            noun = {int: "a whole number", float: "a finite number", str: "text", bool: "True or False"}[self.kind]
            raise UserError(f"{flag(self.name)} must be {noun}, not {value!r}")
        for relation, bound in self.field.metadata.get("bounds", {}).items():
            if bound is not None and not _HOLDS[relation](value, bound):
                raise UserError(f"{flag(self.name)} must be {relation} {bound}, not {value}")
        return self.kind(value)


@cache
def options_of(config: Any) -> list[Option]:
    hints = get_type_hints(config)
    return [_take_apart(config, declared, hints[declared.name]) for declared in fields(config)]


def _take_apart(config: type, declared: Field[Any], hint: Any) -> Option:
    nullable = get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)
    if nullable:
        hint = next(arm for arm in get_args(hint) if arm is not NoneType)
    many = get_origin(hint) in (tuple, list)
    if many:
        hint = get_args(hint)[0]
    choices = get_args(hint) if get_origin(hint) is Literal else ()
    kind = type(choices[0]) if choices else hint
    if kind not in (int, float, str, bool, Any):
        raise UserError(
            f"{config.__qualname__}.{declared.name} has type {hint}, which cannot be a flag. "
            "Use int, float, str, bool, a Literal, a tuple of those, or one of them | None."
        )
    return Option(declared, kind, choices, many, nullable or kind is Any)


def build(config: type[T], values: Mapping[str, Any]) -> T:
    """Makes a config from those of `values` that it declares, reporting all faults together."""
    checked, faults = {}, []
    for entry in options_of(cast(Any, config)):
        try:
            checked[entry.name] = entry.checked(values.get(entry.name, entry.default))
        except UserError as fault:
            faults.append(str(fault))
    if faults:
        raise UserError("; ".join(faults) + ".")
    return config(**checked)


def values_of(config: Any) -> dict[str, Any]:
    """A config's values, without the deep copy that `dataclasses.asdict` would make of a user's table."""
    return {declared.name: getattr(config, declared.name) for declared in fields(config)}
