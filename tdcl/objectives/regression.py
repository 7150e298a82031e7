"""A number for each text or pair."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples
from tdcl.data.finding_classes import total_rows
from tdcl.data.labels import sole_item
from tdcl.data.predictions import Predictions
from tdcl.data.soft_labels import SoftLabels
from tdcl.data.tokens import Encoded
from tdcl.errors import UserError, excerpt
from tdcl.messages import log
from tdcl.objectives.base import LabelColumn, Labels, Objective, OutputScale, Targets, has_head, register_objective
from tdcl.objectives.signals import SIGNALS, Signals, Tensor, of_numbers
from tdcl.sampling import Rows
from tdcl.tables.bad_rows import refuse_bad_rows
from tdcl.tables.cells import ambiguity_of, numbers_in

_LARGEST = 1e30  # a model answers in fp32...
_FINEST = 1e-6  # ...which has about seven digits


@register_objective("regression")
class Regression(Objective):
    """A number for each text or pair of texts, learnt by its squared error in standard units."""

    metric = "spearman"
    also_shown = ("pearson", "rmse")
    offers = ("numbers",)
    signals = SIGNALS

    @classmethod
    def fits_model(cls, config: Any) -> bool:
        return has_head(config, cls.head) and config.num_labels == 1 and config.problem_type in (None, "regression")

    def read_labels(self, column: LabelColumn) -> Labels:
        cells = list(map(sole_item, column.table.columns[column.name]))
        texts = column.table.with_columns(**{column.name: cells}).texts(column.name)
        values = numbers_in(cells)
        for row in np.flatnonzero(np.isnan(values)).tolist():
            if doubt := ambiguity_of(cells[row]):  # no bad row: skipping those would drop just the large labels
                raise UserError(f"{column.table.place(row)}: {column.title} holds {excerpt(texts[row])}, {doubt}")
        remedy = "Correct it" if np.isfinite(values).any() else "For classes, drop --objective regression"
        faults = {
            row: f"{column.title} holds {excerpt(texts[row])}, not a plain number up to {_LARGEST:.0e}. {remedy}."
            for row in np.flatnonzero(~(np.abs(values) <= _LARGEST)).tolist()
        }
        if _ends_in_sum(values):
            faults[len(values) - 1] = "its label is the sum of all the others, so it is a total. Remove it."
        faults |= total_rows(column.table, texts, column.text_names)
        refuse_bad_rows(faults, column.table.place)
        if len(set(values)) == 2 and len(values) > 2 and column.earlier.answer_format == "auto":
            log.warning(
                "%s: %s has only two values. If they are classes, pass --objective single-label.",
                column.table.source,
                column.title,
            )
        return Labels(targets=values.tolist(), answer_format="number")

    def head_settings(self, examples: Examples) -> dict[str, Any]:
        if _spread(examples) == 0:
            raise UserError(f"Every label of {examples.source} is {examples.targets[0]}. Check --label-column.")
        centre = float(np.mean(examples.targets))
        if _spread(examples) < max(_FINEST * abs(centre), 1 / _LARGEST):
            raise UserError(
                f"The labels of {examples.source} vary by only {_spread(examples):.3g} around {centre:.15g}, which is "
                "finer than a model's 32-bit answers. Subtract that number from every label, or use a smaller unit."
            )
        return {"num_labels": 1, "problem_type": "regression"}

    def output_scale(self, examples: Examples) -> OutputScale:
        return OutputScale(np.mean(examples.targets, keepdims=True), _spread(examples))

    def strata(self, examples: Examples) -> Rows:
        """The tenth in which each number lies."""
        return 10 * np.searchsorted(np.sort(examples.targets), examples.targets) // len(examples)

    def commonest_output(self, train: Examples) -> list[float]:
        return [float(np.mean(train.targets))]

    def targets(self, data: Encoded, rows: Rows) -> dict[str, NDArray[Any]]:
        if data.examples.targets is None:
            return {}
        guesses = data.examples.soft_labels
        numbers = {"targets": guesses[rows][:, 0]} if guesses else super().targets(data, rows)
        return numbers | {"spread": np.array([_spread(data.examples)], np.float32)}

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        return ((outputs[:, 0] - targets["targets"]) / targets["spread"]).square()

    def observe(self, outputs: Tensor, targets: Targets) -> Signals:
        return of_numbers(outputs[:, 0], targets["targets"], targets["spread"])

    def predict(self, outputs: NDArray[Any], examples: Examples) -> Predictions:
        gold = None if examples.targets is None else np.array(examples.targets, np.float64)
        return Predictions(ids=examples.ids, predicted=outputs[:, 0].astype(np.float64), gold=gold)

    def guesses(self, outputs: NDArray[Any], examples: Examples) -> SoftLabels:
        return SoftLabels.of(outputs, exclusive=False)

    def soft_labels_of(self, examples: Examples) -> SoftLabels:
        return self.guesses(np.array(examples.targets)[:, None], examples)

    def likeliest_labels(self, guesses: SoftLabels, examples: Examples) -> Labels:
        return Labels(targets=guesses.values[:, 0].tolist())

    def answer_types(self) -> dict[str, Any]:
        return {"prediction": float}


def _ends_in_sum(values: NDArray[np.float64]) -> bool:
    """Among few labels, or of like size, that could be chance."""
    last, others = values[-1:].sum(), np.nan_to_num(values[:-1])
    stands_out = len(others) >= 5 and abs(last) > 2 * np.abs(others).max()
    return bool(stands_out and np.isclose(last, others.sum(), rtol=1e-3, atol=0))


@lru_cache(4)
def _spread(examples: Examples) -> float:
    return float(np.std(np.subtract(examples.targets, examples.targets[0])))  # exactly 0 if all are equal
