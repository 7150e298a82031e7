"""What objectives share whose examples each have one right answer among several."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples
from tdcl.data.finding_classes import objective_for_lists
from tdcl.data.labels import sole_item, unknown_labels
from tdcl.data.predictions import Predictions, softmax
from tdcl.data.soft_labels import SoftLabels
from tdcl.data.tokens import Encoded
from tdcl.errors import listing
from tdcl.objectives.base import LabelColumn, Labels, Objective, Targets
from tdcl.objectives.signals import Signals, Tensor
from tdcl.sampling import Rows
from tdcl.tables.bad_rows import refuse_bad_rows
from tdcl.tables.table import Table, as_text


class OneAnswer(Objective):
    metric = "accuracy"
    signals = ("logits",)

    def commonest_output(self, train: Examples) -> list[float]:
        return np.log(np.bincount(train.strata, minlength=train.num_outputs) + 1e-6).tolist()

    def targets(self, data: Encoded, rows: Rows) -> dict[str, NDArray[Any]]:
        examples = data.examples
        labels = examples.labels if examples.soft_labels is None else examples.soft_labels
        return {} if labels is None else {"labels": labels[rows]}

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets["labels"], reduction="none")

    def observe(self, outputs: Tensor, targets: Targets) -> Signals:
        return {"logits": outputs}

    def predict(self, outputs: NDArray[Any], examples: Examples) -> Predictions:
        probabilities = softmax(outputs)
        return Predictions(
            ids=examples.ids,
            predicted=outputs.argmax(axis=1),
            gold=examples.labels,
            names=examples.output_names,
            probability=probabilities.max(axis=1),
            probabilities=probabilities,
        )

    def guesses(self, outputs: NDArray[Any], examples: Examples) -> SoftLabels:
        return SoftLabels.of(softmax(outputs))

    def soft_labels_of(self, examples: Examples) -> SoftLabels:
        return SoftLabels.certain(examples.labels, examples.num_outputs)

    def likeliest_labels(self, guesses: SoftLabels, examples: Examples) -> Labels:
        return Labels(positions=guesses.likeliest.tolist())


def with_one_label_each(column: LabelColumn, cells: Iterable[Any]) -> Table:
    """The table with these cells as its labels, each list of one label replaced by that label."""

    def fault(items: list[Any]) -> str:
        unknown = unknown_labels(list(map(as_text, items)), names) if (names := column.earlier.names) else {}
        remedy = f"Keep one, or pass {objective_for_lists(items)}."
        return next(iter(unknown.values()), f"{column.title} holds several labels, {listing(items, 3)}. {remedy}")

    labels = list(map(sole_item, cells))
    faults = {row: fault(items) for row, items in enumerate(labels) if isinstance(items, list)}
    refuse_bad_rows(faults, column.table.place)
    return column.table.with_columns(**{column.name: labels})
