"""Tells a class that a sheet brings from a slip of the keyboard, or a remark."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

from tdcl.data.labels import NUMBER, class_positions, class_sizes, marks_no_label, spelling_key, truth_of
from tdcl.errors import closest, excerpt, listing
from tdcl.messages import log
from tdcl.reviewing.sheets import LEAVE_OUT, NEW, declared_class, positions_of, typed_answers
from tdcl.tables.bad_rows import Faults, refuse_bad_rows
from tdcl.tasks import Task
from tdcl.tasks.custom import Custom
from tdcl.tasks.from_table import Columns

_REMARK = re.compile(
    r"ok(ay)?|(in)?correct|right|wrong|same|fine|agreed?|keep|skip(ped)?|drop|delete|remove|ignore|unsure|unclear|idk"
    r"|tbd|todo|.*(\bnot sure|\bmaybe|\bknow)\b.*|.*\?|\W+",
    re.IGNORECASE,
)


def expect_new_classes(task: Task, sheets: Sequence[Any]) -> None:
    """Call this before the task loads, since a dev or test file may have them too. A built-in task's are fixed."""
    if sheets and isinstance(task, Custom) and (task.objective is None or task.objective.can_offer("classes")):
        task.add_classes = partial(_with_new_classes, sheets, task.config)


def _with_new_classes(sheets: Sequence[Any], columns: Columns, names: Sequence[str]) -> list[str]:
    """Of two new names that are alike, the rarer is taken for the slip."""
    if not names:
        return []
    known = positions_of(names)
    typed = (typed_answers(sheet, columns.text_columns, columns.label_column) for sheet in sheets)
    answers = [(place, cell) for place, cell in chain(*typed) if cell not in known]
    declared = class_positions([name for _, cell in answers if (name := declared_class(cell))])
    labels = [declared_class(cell) or cell for _, cell in answers]
    sizes = Counter(class_sizes(label for label in labels if label not in known))
    new, doubts = [name for name in sizes if name in declared], {}
    for name, _ in sizes.most_common():
        if name in declared:
            continue
        if doubt := _doubt_about(name, names, new):
            doubts[spelling_key(name)] = f"{doubt} If it is a new class, write {excerpt(f'{NEW} {name}')} in one row."
        else:
            new.append(name)
    faults: Faults = {row: doubts[key] for row, key in enumerate(map(spelling_key, labels)) if key in doubts}
    refuse_bad_rows(faults, lambda row: answers[row][0])
    if new := sorted(new, key=spelling_key):
        counts = (f"{excerpt(name)} ({sizes[name]:,} {'row' if sizes[name] == 1 else 'rows'})" for name in new)
        log.info("New classes from the sheets: %s", ", ".join(counts))
    return [*names, *new]


def _doubt_about(label: str, names: Sequence[str], new: Sequence[str]) -> str | None:
    unknown, known = f"{excerpt(label)} is not among the training labels.", class_positions(names)
    if meant := _meant_by(label, [*names, LEAVE_OUT]):
        return f"{unknown} Did you mean {excerpt(meant)}?"
    if meant := _meant_by(label, new):
        return f"{excerpt(label)} and {excerpt(meant)} are both new, and nearly the same. If they are one, spell it so."
    is_number, are_numbers = bool(NUMBER.fullmatch(label)), all(map(NUMBER.fullmatch, names))
    is_remark = _REMARK.fullmatch(label) or marks_no_label(label, names) or truth_of(label) is not None
    is_several = all(part in known for part in re.split(r"[,;|/+&]| or | and ", label))
    if is_several or is_number != are_numbers or (is_remark and not label.isdecimal()):
        return f"{unknown} Give one of {listing(names)}, or {LEAVE_OUT}, or leave it blank."
    return None


def _meant_by(label: str, names: Sequence[str]) -> str | None:
    """A name that it misspells or shortens."""
    key = spelling_key(label)

    def is_slip_for(name: str) -> bool:
        other = spelling_key(name)
        if len(key) == len(other) > 2:  # too short for `closest`, with one letter wrong or two swapped
            return sum(map(str.__ne__, key, other)) == 1 or sorted(key) == sorted(other)
        return other.startswith(key) and not key.isdecimal()

    return closest(label, names) or next(filter(is_slip_for, names), None)
