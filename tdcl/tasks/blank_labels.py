"""Tells which rows of a training table have no label."""

from collections.abc import Sequence
from typing import Any

from tdcl.data.labels import truth_of
from tdcl.objectives import Objective
from tdcl.tables.cells import list_in
from tdcl.tables.table import Table, as_text


def lack_labels(table: Table, names: Sequence[str], objective: Objective) -> list[bool]:
    """`names` are the label columns. Among label sets, a blank is the empty set, unless that is written otherwise."""
    columns = [table.columns[name] for name in names if name in table.columns]
    are_sets = objective.takes_several_columns
    if not columns or (are_sets and not _spell_empty_sets(columns)):
        return [False] * len(table)
    is_none = _is_empty if are_sets else is_blank
    return [
        row not in table.faults and all(map(is_none, cells)) for row, cells in enumerate(zip(*columns, strict=True))
    ]


def is_blank(cell: Any) -> bool:
    return as_text(cell).strip() in ("", "[]")


def _is_empty(cell: Any) -> bool:
    return not as_text(cell).strip()


def _spell_empty_sets(columns: Sequence[Sequence[Any]]) -> bool:
    """As a list with no items, or as a no in each label's column."""
    filled = (cell for cells in columns for cell in cells if not _is_empty(cell))
    if len(columns) == 1:
        return all(list_in(cell) is not None for cell in filled)
    return any(truth_of(as_text(cell)) is False for cell in filled)
