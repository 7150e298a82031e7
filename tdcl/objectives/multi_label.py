"""Any number of labels for each example, each decided on its own."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tdcl.config.fields import option
from tdcl.data.dealing import rarest_classes
from tdcl.data.examples import Examples
from tdcl.data.finding_classes import find_labels
from tdcl.data.labels import class_positions, items_in, sorted_names, truth_of, unknown_labels
from tdcl.data.predictions import ClassCounts, Floats, Predictions, optional_columns
from tdcl.data.soft_labels import SoftLabels
from tdcl.data.tokens import Encoded
from tdcl.errors import UserError, excerpt
from tdcl.objectives.base import LabelColumn, Labels, Objective, OutputScale, Targets, register_objective
from tdcl.objectives.signals import SIGNALS, Signals, Tensor, of_label_sets
from tdcl.sampling import Rows
from tdcl.tables.bad_rows import Faults, Unskippable, refuse_bad_rows
from tdcl.tables.cells import numbers_in
from tdcl.tables.table import Table, as_text, text_fault

_USUAL_THRESHOLD = 0.5
_CERTAIN = 1000.0  # a logit beyond any threshold
_FEWEST_FOR_OWN_THRESHOLD = 5  # dev rows with the label
_ROWS_PER_PART = 4096

Flags = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelSets(Predictions):
    """`predicted` and `gold` are flags [example, label]."""

    has_one_answer = False

    @property
    def correct(self) -> Flags:
        return (self.predicted == self.gold).all(axis=1)

    @cached_property
    def class_counts(self) -> ClassCounts:
        assert self.gold is not None
        return ClassCounts(self.gold.sum(axis=0), self.predicted.sum(axis=0), (self.gold & self.predicted).sum(axis=0))

    def _spelt(self, values: Flags) -> list[list[str]]:
        return [list(compress(self.names, flags)) for flags in values.tolist()]

    @classmethod
    def from_table(cls, table: Mapping[str, Sequence[Any]], names: Sequence[str]) -> "LabelSets":
        return cls(
            ids=list(map(str, table["id"])),
            predicted=_as_flags(table["prediction"], names),
            gold=_as_flags(table["label"], names) if "label" in table else None,
            names=names,
            **optional_columns(table),
        )


@register_objective("multi-label")
class MultiLabel(Objective):
    """Any number of labels for each text or pair of texts."""

    metric = "micro-f1"
    also_shown = ("micro-f1", "macro-f1")
    offers = ("answers", "class-counts", "label-probabilities", "sureness")
    signals = SIGNALS
    defaults = {"label_column": "label|labels"}
    predictions = LabelSets
    takes_several_columns = True

    @dataclass(frozen=True, kw_only=True)
    class Config:
        label_separator: str | None = option(
            None, "what joins the labels in a cell", metavar="TEXT", affects_result=False
        )

    @classmethod
    def fits_model(cls, config: Any) -> bool:
        return getattr(config, "problem_type", None) == "multi_label_classification"

    def read_labels(self, column: LabelColumn) -> Labels:
        table, names = column.table, column.earlier.names
        if column.more_names:
            sets = _sets_in_columns(table, [column.name, *column.more_names])
            names = names or sorted_names([column.name, *column.more_names])
        else:
            sets = _sets_in_cells(table, column.name, self.config.label_separator)
            names = names or find_labels(table, sets)
        return Labels(targets=_in_own_words(table, sets, names), names=names)

    def head_settings(self, examples: Examples) -> dict[str, Any]:
        return super().head_settings(examples) | {"problem_type": "multi_label_classification"}

    def output_scale(self, examples: Examples) -> OutputScale:
        """Each label starts at its share of the rows. From one half, the first steps would only learn to say no."""
        positions = {name: position for position, name in enumerate(examples.label_names)}
        counts = np.bincount(
            [positions[name] for names in examples.targets for name in names], minlength=len(positions)
        )
        return OutputScale(np.log((counts + 1) / (len(examples) - counts + 1)))

    def strata(self, examples: Examples) -> Rows:
        return rarest_classes(examples)

    def commonest_output(self, train: Examples) -> list[float]:
        [(labels, _)] = Counter(map(frozenset, train.targets)).most_common(1)
        return [_CERTAIN if name in labels else -_CERTAIN for name in train.label_names]

    def targets(self, data: Encoded, rows: Rows) -> dict[str, NDArray[Any]]:
        if data.examples.soft_labels:
            return {"flags": data.examples.soft_labels[rows]}
        sets, names = data.examples.targets, data.examples.label_names
        return {} if sets is None else {"flags": _as_flags([sets[row] for row in rows], names).astype(np.float32)}

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(outputs, targets["flags"], reduction="none").mean(1)

    def observe(self, outputs: Tensor, targets: Targets) -> Signals:
        return of_label_sets(outputs, targets["flags"])

    def fitted_to(self, outputs: NDArray[Any], dev: Examples, metric: str) -> Self:
        """One threshold for all labels is best for micro-F1, and one each for macro-F1 (Lipton et al. 2014)."""
        probabilities, gold = _sigmoid(outputs), _as_flags(dev.targets, dev.label_names)
        thresholds = [_best_threshold(probabilities.ravel(), gold.ravel())] * gold.shape[1]
        if metric == "macro-f1":
            for label in np.flatnonzero(gold.sum(axis=0) >= _FEWEST_FOR_OWN_THRESHOLD):
                thresholds[label] = _best_threshold(probabilities[:, label], gold[:, label])
        return self.with_fitted({"thresholds": thresholds})

    def output_shift(self) -> Floats | None:
        if "thresholds" not in self.fitted:
            return None
        thresholds = np.clip(self.fitted["thresholds"], 1e-300, 1 - 1e-16)
        return np.log1p(-thresholds) - np.log(thresholds)

    def unshifted(self) -> Self:
        return self.with_fitted({"thresholds": [_USUAL_THRESHOLD] * len(self.fitted["thresholds"])})

    def predict(self, outputs: NDArray[Any], examples: Examples) -> LabelSets:
        probabilities, names = _sigmoid(outputs), examples.label_names
        predicted = probabilities >= self.fitted.get("thresholds", _USUAL_THRESHOLD)
        return LabelSets(
            ids=examples.ids,
            predicted=predicted,
            gold=None if examples.targets is None else _as_flags(examples.targets, names),
            names=names,
            probabilities=probabilities,
            sureness=np.where(predicted, probabilities, 1 - probabilities).prod(axis=1),
        )

    def guesses(self, outputs: NDArray[Any], examples: Examples) -> SoftLabels:
        return SoftLabels.of(_sigmoid(outputs), exclusive=False)

    def soft_labels_of(self, examples: Examples) -> SoftLabels:
        starts = range(0, len(examples), _ROWS_PER_PART)
        flags = (_as_flags(examples.targets[start : start + _ROWS_PER_PART], examples.label_names) for start in starts)
        return SoftLabels.joined([SoftLabels.of(part.astype(np.float32), exclusive=False) for part in flags])

    def likeliest_labels(self, guesses: SoftLabels, examples: Examples) -> Labels:
        rows = zip(guesses.columns, guesses.values >= _USUAL_THRESHOLD, strict=True)
        return Labels(targets=[[examples.label_names[at] for at in sorted(row[applies])] for row, applies in rows])

    def answer_types(self) -> dict[str, Any]:
        return {"prediction": None if self.config.label_separator else list, "probability": None}

    def answers(self, predictions: Predictions, examples: Examples) -> Iterable[Sequence[Any]]:
        """The likeliest label comes first, and each has its probability."""
        assert predictions.probabilities is not None
        for flags, probabilities in zip(predictions.predicted, predictions.probabilities, strict=True):
            positions = sorted(np.flatnonzero(flags).tolist(), key=lambda position: -probabilities[position])
            labels, separator = [predictions.names[position] for position in positions], self.config.label_separator
            yield separator.join(labels) if separator else labels, probabilities[positions].tolist()


def _sets_in_columns(table: Table, columns: Sequence[str]) -> list[list[str]]:
    """A blank cell is a 0."""
    sets: list[list[str]] = [[] for _ in range(len(table))]
    faults: Faults = {}
    for name in columns:
        if name not in table.columns:
            raise UserError(f"{table.source} has no column {name!r}, though it has other label columns. Add it.")
        texts = list(map(as_text, table.columns[name]))
        flags = list(map(truth_of, texts))
        has_a_one = any(flags)
        for row, flag in enumerate(flags):
            if flag:
                sets[row].append(name)
            elif flag is None:
                if _has_shares([texts[row]]):
                    raise _not_flags(table, row, texts[row])
                reason = f"column {name!r} holds {excerpt(texts[row])}, not 0 or 1. Correct it."
                faults[row] = faults.get(row, reason) if has_a_one else Unskippable(reason)
    refuse_bad_rows(faults, table.place)
    return sets


def _sets_in_cells(table: Table, column: str, separator: str | None) -> list[list[str]]:
    """A blank cell has no label. Lists of 0 and 1 mark their positions."""
    cells = [items_in(cell, separator) for cell in table.columns[column]]
    faults = {row: fault for row, items in enumerate(cells) for item in items if (fault := text_fault(item, column))}
    for row in faults:
        if isinstance(cell := cells[row][0], dict) and _has_shares(cell.values()):
            raise _not_flags(table, row, cell)
    refuse_bad_rows(faults, table.place)
    sets = [[as_text(item).strip() for item in items] for items in cells]
    return _marked_positions(table, sets) if _are_vectors(sets) else sets


def _are_vectors(sets: Sequence[Sequence[str]]) -> bool:
    """Whether the lists have a value for each label, in place of the labels that apply."""
    values = list(set(chain.from_iterable(sets)))
    lengths = Counter(map(len, filter(None, sets)))
    if max(lengths, default=0) < 2:
        return False
    repeats = 2 * sum(len(set(labels)) < len(labels) for labels in sets) > lengths.total()
    numbers = numbers_in([{"true": "1", "false": "0"}.get(value.lower(), value) for value in values])
    if np.isin(numbers, (0, 1)).all():
        return len(lengths) == 1 or repeats
    return len(lengths) == 1 and bool(np.isfinite(numbers).all()) and (repeats or _has_shares(values))


def _marked_positions(table: Table, vectors: Sequence[Sequence[str]]) -> list[list[str]]:
    [(width, _)] = Counter(map(len, filter(None, vectors))).most_common(1)
    faults = {}
    for row, values in enumerate(vectors):
        if None in map(truth_of, values):
            raise _not_flags(table, row, f"[{', '.join(values)}]")
        if len(values) not in (0, width):
            faults[row] = f"it has {len(values)} flags, where most rows have {width}. Give one for each label."
    refuse_bad_rows(faults, table.place)
    return [[str(place) for place, value in enumerate(values) if truth_of(value)] for values in vectors]


def _has_shares(values: Iterable[Any]) -> bool:
    numbers = numbers_in(list(map(as_text, values)))
    return bool(((numbers > 0) & (numbers < 1)).any())


def _not_flags(table: Table, row: int, cell: Any) -> UserError:
    return UserError(
        f"{table.place(row)} holds {excerpt(cell)}, so the labels seem to be shares or counts of votes, but a label "
        "either applies or does not. Write 1 where it applies, such as from half of the votes, and 0 elsewhere."
    )


def _in_own_words(table: Table, sets: Sequence[Sequence[str]], names: Sequence[str]) -> list[list[str]]:
    """Each row's labels, once each, spelt and ordered as in `names`."""
    distinct = list(set(chain.from_iterable(sets)))
    reasons = {distinct[place]: reason for place, reason in unknown_labels(distinct, names).items()}
    faults = {row: reasons[label] for row, labels in enumerate(sets) for label in labels if label in reasons}
    refuse_bad_rows(faults, table.place)
    positions = class_positions(names)
    found = {label: positions[label] for label in distinct}
    return [[names[position] for position in sorted({found[label] for label in labels})] for labels in sets]


def _as_flags(sets: Sequence[Sequence[str]], names: Sequence[str]) -> Flags:
    positions = {name: position for position, name in enumerate(names)}
    flags = np.zeros((len(sets), len(names)), bool)
    for row, labels in enumerate(sets):
        flags[row, [positions[label] for label in labels]] = True
    return flags


def _sigmoid(logits: NDArray[Any]) -> Floats:
    return np.exp(-np.logaddexp(0, -logits, dtype=np.float64))


def _best_threshold(probabilities: Floats, gold: Flags) -> float:
    """The cut with the highest F1, halfway between the probabilities on its two sides."""
    if not gold.any():
        return _USUAL_THRESHOLD
    order = np.argsort(-probabilities, kind="stable")
    ranked = np.append(probabilities[order], 0)
    f1 = 2 * gold[order].cumsum() / (np.arange(1, len(order) + 1) + gold.sum())
    last = np.argmax(np.where(ranked[:-1] > ranked[1:], f1, 0))
    return float(ranked[last : last + 2].mean())
