"""The columns that tdcl-predict adds."""

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tdcl.data.examples import Examples
from tdcl.data.predictions import Predictions
from tdcl.errors import UserError
from tdcl.objectives import Objective
from tdcl.tables.table import column_key

if TYPE_CHECKING:
    from tdcl.inference.accepting import Rule

log = logging.getLogger(__name__)

_PREFIX = "tdcl_"


class AnswerColumns:
    """`accepted` counts the rows that the rule has accepted so far."""

    def __init__(
        self, objective: Objective, classes: Sequence[str], top_k: int, all_probabilities: bool, rule: "Rule | None"
    ) -> None:
        self._objective = objective
        self._rule = rule
        self.accepted = 0
        self.has_probabilities = objective.can_offer("probabilities")
        has_all = bool(classes) and (self.has_probabilities or objective.can_offer("label-probabilities"))
        if (top_k > 1 and not self.has_probabilities) or (all_probabilities and not has_all):
            asked = "--all-probabilities" if all_probabilities and not has_all else "--top-k"
            raise UserError(f"{asked} has no meaning for a model of {objective.name}. Drop it.")
        self._ranks = min(top_k, len(classes) or top_k)
        self._has_classes = bool(classes)
        self._gives_all = all_probabilities
        types = {"prediction": None, "probability": float} if self.has_probabilities else objective.answer_types()
        for rank in range(2, self._ranks + 1):
            types |= {f"prediction_{rank}": None, f"probability_{rank}": float}
        if rule:
            types |= {"accepted": bool}
        if all_probabilities:
            types |= {f"probability:{name}": float for name in classes}
        self._names = list(types)
        self.blank = [False if kind is bool else None for kind in types.values()]
        self.types = {position: kind for position, kind in enumerate(types.values()) if kind}

    def names_beside(self, header: Sequence[str]) -> list[str]:
        """The input's own columns keep their names, so ours give way."""
        names, taken = self._names, set(map(column_key, header))
        while not taken.isdisjoint(map(column_key, names)):
            names = [_PREFIX + name for name in names]
        if names != self._names:
            first = next(place for place, name in enumerate(self._names) if column_key(name) in taken)
            about = "The input has a column like `%s` already, so the new one is called %s, and the others likewise"
            log.warning(about, self._names[first], names[first])
        return names

    def rows(self, predictions: Predictions, examples: Examples) -> Iterator[list[Any]]:
        answers = (
            self._ranked(predictions) if self.has_probabilities else self._objective.answers(predictions, examples)
        )
        accepted = self._rule.accepts(predictions).tolist() if self._rule else []
        self.accepted += sum(accepted)
        for row, cells in enumerate(answers):
            every = predictions.probabilities if self._gives_all else None
            yield [*cells, *accepted[row : row + 1], *(() if every is None else every[row].tolist())]

    def _ranked(self, predictions: Predictions) -> Iterator[list[Any]]:
        probabilities = predictions.probabilities
        assert probabilities is not None
        if self._ranks == 1:
            ranked = probabilities.argmax(axis=1)[:, None]
        else:
            ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, : self._ranks]
        highest = np.take_along_axis(probabilities, ranked, axis=1)
        for positions, values in zip(ranked.tolist(), highest.tolist(), strict=True):
            cells: list[Any] = []
            for position, value in zip(positions, values, strict=True):
                exists = value > 0 or self._has_classes  # a question may have fewer choices
                cells += [predictions.names[position], value] if exists else [None, None]
            yield cells + [None, None] * (self._ranks - len(positions))
