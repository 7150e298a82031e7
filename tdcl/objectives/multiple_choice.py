"""Questions with their own choices. The model scores each choice as a sequence of its own."""

import math
import re
from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples
from tdcl.data.labels import label_key
from tdcl.data.ragged import offsets_of
from tdcl.data.tokens import Encoded
from tdcl.errors import UserError, excerpt
from tdcl.messages import log
from tdcl.objectives.base import LabelColumn, Labels, Targets, has_head, register_objective
from tdcl.objectives.one_answer import OneAnswer, with_one_label_each
from tdcl.objectives.signals import Tensor
from tdcl.sampling import Rows
from tdcl.tables.bad_rows import refuse_bad_rows
from tdcl.tables.table import Table


@register_objective("multiple-choice")
class MultipleChoice(OneAnswer):
    """One right choice for each question. Questions may differ in their number of choices."""

    head = "AutoModelForMultipleChoice"
    also_shown = ("accuracy",)
    offers = ("answers", "probabilities")

    @classmethod
    def fits_model(cls, config: Any) -> bool:
        return has_head(config, cls.head)

    def read_labels(self, column: LabelColumn) -> Labels:
        if column.choices is None:
            raise UserError("Multiple choice needs the choices. Name their columns with --choice-columns.")
        table = with_one_label_each(column, column.table.columns[column.name])
        labels = read_answers(table, column.name, column.choices, column.earlier.answer_format)
        if column.earlier.answer_format == "auto":
            log.info("%s: read the answers as %s", table.source, labels.answer_format)
        return labels

    def fits(self, examples: Examples) -> bool:
        return examples.choices is not None

    def model_input(self, grid: NDArray[Any]) -> NDArray[Any]:
        return grid[:, None]  # to the stock head, each choice is a question with that one choice

    def targets(self, data: Encoded, rows: Rows) -> dict[str, NDArray[Any]]:
        _, exists = data.tokens.sequence_grid(rows, data.examples.num_outputs)
        first_in_batch = offsets_of(exists.sum(axis=1))[:-1]
        sequences = (first_in_batch[:, None] + np.arange(exists.shape[1])) * exists
        return super().targets(data, rows) | {"sequences": sequences, "absent": ~exists}

    def outputs(self, logits: Tensor, targets: Targets) -> Tensor:
        return logits.flatten()[targets["sequences"]].masked_fill(targets["absent"], -math.inf)

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        if not targets["labels"].is_floating_point():
            return super().loss(outputs, targets)
        return -(outputs.log_softmax(1).masked_fill(targets["absent"], 0) * targets["labels"]).sum(1)


def _position(answer: str, first: int) -> int:
    key = label_key(answer)
    return int(key) - first if re.fullmatch(r"\d{1,18}", key) else -1


def _matching_text(answer: str, choices: Sequence[str]) -> int:
    keys = [label_key(choice) for choice in choices]
    if answer in choices:
        return choices.index(answer)
    return keys.index(label_key(answer)) if label_key(answer) in keys else -1


# Each way to write an answer, as a function that gives its position or -1.
_FORMATS: dict[str, Callable[[str, Sequence[str]], int]] = {
    "index": lambda answer, choices: _position(answer, 0),
    "one-based": lambda answer, choices: _position(answer, 1),
    "letter": lambda answer, choices: ascii_lowercase.find(label_key(answer)) if len(answer.strip()) == 1 else -1,
    "text": _matching_text,
}


def read_answers(table: Table, column: str, choices: Sequence[Sequence[str]], answer_format: str) -> Labels:
    """Under "auto", in the one way that fits every row."""
    answers, subject = table.texts(column), f"{table.source}: the answers in column {column!r}"
    readings = {name: tuple(map(read, answers, choices)) for name, read in _FORMATS.items()}
    wrong = {
        name: [row for row, at in enumerate(readings[name]) if not 0 <= at < len(choices[row])] for name in readings
    }
    best = min(wrong, key=lambda name: len(wrong[name]))
    if answer_format == "auto":
        answer_format, perfect = best, [name for name in wrong if not wrong[name]]
        if len({readings[name] for name in perfect}) > 1:
            raise UserError(f"{subject} could be read as {' or '.join(perfect)}. Say which with --answer-format.")
    if len(wrong[best]) < len(wrong[answer_format]):  # then the rows that seem good have the wrong answers
        raise UserError(
            f"{subject} seem to be written as {best}, not as {answer_format}. "
            "Write them alike in every file, and set --answer-format to match."
        )
    faults = {
        row: f"the answer {excerpt(answers[row])}, read as {answer_format}, names none of the {len(choices[row])} "
        "choices. Correct it, or set --answer-format."
        for row in wrong[answer_format]
    }
    refuse_bad_rows(faults, table.place)
    return Labels(positions=readings[answer_format], answer_format=answer_format)
