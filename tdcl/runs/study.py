"""A study folder: study.json lists the arms and seeds, and each pair has a run in ARM/seed-N."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tdcl.config.components import TUNED
from tdcl.config.fields import flag
from tdcl.errors import UserError
from tdcl.runs import upgrade
from tdcl.runs.folder import Run
from tdcl.runs.records import Record, Role, RunConfig, Signature
from tdcl.storage import read_json, reading, short_hash, write_json

BASELINE = "random"
REORDERING = ("drop_hardest", "keep_ambiguous", "drop_suspects", "stratify")  # even under the scheduler random
REPORT_TABLES = (
    "accuracy",
    "metrics",
    "differences",
    "time",
    "sweep",
    "tests",
    "groups",
    "classes",
    "confusions",
    "mistakes",
)
TABLE_KINDS = ("md", "csv", "tex", "xlsx")


def arm_folder(arm: str) -> str:
    """A readable name, with a hash wherever two arms might otherwise share it."""
    readable = re.sub(r"[^a-z0-9]+", "-", arm.lower()).strip("-")[:60]
    return readable if readable == arm and arm not in ("teachers", "report") else f"{readable}-{short_hash(arm)[:6]}"


@dataclass(frozen=True)
class Trial:
    """One point of a sweep's grid, with its mean dev score."""

    options: Mapping[str, Any]
    dev: float
    is_chosen: bool


@dataclass(frozen=True)
class Sweep:
    options: Sequence[str]
    seeds: Sequence[int]
    trials: Mapping[str, Sequence[Trial]]  # by arm

    def chosen(self, arm: str) -> Mapping[str, Any]:
        return next(trial.options for trial in self.trials[arm] if trial.is_chosen)

    def edge_notes(self) -> list[str]:
        """With only two values, either is an edge."""
        notes = []
        for arm, trials in self.trials.items():
            for name, best in self.chosen(arm).items():
                values = {trial.options[name] for trial in trials}
                if len(values) > 2 and not isinstance(best, str) and best in (min(values), max(values)):
                    notes.append(
                        f"{arm} is best at the edge of the sweep, {flag(name)} {best}, and may do better beyond it."
                    )
        return notes


@dataclass(frozen=True)
class Rivals:
    """The arms that tell whether an arm's teacher paid.

    `without` is the same arm with no guessed labels. `control` has no teacher either, and takes as many `steps` as
    the arm and its teacher together.
    """

    without: str | None = None
    control: str | None = None
    steps: int | None = None


@dataclass(frozen=True)
class Study(Record):
    path: Path
    arms: Sequence[str] = ()
    seeds: Sequence[int] = ()
    settings: Signature | None = None  # what all the arms share
    short_budgets: Mapping[str, int] = field(default_factory=dict)  # the steps of each arm's short control
    rivals: Mapping[str, Rivals] = field(default_factory=dict)  # one that is not in `arms` had no use for its pool
    sweep: Sweep | None = None
    implied: Mapping[str, Any] = field(default_factory=dict)  # as in a run's config

    @classmethod
    def open(cls, path: Path) -> "Study":
        """The study in `path`, or an empty one."""
        if (path / "config.json").exists():
            raise UserError(f"{path} holds a single run, not a study. Choose another --save-dir.")
        if not (path / "study.json").exists():
            return cls(path)
        with reading(path / "study.json"):
            return cls.from_json(upgrade.study(read_json(path / "study.json")) | {"path": path})

    def save(self) -> None:
        write_json(self.path / "study.json", {name: value for name, value in self.to_json().items() if name != "path"})

    def run(self, arm: str, seed: int) -> Run:
        return Run(self.path / arm_folder(arm) / f"seed-{seed}")

    def finished(self) -> dict[str, dict[int, Run]]:
        """The finished runs by arm and seed. An arm with none is left out."""
        runs = {arm: {seed: self.run(arm, seed) for seed in self.seeds} for arm in self.arms}
        done = {arm: {seed: run for seed, run in seeds.items() if run.finished} for arm, seeds in runs.items()}
        return {arm: seeds for arm, seeds in done.items() if seeds}


def arm_signature(signature: Signature, options: Mapping[str, Any]) -> Signature:
    """A run's signature, less all that differs from seed to seed."""
    identity = {name: value for name, value in signature.identity.items() if name != "seed"}
    digest = signature.given_scores and signature.given_scores.split()[0]  # the rest is about the baseline
    if has_outside_scores(options):
        return replace(signature.signature, identity=identity, given_scores=digest)
    inputs = {key: value for key, value in signature.inputs.items() if not key.endswith("/teacher")}
    return Signature(identity, signature.data, None, inputs)


def has_outside_scores(options: Mapping[str, Any]) -> bool:
    """Whether a run's scores come neither from its own teachers nor from its seed's baseline."""
    teacher = options["teacher"]
    return bool(options["scores"] or (teacher and Path(teacher).name != f"seed-{options['seed']}"))


def is_plain(config: RunConfig) -> bool:
    """Whether a run sees all its data in plain random order, and not by a recipe's choice."""
    identity = config.identity
    is_tuned = identity.get("recipe") == TUNED and identity["scheduler"] == BASELINE
    return (config.role == Role.TEACHER or is_tuned) and identity.keys().isdisjoint(REORDERING)


def report_paths(folder: Path) -> list[Path]:
    """What a report may write into a folder."""
    return [
        folder / "summary.json",
        folder / "report.html",
        *(folder / "report" / f"{name}.{kind}" for name in REPORT_TABLES for kind in TABLE_KINDS),
    ]
