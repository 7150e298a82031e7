"""What a run's files say. Each record has the very keys of its JSON, which docs/formats.md describes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from typing import Any, Self

from pydantic import ConfigDict, TypeAdapter, computed_field

from tdcl.metrics import Metric
from tdcl.metrics.judge import SplitResult, zero_shot
from tdcl.storage import FORMAT, short_hash

Json = Mapping[str, Any]

REVIEWED = "--reviewed"  # among the data of a signature, the checked rows
LEFT_OPEN = "left_open"  # among its inputs, the flags that a recipe may choose

_KEYS = {"tests": "test", "choice": "recipe"}
_adapter: Any = cache(TypeAdapter)


class Record:
    __pydantic_config__ = ConfigDict(alias_generator=lambda name: _KEYS.get(name, name))

    def to_json(self) -> dict[str, Any]:
        return _adapter(type(self)).dump_python(self, by_alias=True)

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        return _adapter(cls).validate_python(stored)


class Role(StrEnum):
    TEACHER = "teacher"  # trains in plain random order, and records its dynamics
    STUDENT = "student"  # trains on what earlier stages made
    PROBE = "probe"  # has dynamics, but no model


@dataclass(frozen=True)
class SplitRecord:
    examples: int
    fingerprint: str


@dataclass(frozen=True)
class MetricRecord:
    """Enough to show and compare a metric's values without its plugin."""

    name: str
    best: str
    is_share: bool

    @classmethod
    def of(cls, metric: Metric | type[Metric]) -> "MetricRecord":
        return cls(metric.name, metric.best, metric.is_share)

    @property
    def sign(self) -> int:
        """Times this, a larger value is better."""
        return 1 if self.best == "high" else -1


@dataclass(frozen=True)
class Signature(Record):
    """What makes two runs the same run. Test sets are no part of it.

    `inputs` has digests of what else the result depends on. One may be unknown, as a model that is yet to be downloaded
    is, so they lie outside the hash, and two runs differ if they disagree on one that both know.
    """

    identity: Json = field(default_factory=dict)
    data: Mapping[str, SplitRecord] = field(default_factory=dict)
    given_scores: str | None = None
    inputs: Json = field(default_factory=dict)

    @property
    def signature(self) -> "Signature":
        """Without the rest of a larger record."""
        return Signature(self.identity, self.data, self.given_scores, self.inputs)

    @property
    def hash(self) -> str:
        return short_hash([FORMAT, replace(self.signature, inputs={}).to_json()])


@dataclass(frozen=True, kw_only=True)
class RunConfig(Signature):
    """What was asked for. `teacher` is a path from the run's folder.

    `choice` and its `reasons` come from choice.json. `implied` has the options that a run of an earlier format took
    without being told.
    """

    format: int = FORMAT
    role: Role
    options: Json
    objective: str
    best_metric: MetricRecord
    shown_metrics: list[MetricRecord]
    label_names: list[str]
    pairs: bool
    synthetic: bool
    translated: bool
    all_languages: list[str] = field(default_factory=list)  # those that the task has, found or not
    dynamics_epochs: int | None
    teacher: str | None = None
    choice: Json | None = None
    reasons: list[str] = field(default_factory=list)
    implied: Json = field(default_factory=dict)
    versions: Json = field(default_factory=dict)

    @property
    def trained_with(self) -> Json:
        """The options in force, once the recipe has chosen."""
        return {**self.options, **(self.choice or {})}


@dataclass(frozen=True, kw_only=True)
class ChoiceRecord(Record):
    """The options that a recipe chose. They may have changed how the run is judged."""

    choice: Json
    reasons: list[str]
    best_metric: MetricRecord
    shown_metrics: list[MetricRecord]


@dataclass(frozen=True, kw_only=True)
class Seconds(Record):
    teacher: float = 0.0
    train: float = 0.0
    eval: float = 0.0
    fit: float
    total: float


@dataclass(frozen=True)
class Side:
    """`figures` has those of the best metric, by split."""

    model: str
    parameters: int
    rows_per_second: float
    figures: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Distilled:
    """A student beside the model that it learnt from, on the rows that this model did not train on.

    `seen` counts the others by split, and is None if they are unknown. `agreement` is the share of rows with the same
    answer or, for numbers, their correlation.
    """

    teacher: Side
    student: Side
    agreement: Mapping[str, float]
    seen: Mapping[str, int] | None


@dataclass(frozen=True, kw_only=True)
class SelfTraining:
    """How a model came to learn from its own guesses. `steps` counts its teacher's and every round's."""

    steps: int
    rounds: int = 0
    kept_rounds: int = 0  # fewer only if `dev_judged`
    dev_judged: bool = False


@dataclass(frozen=True, kw_only=True)
class Results(Record):
    format: int = FORMAT
    total_steps: int
    curriculum_steps: int
    best_step: int
    stopped_early: bool = False
    dynamics_epochs: int | None = None  # fewer than were planned, if it stopped early
    skipped: float = 0.0  # the share of the drawn examples that the scheduler did not run
    dev: SplitResult
    tests: Mapping[str, SplitResult]
    temperature: float | None = None
    commonest_output: list[float] = field(default_factory=list)  # for tests that come without the training rows
    seconds: Seconds
    ran_with: Mapping[str, str]
    baseline: "Results | None" = None
    distilled: Distilled | None = None
    self_training: SelfTraining | None = None

    @computed_field
    def dev_accuracy(self) -> float | None:
        return self.dev.metrics.get("accuracy")

    @computed_field
    def zero_shot(self) -> float | None:
        return zero_shot(self.tests, "accuracy")

    @computed_field
    def zero_shot_without_english(self) -> float | None:
        return zero_shot(self.tests, "accuracy", without="en")

    def on_tests(self, others: Mapping[str, SplitResult]) -> "Results":
        """With only its results on the very test sets that those are of."""
        known = {(name, split.fingerprint) for name, split in others.items()}
        return replace(self, tests={name: it for name, it in self.tests.items() if (name, it.fingerprint) in known})


@dataclass(frozen=True, kw_only=True)
class DistilledFrom(Record):
    """The model of --distil-from. `seconds` went into its training. `fingerprints` are of the splits it answered."""

    format: int = FORMAT
    model: str
    parameters: int
    rows_per_second: float
    seconds: float
    fingerprints: Mapping[str, str]
    seen: Mapping[str, int] | None


@dataclass(frozen=True, kw_only=True)
class TeacherRecord(Signature):
    """Where scores came from, as `Scores.teacher` holds it. With no teacher, its signature is empty.

    `other_seconds` is the part of `seconds` that went into anything but the teacher's dynamics.
    """

    format: int = FORMAT
    seconds: float = 0.0
    other_seconds: float = 0.0
    epochs: int | None = None
    results: Results | None = None

    @property
    def is_probe(self) -> bool:
        return bool(self.identity.get("teacher_probe"))

    def with_cost(self, seconds: float) -> "TeacherRecord":
        return replace(self, seconds=self.seconds + seconds, other_seconds=self.other_seconds + seconds)
