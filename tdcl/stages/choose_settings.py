"""Chooses how a model is fine-tuned. docs/results.md has the evidence."""

import math
from typing import Any

import numpy as np

from tdcl.data.examples import Examples
from tdcl.difficulty.scores import Scores
from tdcl.job import Job
from tdcl.objectives.base import has_head
from tdcl.runs.folder import Run, teacher_record
from tdcl.schedulers.choose_order import Choice
from tdcl.schedulers.even_groups import EvenGroups
from tdcl.stages.choose_length import epochs_to_distil, short_run, shrunken_run, whole_epochs, without_dropout

MAIN_SETTINGS = ("head_start", "lr", "epochs", "class_weights")  # each of the others is chosen only along with one
SETTINGS = (*MAIN_SETTINGS, "eval_interval", "warmup", "best_metric")

_RATE_TIMES_SIZE = 0.094  # which makes 1e-4 for MiniLM-L6
_HIGH_OVER_LOW_RATE = 3
_FASTER_FOR_ADAPTERS = 5
_DEEP_LAYERS = 6
_HIGHEST_RATE = 1e-3
_WARMUP = 0.1
_BUDGETS = {"epochs", "max_steps", "stop_after_epochs"}
_KEPT_BY_ROUNDS = ("lr", "class_weights", "best_metric")
_EASY_ACCURACY = 0.7
_UNEVEN = 3  # the largest class over the smallest


def choose_settings(job: Job, examples: Examples, scores: Scores | None) -> Choice:
    """Only what the user and the task have left open. Choices and language models keep their defaults."""
    from tdcl.frozen.linear_head import starts_from_vectors
    from tdcl.models.heads import old_rows
    from tdcl.models.loading import load_config

    objective, training = job.goal.objective, job.training
    can_start, has_tags = objective.takes_head_start(examples), objective.can_offer("tags")
    if not (can_start or has_tags):
        return Choice({})
    model, steps_per_epoch = load_config(training.model), training.steps_per_epoch(len(examples))
    knows_labels = has_head(model, objective.head) and None not in old_rows(model, examples.label_names)
    accuracy = scores.teacher_accuracy if scores and examples.has_classes else None
    is_hard = accuracy is not None and accuracy < _EASY_ACCURACY
    # How two texts relate is mostly beyond a frozen model, so a start from it does harm, as do frozen layers.
    is_relation = is_hard and examples.pairs is not None
    start = _start() if can_start and not (knows_labels or is_relation) else Choice({})
    has_start = training.head_start if "head_start" in job.stated else bool(start.options)
    is_plain_encoder, has_numbers = starts_from_vectors(training, model), objective.can_offer("numbers")
    from_vectors = has_start and is_plain_encoder

    if is_relation:
        length, why_high = whole_epochs(steps_per_epoch), ""
        length = without_dropout(length) if is_plain_encoder else length
    elif from_vectors and (right := _accuracy_of_start(job, examples, scores)):
        length, why_high = short_run(model, steps_per_epoch, 1 - right), "The run is short"
    elif from_vectors and has_numbers and job.stated.isdisjoint(("lr", "eval_interval", "patience")):
        length, why_high = shrunken_run(steps_per_epoch), ""
    elif examples.has_classes:
        length = whole_epochs(steps_per_epoch, is_hard=is_hard)
        why_high = f"The teacher is right on under {_EASY_ACCURACY:.0%} of the rows" if is_hard else ""
    else:
        length = whole_epochs(steps_per_epoch, has_tags=has_tags)
        why_high = "" if has_numbers or knows_labels else "Each label is on few rows"
    suggestions = [
        start,
        _rate(job, model, why_high),
        Choice({}) if _BUDGETS & job.stated else length,
        _balance(examples) if examples.has_classes and not isinstance(job.scheduler, EvenGroups) else Choice({}),
    ]
    return _where_open(suggestions, job, steps_per_epoch)


def choose_for_distilling(job: Job, num_rows: int, *, has_classes: bool) -> Choice:
    """A head start's pooling layer slows a small student by a tenth, and gains it a point or two."""
    from tdcl.models.loading import load_config

    model, steps_per_epoch = load_config(job.training.model), job.training.steps_per_epoch(num_rows)
    start = Choice({"head_start": True}, ["The head starts from a linear classifier on the frozen model."])
    suggestions = [
        start if has_classes and not has_head(model, job.goal.objective.head) else Choice({}),
        _rate(job, model, "The student has much to learn"),
        Choice({}) if _BUDGETS & job.stated else epochs_to_distil(steps_per_epoch),
    ]
    return _where_open(suggestions, job, steps_per_epoch)


def choose_for_rounds(job: Job, teacher: Run, *, in_own_language: bool) -> Choice:
    """What was chosen for the teacher, where no flag says otherwise."""
    from tdcl.models.loading import load_config

    chosen, accuracy = teacher.record.choice or {}, teacher.outcome.dev.metrics.get("accuracy", 0)
    options = {name: chosen[name] for name in _KEPT_BY_ROUNDS if name in chosen and job.given.get(name) is None}
    reasons = ["The rounds keep what was chosen for their teacher."]
    if "lr" in options and "max_steps" in chosen and in_own_language and accuracy >= _EASY_ACCURACY:
        options["lr"] = _rate(job, load_config(job.training.model), "").options["lr"]
        reasons.append("Only their rate is gentler, since they have little to add.")
    return Choice(options, reasons)


def _where_open(suggestions: list[Choice], job: Job, steps_per_epoch: int) -> Choice:
    options: dict[str, Any] = {}
    reasons: list[str] = []
    for suggestion in suggestions:
        if (suggestion.options.keys() & {*MAIN_SETTINGS, "max_steps"}) - job.stated:
            options |= {name: value for name, value in suggestion.options.items() if name not in job.stated}
            reasons += suggestion.reasons
    if options and "eval_interval" not in job.stated:
        # Partway through a short run the rate is still high, so only luck on dev would favour that checkpoint.
        options["eval_interval"] = options.get("max_steps", steps_per_epoch)
    return Choice(options, reasons)


def _start() -> Choice:
    reason = "The head starts from a linear model on the frozen one, and is kept if training does worse on dev."
    return Choice({"head_start": True}, [reason])


def _rate(job: Job, model: Any, why_high: str) -> Choice:
    """Wider and deeper models need smaller steps. With no reason for a high rate, it is low."""
    width, depth = getattr(model, "hidden_size", None), getattr(model, "num_hidden_layers", None)
    if not (width and depth):
        return Choice({})
    rate = _RATE_TIMES_SIZE / (width * math.sqrt(depth)) * min(1, _DEEP_LAYERS / depth)
    rate *= (_FASTER_FOR_ADAPTERS if job.training.lora_rank else 1) * (_HIGH_OVER_LOW_RATE if why_high else 1)
    reason = f"{why_high}, so the rate is high" if why_high else "The rate is a gentle one"
    options = {"lr": float(f"{min(rate, _HIGHEST_RATE):.0e}"), "warmup": _WARMUP}
    return Choice(options, [f"{reason} for a model of this size."])


def _accuracy_of_start(job: Job, examples: Examples, scores: Scores | None) -> float | None:
    """Where that may set the budget. Only a probe of the same model tells it, and corrected labels flatter it."""
    is_corrected = examples.revision and examples.revision.num_checks
    if scores is None or _BUDGETS & job.stated or is_corrected or job.teaching.teacher_model:
        return None
    return scores.teacher_accuracy if teacher_record(scores).is_probe else None


def _balance(examples: Examples) -> Choice:
    sizes = np.unique(examples.labels, return_counts=True)[1]
    if sizes.max() < _UNEVEN * sizes.min():
        return Choice({})
    reason = f"The classes have from {sizes.min():,} to {sizes.max():,} rows, so each is made to count equally."
    return Choice({"class_weights": "balanced", "best_metric": "macro-f1"}, [reason])
