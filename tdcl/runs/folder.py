"""Reads a run folder. Nothing in one is ever executed."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tdcl.data.predictions import Predictions
from tdcl.difficulty import Difficulty, score_dynamics
from tdcl.difficulty.dynamics import Dynamics, count_epochs
from tdcl.difficulty.score_files import read_scores
from tdcl.difficulty.scores import Scores
from tdcl.errors import UserError
from tdcl.objectives import OBJECTIVES, Objective
from tdcl.runs import upgrade
from tdcl.runs.evaluations import (
    EVALUATIONS,
    MISTAKES,
    PREDICTIONS,
    EvaluationRecord,
    evaluation_folder,
    read_evaluations,
)
from tdcl.runs.guesses import GUESSES, latest_guesses
from tdcl.runs.records import Results, Role, RunConfig, Seconds, TeacherRecord
from tdcl.storage import read_json, reading

CHOICE, DROPPED, DISTILLED_FROM = "choice.json", "dropped.csv", "distilled-from"


class Run:
    """A run folder. `results` is its results.json and any later tests; `scores` are what it made or was taught from."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def finished(self) -> bool:
        return (self.path / "results.json").exists()

    @property
    def config(self) -> dict[str, Any]:
        """What was asked for, with what a recipe then chose and how long the curriculum and the dynamics came to be."""
        config = upgrade.config(self._stored_config, self.path)
        choice = read_json(self.path / CHOICE) if (self.path / CHOICE).exists() else {}
        results = self._stored_results if self.finished else {}
        lengths = {name: results[name] for name in ("curriculum_steps", "dynamics_epochs") if name in results}
        return config | choice | lengths | {"format": config["format"]}

    @property
    def results(self) -> dict[str, Any]:
        stored = self._stored_results
        if not read_evaluations(self.path):
            return stored
        return json.loads(json.dumps(Run(self.path).outcome.to_json())) | {"format": stored["format"]}

    @property
    def _stored_results(self) -> dict[str, Any]:
        if self._stored_config and not self.finished:
            raise UserError(f"{self.path} has not finished. Run its command again to resume it.")
        return upgrade.results(read_json(self.path / "results.json"), self._stored_config["data"])

    @cached_property
    def _stored_config(self) -> dict[str, Any]:
        if not (self.path / "config.json").is_file():
            raise UserError(f"{self.path} is not a run folder: it has no config.json. Name a run's --save-dir.")
        return read_json(self.path / "config.json")

    @cached_property
    def record(self) -> RunConfig:
        """`config`, typed."""
        with reading(self.path / "config.json"):
            return RunConfig.from_json(self.config)

    @cached_property
    def outcome(self) -> Results:
        """`results`, typed."""
        results = self._first_outcome
        if not self.evaluations:
            return results
        tests = {**results.tests, **{name: record.result for name, record in self.evaluations.items()}}
        baseline = self.baseline.outcome if self.baseline else results.baseline
        return replace(results, tests=tests, baseline=baseline and baseline.on_tests(tests))

    @cached_property
    def _first_outcome(self) -> Results:
        with reading(self.path / "results.json"):
            return upgrade.with_class_figures(Results.from_json(self._stored_results), self.record, self.predicted)

    @cached_property
    def evaluations(self) -> dict[str, EvaluationRecord]:
        """The tests that it got once it had finished, by name."""
        return read_evaluations(self.path)

    @cached_property
    def baseline(self) -> "Run | None":
        """The teacher that a student's results are set beside, if it is still there."""
        results, teacher = self._first_outcome.baseline, Run(_teacher_path(self))
        return teacher if results and teacher.finished and teacher.seconds == results.seconds else None

    @property
    def seconds(self) -> Seconds:
        """All that a probe's results have."""
        return Seconds.from_json(self._stored_results["seconds"])

    @cached_property
    def scores(self) -> Scores:
        stored = self.path / "scores.parquet"
        return read_scores(stored) if stored.exists() else teacher_scores(self)

    @cached_property
    def dynamics(self) -> Dynamics:
        """The run's own dynamics, or a student's teacher's."""
        return read_dynamics(teacher_of(self))

    @property
    def guesses(self) -> dict[str, list[Any]]:
        """The latest labels that a model gave it: `text`, `guessed_label`, `probability`, `labelled_by` and more."""
        return latest_guesses(self.path).to_pydict()

    def log(self, event: str) -> list[dict[str, Any]]:
        """The lines of log.jsonl for "train" or "dev"."""
        path = self.path / "log.jsonl"
        with reading(path):
            whole_lines = path.read_text(encoding="utf-8").split("\n")[:-1]  # a kill may leave half a line
            return [entry for entry in map(json.loads, whole_lines) if entry["event"] == event]

    def predictions(self, split: str) -> dict[str, list[Any]]:
        """The columns `id`, `prediction`, `probability` and, if the split has labels, `label` and `correct`."""
        later = evaluation_folder(self.path, split) / PREDICTIONS
        return read_parquet(later if split in self.evaluations else predictions_path(self.path, split)).to_pydict()

    def predicted(self, split: str) -> Predictions:
        """`predictions`, typed."""
        names = self.evaluations.get(split, self.record).label_names
        return OBJECTIVES.get(self.record.objective, Objective).predictions.from_table(self.predictions(split), names)

    def mistakes(self, split: str, count: int) -> list[dict[str, Any]]:
        """The surest wrong answers, with `line` and `text` if the run stored those."""
        path = evaluation_folder(self.path, split) / MISTAKES if split in self.evaluations else mistakes_path(self.path)
        if path.exists():
            return [row for row in read_parquet(path).to_pylist() if row["split"] == split][:count]
        predictions = self.predicted(split)
        return [] if predictions.probability is None else list(predictions.surest_mistakes(count).values())


def read_parquet(path: Path) -> Any:
    import pyarrow.parquet

    with reading(path):
        return pyarrow.parquet.ParquetFile(path).read()


def implied_options(folder: Path) -> dict[str, Any]:
    """What a run or study of an earlier version took without being told, and must go on taking, in new seeds too."""
    study, implied = study_folder(folder), dict[str, Any]()
    if (study / "study.json").is_file():
        implied |= upgrade.study(read_json(study / "study.json")).get("implied", {})
        for config in study.glob("*/seed-*/config.json"):
            with suppress(UserError):  # another's damaged run is not this one's concern
                implied |= upgrade.curriculum_rule(Run(config.parent).record.options)
    if (folder / "config.json").is_file():
        record = Run(folder).record
        implied |= {**record.implied, **upgrade.curriculum_rule(record.options)}
    return implied


def study_folder(folder: Path) -> Path:
    """Where the study would be, if this folder is one, or is one of its runs."""
    return folder.absolute().parent.parent if folder.name.startswith("seed-") else folder


def mistakes_path(folder: Path) -> Path:
    return folder / "mistakes.parquet"


def predictions_path(folder: Path, split: str) -> Path:
    return folder / "predictions" / f"{quote(split, safe='')}.parquet"


def check_not_part_of_a_run(output: Path) -> None:
    path = output.resolve()
    if path.parent.name in ("dynamics", "predictions", GUESSES):
        folder, is_needed = path.parent.parent, path.suffix == ".parquet"
    elif path.parent.parent.name == EVALUATIONS:
        folder, is_needed = path.parents[2], path.name in (PREDICTIONS, MISTAKES)
    else:
        folder, is_needed = path.parent, path.name in ("log.jsonl", "mistakes.parquet", "scores.parquet")
        if path.name == "scores.parquet" and (folder / "dynamics").exists():  # a teacher stores none itself
            is_needed = False
    if is_needed and path.exists() and (folder / "config.json").exists():
        raise UserError(f"{output} is part of a run, which needs it. Write somewhere else.")


def check_has_model(run: Run) -> None:
    if run.record.role == Role.PROBE:
        raise UserError(f"{run.path} is a probe, which has dynamics but no model. Name a student, or use tdcl-score.")


def teacher_of(run: Run) -> Run:
    """The run that recorded the dynamics behind `run`, which is itself if it trained in random order."""
    if run.record.role != Role.STUDENT:
        return run
    teacher = Run(_teacher_path(run))
    if not teacher.path.is_dir():
        scores = run.path / "scores.parquet"
        raise UserError(
            f"{run.path} has no teacher's dynamics (looked in {teacher.path}). "
            + f"Its scores are in {scores}. " * scores.exists()
            + "For dynamics, name a run that trained with --scheduler random."
        )
    if _may_start_from_teacher(run):
        return teacher_of(teacher)
    if teacher.record.role == Role.STUDENT:
        raise UserError(f"{teacher.path} has no dynamics. Name a run that trained with --scheduler random.")
    return teacher


def has_dynamics(run: Run) -> bool:
    teacher = Run(_teacher_path(run))
    if _may_start_from_teacher(run) and teacher.finished:
        return has_dynamics(teacher)
    return any(count_epochs(it.path / "dynamics") for it in (run, teacher))


def _may_start_from_teacher(run: Run) -> bool:
    """Rounds do, so their teacher may itself be a student."""
    return run.record.options.get("unlabelled") is not None


def _teacher_path(run: Run) -> Path:
    return run.path / (run.record.teacher or "teacher")


def read_dynamics(run: Run, *, epochs: int | None = None, allow_unfinished: bool = False) -> Dynamics:
    """The first `epochs` of a teacher's dynamics, or all. A missing epoch is never passed over in silence."""
    planned, recorded = run.record.dynamics_epochs or 0, count_epochs(run.path / "dynamics")
    if planned == 0:
        raise UserError(
            f"{run.path} trained for less than one epoch, so it has no dynamics. Raise --max-steps or --patience."
        )
    if epochs and epochs > planned:
        raise UserError(f"--teacher-epochs is {epochs}, but {run.path} has only {planned}. Lower it.")
    if run.finished and recorded != planned:
        raise UserError(f"{run.path / 'dynamics'} holds {recorded} of its {planned} epochs. Restore the others.")
    if not run.finished and not (allow_unfinished and recorded):
        raise UserError(
            f"{run.path} has not finished: it has recorded {recorded} of {planned} epochs. Run its command again "
            "to resume it, or score those epochs with tdcl-score --allow-unfinished."
        )
    return Dynamics.load(run.path / "dynamics").first_epochs(epochs)


def teacher_scores(run: Run, dynamics: Dynamics | None = None, difficulties: list[Difficulty] | None = None) -> Scores:
    """Scores from a run's dynamics, with a record of the teacher that made them."""
    teacher = teacher_of(run)
    dynamics = dynamics or read_dynamics(teacher)
    config = teacher.record
    record = TeacherRecord(**vars(config.signature), epochs=dynamics.num_epochs)
    if teacher.finished:
        share = dynamics.num_epochs / (config.dynamics_epochs or 1)
        is_whole_model = share == 1 and config.role == Role.TEACHER
        record = replace(
            record, seconds=teacher.seconds.fit * share, results=teacher.outcome if is_whole_model else None
        )
    return replace(score_dynamics(dynamics, difficulties), teacher=record.to_json(), source=str(teacher.path))


def teacher_record(scores: Scores) -> TeacherRecord:
    with reading(Path(scores.source)):
        return TeacherRecord.from_json(upgrade.teacher(scores.teacher or {}))
