"""Sets a student beside the model that it is distilled from. That model's part is stored, so it is needed only once."""

import math
import timeit
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tdcl.data.examples import Examples, Splits
from tdcl.data.predictions import Predictions
from tdcl.inference.guessing import outputs_for
from tdcl.inference.locating import run_at
from tdcl.inference.predictor import Predictor
from tdcl.metrics.goal import Goal
from tdcl.metrics.intervals import figure_of
from tdcl.runs.folder import DISTILLED_FROM, Run, predictions_path, read_parquet
from tdcl.runs.records import Distilled, DistilledFrom, Side
from tdcl.stages.context import Context
from tdcl.stages.training_rows import training_rows
from tdcl.storage import read_json, reading, write_json
from tdcl.tables.export import write_table

_ROWS_TIMED = 1000
_RECORD = "model.json"


def examine_teacher(context: Context, home: Path, name: str, teacher: Predictor, splits: Splits, goal: Goal) -> None:
    """Rows that it trained on would flatter it, and through it the student, so they are left out."""
    run, named, tables = run_at(name), _judged(splits), {}
    learnt = run and _learnt_by(run, splits, goal)
    is_seen = {key: split.are_in(learnt) if learnt else np.zeros(len(split), bool) for key, split in named.items()}
    reads_all = any(read.endswith("probabilities") for read in goal.best_metric.reads)
    for key, split in named.items():
        if not is_seen[key].all():
            unseen = split.take(np.flatnonzero(~is_seen[key]))
            table = goal.objective.predict(outputs_for(teacher, unseen), unseen).table(all_probabilities=reads_all)
            tables[key] = table | ({} if unseen.groups is None else {"group": unseen.groups})
    record = DistilledFrom(
        model=name,
        parameters=_size(teacher),
        rows_per_second=_speed(teacher, splits),
        seconds=run.seconds.total if run and run.finished else 0.0,
        fingerprints={key: named[key].fingerprint for key in tables},
        seen={key: int(flags.sum()) for key, flags in is_seen.items()} if learnt else None,
    )

    def write() -> None:
        for key, table in tables.items():
            write_table(predictions_path(home / DISTILLED_FROM, key), table)
        write_json(home / DISTILLED_FROM / _RECORD, record.to_json())

    context.on_main(write)


def distilled_from(home: Path) -> DistilledFrom:
    with reading(path := home / DISTILLED_FROM / _RECORD):
        return DistilledFrom.from_json(read_json(path))


def side_by_side(home: Path, student: Predictor, splits: Splits, goal: Goal) -> Distilled:
    """Once its predictions are stored. `student` is the saved model, as tdcl-predict would run it."""
    record, ours, theirs, agreement = distilled_from(home), {}, {}, {}
    for name, split in _judged(splits).items():
        if record.fingerprints.get(name) == split.fingerprint:
            table = read_parquet(predictions_path(home / DISTILLED_FROM, name)).to_pydict()
            taught = goal.objective.predictions.from_table(table, split.label_names)
            learnt = Run(home).predicted(name).of_ids(taught.ids)
            agreement[name] = _agreement(taught, learnt, are_numbers=goal.objective.can_offer("numbers"))
            if split.is_labelled:
                theirs[name], ours[name] = (figure_of(goal.best_metric, side) for side in (taught, learnt))
    return Distilled(
        teacher=Side(record.model, record.parameters, record.rows_per_second, _finite(theirs)),
        student=Side(Run(home).record.options["model"], _size(student), _speed(student, splits), _finite(ours)),
        agreement=_finite(agreement),
        seen=record.seen,
    )


def _judged(splits: Splits) -> dict[str, Examples]:
    return {"dev": splits.dev, **splits.tests}


def _learnt_by(run: Run, splits: Splits, goal: Goal) -> Examples | None:
    train = splits.train
    return train if run.record.data["train"].fingerprint == train.fingerprint else training_rows(run, goal.objective)


def _size(model: Predictor) -> int:
    with model.network.as_stock() as stock:
        return sum(weights.numel() for weights in stock.parameters())


def _speed(model: Predictor, splits: Splits) -> float:
    """Tokenising included. Both models get the same rows twice, since the first pass also sets up their kernels."""
    rows = splits.unlabelled or splits.train.without_guesses
    rows = rows.take(np.arange(0, len(rows), -(-len(rows) // _ROWS_TIMED)))
    return len(rows) / min(timeit.repeat(lambda: outputs_for(model, rows), number=1, repeat=2))


def _agreement(theirs: Predictions, ours: Predictions, *, are_numbers: bool) -> float:
    if not are_numbers:
        return float((theirs.predicted == ours.predicted).reshape(len(ours), -1).all(axis=1).mean())
    varies = np.ptp(theirs.predicted) and np.ptp(ours.predicted)
    return float(np.corrcoef(theirs.predicted, ours.predicted)[0, 1]) if varies else math.nan


def _finite(figures: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if math.isfinite(value)}
