"""The unlabelled rows that sheets have answered. They were chosen for being hard, and so they only ever train."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tdcl.data.examples import Examples, Splits
from tdcl.data.origins import UniqueIds
from tdcl.errors import excerpt
from tdcl.objectives import implied_objective
from tdcl.objectives.guessed import joined
from tdcl.reviewing.sheets import LEAVE_OUT, LEFT_OUT, UNCHECKED, Check, TextKey, text_key
from tdcl.tables.bad_rows import Faults, refuse_bad_rows
from tdcl.tables.table import as_text, column_key
from tdcl.tasks.side_columns import FILE


@dataclass(frozen=True, eq=False)
class NewRows:
    """`asked` has a check for each text, even if it was left blank.

    `added` are the answers that the data lacks, and `examples` has those as training rows.
    """

    asked: dict[TextKey, Check]
    added: list[Check]
    examples: Examples | None

    @property
    def left_out(self) -> list[Check]:
        return [check for check in self.asked.values() if check.answer == LEFT_OUT]

    def applied_to(self, splits: Splits) -> Splits:
        """With the answers in training, and out of the pool."""
        if not self.asked:
            return splits
        train, objective = splits.train, implied_objective(has_choices=False)
        if self.examples is not None:
            both = joined(train, replace(self.examples, soft_labels=objective.soft_labels_of(self.examples)), objective)
            train = replace(both, soft_labels=train.soft_labels and both.soft_labels, revision=train.revision)
        answered = {key for key, check in self.asked.items() if check.answer != UNCHECKED}
        return replace(splits, train=train, unlabelled=_without(splits.unlabelled, answered))

    def yet_to_ask(self, pool: Examples | None) -> Examples | None:
        return _without(pool, set(self.asked))

    def __str__(self) -> str:
        answers = np.array([check.answer for check in self.asked.values()])
        counts = {
            "left out": np.count_nonzero(answers == LEFT_OUT),
            "in the data already": np.count_nonzero(answers >= 0) - len(self.added),
        }
        others = "".join(f"; {what}: {count:,}" for what, count in counts.items() if count)
        return f"Answered rows that join training: {len(self.added):,}{others}."


def find_new_rows(checks: Sequence[Check], whole: Splits, columns: Any) -> NewRows:
    """They are put in an order of their own, so that sorting a sheet changes no run."""
    asked: dict[TextKey, Check] = {}
    faults: Faults = {}
    names = dict(enumerate(whole.train.label_names)) | {LEFT_OUT: LEAVE_OUT}
    labelled = _labelled_texts(whole, {text_key(check.texts) for check in checks})
    for number, check in enumerate(checks):
        key = text_key(check.texts)
        earlier = asked.setdefault(key, check)
        if check.answer == UNCHECKED:
            continue
        if earlier.answer == UNCHECKED:
            asked[key] = earlier = check
        others = {earlier.answer: earlier.place} if earlier is not check else labelled.get(key, {})
        if others and check.answer not in others:
            label, place = next(iter(others.items()))
            said, was = excerpt(names[check.answer]), excerpt(names[label])
            faults[number] = f"it says {said}, but {place} says {was} of that text. Correct one, or delete this row."
    refuse_bad_rows(faults, lambda number: checks[number].place)
    added = [asked[key] for key in sorted(asked) if asked[key].answer >= 0 and key not in labelled]
    examples = _as_examples(added, whole.train, columns) if added else None
    if examples is not None and (is_dev := examples.are_in(whole.dev)).any():  # in another case, say
        added = [check for check, is_copy in zip(added, is_dev, strict=True) if not is_copy]
        examples = _as_examples(added, whole.train, columns) if added else None
    return NewRows(asked, added, examples)


def own_cell(check: Check, column: str) -> Any:
    """What a sheet shows of a column of the unlabelled file."""
    return check.cells.get(f"file_{column_key(column)}", check.cells.get(column_key(column)))


def _labelled_texts(whole: Splits, keys: set[TextKey]) -> dict[TextKey, dict[int, str]]:
    """The labels that the data gives these texts, as after an export, and where."""
    found: dict[TextKey, dict[int, str]] = {}
    for part in (whole.train, whole.dev) if keys else ():
        for row in range(len(part)):
            if (key := text_key(part.content(row))) in keys:
                found.setdefault(key, {})[int(part.labels[row])] = part.place(row)
    return found


def _as_examples(checks: Sequence[Check], train: Examples, columns: Any) -> Examples:
    def side(option: str) -> list[str]:
        """The id of an unlabelled row begins with its file or language."""
        name = getattr(columns, option, None) or FILE
        if column_key(name) == FILE:
            return [check.id.rpartition(":")[0] for check in checks]
        return [as_text(own_cell(check, name)).strip() for check in checks]

    return Examples(
        texts=[check.texts[0] for check in checks],
        pairs=None if train.pairs is None else [check.texts[1] for check in checks],
        labels=[check.answer for check in checks],
        label_names=train.label_names,
        ids=list(map(UniqueIds(), (f"answered:{check.id}" for check in checks))),
        source="the sheets",
        files=[check.file for check in checks],
        lines=[check.line for check in checks],
        groups=train.groups and side("group_column"),
        bonds=train.bonds and list(map(str.casefold, side("holdout_by"))),
    )


def _without(pool: Examples | None, keys: set[TextKey]) -> Examples | None:
    if pool is None or not keys:
        return pool
    rows = [row for row in range(len(pool)) if text_key(pool.content(row)) not in keys]
    return pool.take(rows) if rows else None
