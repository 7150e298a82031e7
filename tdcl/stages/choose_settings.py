"""Chooses how a classifier is fine-tuned. docs/results.md has the evidence."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tdcl.data.examples import Examples
from tdcl.difficulty.scores import Scores
from tdcl.job import Job
from tdcl.objectives.base import has_head
from tdcl.runs.folder import teacher_record
from tdcl.schedulers.choose_order import HIGH_ACCURACY, MANY_CLASSES, Choice
from tdcl.schedulers.even_groups import EvenGroups

MAIN_SETTINGS = ("head_start", "lr", "epochs", "class_weights")  # each of the others is chosen only along with one
SETTINGS = (*MAIN_SETTINGS, "eval_interval", "warmup", "best_metric")

_RATE_TIMES_SIZE = 0.094  # which makes 1e-4 for MiniLM-L6
_FASTER_FOR_HARD_DATA = 3
_FASTER_FOR_ADAPTERS = 5
_DEEP_LAYERS = 6
_HIGHEST_RATE = 1e-3
_WARMUP = 0.1
_EPOCHS, _EPOCHS_FOR_HARD_DATA, _MOST_EPOCHS = 3, 5, 20
_FEWEST_STEPS = 80
_STEPS_TO_DISTIL = 3000
_BUDGETS = {"epochs", "max_steps", "stop_after_epochs"}
_MANY_ROWS = 5000
_SHARE_FOR_MANY_CLASSES, _SHARE_FOR_FEW_CLASSES = 0.2, 0.6
_EASY_ACCURACY = 0.7
_UNEVEN = 3  # the largest class over the smallest


def choose_settings(job: Job, examples: Examples, scores: Scores) -> Choice:
    """Only what the user and the task have left open. A model with no classes keeps its defaults."""
    if not examples.has_classes or examples.labels is None:
        return Choice({})
    from tdcl.frozen.linear_head import starts_from_vectors
    from tdcl.models.heads import old_rows
    from tdcl.models.loading import load_config

    model = load_config(job.training.model)
    steps_per_epoch = job.training.steps_per_epoch(len(examples))
    is_hard = scores.teacher_accuracy is not None and scores.teacher_accuracy < _EASY_ACCURACY
    is_trained = has_head(model, job.goal.objective.head)
    knows_classes = is_trained and None not in old_rows(model, examples.label_names)
    settled = job.stated
    length = (
        Choice({}) if {"max_steps", "stop_after_epochs"} & job.stated else _length(steps_per_epoch, is_hard=is_hard)
    )
    has_start = job.training.head_start if "head_start" in settled else not knows_classes
    starts_as_probe = has_start and starts_from_vectors(job.training, model)
    if starts_as_probe and not _BUDGETS & settled and _start_is_nearly_enough(job, examples, scores):
        length = _part_of_an_epoch(steps_per_epoch, examples.num_outputs)
    suggestions = [
        _start(knows_classes=knows_classes),
        _rate(model, is_hard=is_hard, has_adapters=bool(job.training.lora_rank)),
        length,
        Choice({}) if isinstance(job.scheduler, EvenGroups) else _balance(examples),
    ]
    return _where_open(suggestions, job, steps_per_epoch)


def choose_for_distilling(job: Job, num_rows: int, *, has_classes: bool) -> Choice:
    """A head start's pooling layer slows a small student by a tenth, and gains it a point or two."""
    from tdcl.models.loading import load_config

    model, steps_per_epoch = load_config(job.training.model), job.training.steps_per_epoch(num_rows)
    rate = _rate(model, is_hard=True, has_adapters=bool(job.training.lora_rank))
    epochs = min(_MOST_EPOCHS, max(_EPOCHS, math.ceil(_STEPS_TO_DISTIL / steps_per_epoch)))
    length = Choice({"epochs": epochs}, [f"{epochs * steps_per_epoch:,} steps bring the student close to its teacher."])
    start = Choice({"head_start": True}, ["The head starts from a linear classifier on the frozen model."])
    suggestions = [
        start if has_classes and not has_head(model, job.goal.objective.head) else Choice({}),
        replace(rate, reasons=["The student has much to learn, so the rate is high for a model of this size."]),
        Choice({}) if _BUDGETS & job.stated else length,
    ]
    return _where_open(suggestions, job, steps_per_epoch)


def _where_open(suggestions: list[Choice], job: Job, steps_per_epoch: int) -> Choice:
    options: dict[str, Any] = {}
    reasons: list[str] = []
    for suggestion in suggestions:
        if (suggestion.options.keys() & {*MAIN_SETTINGS, "max_steps"}) - job.stated:
            options |= {name: value for name, value in suggestion.options.items() if name not in job.stated}
            reasons += suggestion.reasons
    if options and "eval_interval" not in job.stated:
        options["eval_interval"] = steps_per_epoch
    return Choice(options, reasons)


def _start(*, knows_classes: bool) -> Choice:
    if knows_classes:
        return Choice({})
    reason = (
        "The head starts from a linear classifier on the frozen model, and is kept unless training beats it on dev."
    )
    return Choice({"head_start": True}, [reason])


def _rate(model: Any, *, is_hard: bool, has_adapters: bool) -> Choice:
    """Wider and deeper models need smaller steps."""
    width, depth = getattr(model, "hidden_size", None), getattr(model, "num_hidden_layers", None)
    if not (width and depth):
        return Choice({})
    rate = _RATE_TIMES_SIZE / (width * math.sqrt(depth)) * min(1, _DEEP_LAYERS / depth)
    rate *= _FASTER_FOR_ADAPTERS if has_adapters else 1
    reason = "The teacher is mostly right, so the rate is low"
    if is_hard:
        rate *= _FASTER_FOR_HARD_DATA
        reason = f"The teacher is right on under {_EASY_ACCURACY:.0%} of the rows, so the rate is high"
    options = {"lr": float(f"{min(rate, _HIGHEST_RATE):.0e}"), "warmup": _WARMUP}
    return Choice(options, [f"{reason} for a model of this size."])


def _length(steps_per_epoch: int, *, is_hard: bool) -> Choice:
    epochs, reason = _EPOCHS, f"There is little left to learn, so {_EPOCHS} epochs are enough."
    if is_hard:
        epochs, reason = _EPOCHS_FOR_HARD_DATA, f"There is much to learn, so it takes {_EPOCHS_FOR_HARD_DATA} epochs."
    if epochs * steps_per_epoch < _FEWEST_STEPS:
        epochs = min(_MOST_EPOCHS, math.ceil(_FEWEST_STEPS / steps_per_epoch))
        reason = f"The file is small, so it takes {epochs} epochs to make {epochs * steps_per_epoch} steps."
    return Choice({"epochs": epochs}, [reason])


def _start_is_nearly_enough(job: Job, examples: Examples, scores: Scores) -> bool:
    """Only a probe of the same model tells how good the start is. Corrected labels flatter it, as do large classes."""
    is_own_probe = teacher_record(scores).is_probe and not job.teaching.teacher_model
    if len(examples) < _MANY_ROWS or not is_own_probe or examples.revision or scores.teacher_accuracy is None:
        return False
    sizes, right = np.bincount(examples.labels), scores["correctness"] / (scores.levels["correctness"] - 1)
    return bool(np.mean(np.bincount(examples.labels, right)[sizes > 0] / sizes[sizes > 0]) >= HIGH_ACCURACY)


def _part_of_an_epoch(steps_per_epoch: int, num_classes: int) -> Choice:
    """With few classes, a linear head is soon at its limit, and training has more to add."""
    share = _SHARE_FOR_MANY_CLASSES if num_classes >= MANY_CLASSES else _SHARE_FOR_FEW_CLASSES
    reason = (
        f"The file is large, and the frozen model gets at least {HIGH_ACCURACY:.0%} of a typical class right, so "
        f"{share:.0%} of an epoch is nearly enough. For the last point or so, try --epochs {_EPOCHS}."
    )
    return Choice({"max_steps": math.ceil(share * steps_per_epoch)}, [reason])


def _balance(examples: Examples) -> Choice:
    sizes = np.unique(examples.labels, return_counts=True)[1]
    if sizes.max() < _UNEVEN * sizes.min():
        return Choice({})
    reason = f"The classes have from {sizes.min():,} to {sizes.max():,} rows, so each is made to count equally."
    return Choice({"class_weights": "balanced", "best_metric": "macro-f1"}, [reason])
