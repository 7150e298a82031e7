"""Finds the rows that a finished run trained on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tdcl.config.fields import build
from tdcl.config.options import DataOptions
from tdcl.data.examples import Examples
from tdcl.difficulty.dynamics import Dynamics
from tdcl.errors import UserError
from tdcl.messages import log
from tdcl.objectives import Objective
from tdcl.runs.folder import Run, has_dynamics, teacher_of
from tdcl.runs.records import RunConfig
from tdcl.tasks.custom import Custom


def training_rows(run: Run, objective: Objective) -> Examples | None:
    """From its own files if they are as they were, and else from the texts in its dynamics."""
    record = run.record
    if record.synthetic:
        return None
    options = record.options
    if options["task"] == Custom.name and options.get("train_file"):
        task, data = Custom(build(Custom.Config, {**options, "test_file": ()})), build(DataOptions, options)
        task.objective = objective
        with suppress(UserError), _quietly():
            train = task.load_train(data).sample(data.max_train_examples, data.data_seed)
            if train.fingerprint == record.data["train"].fingerprint:
                return train
    teacher = teacher_of(run) if has_dynamics(run) else None
    if teacher is None or teacher.record.data["train"] != record.data["train"]:
        return None
    return _rows_in(Dynamics.load(teacher.path / "dynamics"), record)


def _rows_in(dynamics: Dynamics, record: RunConfig) -> Examples | None:
    """Undoes `Examples.display_texts`."""
    if dynamics.texts is None:
        return None
    if dynamics.multiple_choice:
        rows = [text.split(" | ") for text in dynamics.texts]
        return Examples(texts=[row[0] for row in rows], choices=[row[1:] for row in rows])
    texts, pairs = dynamics.texts, None
    if record.pairs:
        texts, _, pairs = zip(*(text.partition(" | ") for text in texts), strict=True)
    labels = dynamics.gold if dynamics.gold.min() >= 0 else None
    return Examples(texts=texts, pairs=pairs, labels=labels, label_names=record.label_names)


@contextmanager
def _quietly() -> Iterator[None]:
    """What there is to say of a training file was said in training."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
