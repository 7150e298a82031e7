"""The rows of a table that have no label."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tdcl.data.examples import Examples
from tdcl.data.labels import truth_of
from tdcl.errors import UserError
from tdcl.objectives import Objective
from tdcl.tables.bad_rows import Faults
from tdcl.tables.cells import list_in
from tdcl.tables.table import RowNumber, Table, as_text, leave_out
from tdcl.tasks.side_columns import SideReader
from tdcl.tasks.table_inputs import GIVEN_ID, ID, InputColumns, inputs_of


def lack_labels(table: Table, names: Sequence[str], objective: Objective) -> list[bool]:
    """`names` are the label columns. Among label sets, a blank is the empty set, unless that is written otherwise."""
    columns = [table.columns[name] for name in names if name in table.columns]
    are_sets = objective.takes_several_columns
    if not columns or (are_sets and not _spell_empty_sets(columns)):
        return [False] * len(table)
    is_none = _is_empty if are_sets else _is_blank
    return [
        row not in table.faults and all(map(is_none, cells)) for row, cells in enumerate(zip(*columns, strict=True))
    ]


def split_off_unlabelled(
    table: Table, lacking: Sequence[bool], columns: InputColumns, faults_in: Callable[[Table], Faults]
) -> tuple[Table, Table | None]:
    """The other rows, and those `lacking` a label. One whose text is bad stays, to be refused or skipped."""
    if all(lacking):
        raise UserError(f"{table.source} has no labelled rows. Label a few of each class, or check --label-column.")
    if not any(lacking):
        return table, None
    table = replace(table, lines=table.lines or list(map(RowNumber, range(len(table)))))
    faults = faults_in(table)
    is_offered = [lacks and row not in faults for row, lacks in enumerate(lacking)]
    is_empty = [lacking[row] and lacks_text(table, columns, row) for row in range(len(table)) if not is_offered[row]]
    rest = table.where([not offered for offered in is_offered])
    return leave_out(rest, is_empty, "with neither text nor label"), table.where(is_offered) if any(
        is_offered
    ) else None


def lacks_text(table: Table, columns: InputColumns, row: int) -> bool:
    cells = (table.columns[name][row] for name in columns.text_columns if name in table.columns)
    return row not in table.faults and all(map(_is_blank, cells))


def unlabelled_in(table: Table, columns: InputColumns, objective: Objective, sides: SideReader) -> Examples:
    return Examples(
        **inputs_of(table, columns, objective),
        **sides.fields_of(table),
        ids=table.columns[ID],
        source=table.source,
        lines=table.lines,
        files=table.files,
        columns={GIVEN_ID: table.columns[GIVEN_ID]},
    )


def _is_blank(cell: Any) -> bool:
    return as_text(cell).strip() in ("", "[]")


def _is_empty(cell: Any) -> bool:
    return not as_text(cell).strip()


def _spell_empty_sets(columns: Sequence[Sequence[Any]]) -> bool:
    """As a list with no items, or as a no in each label's column."""
    filled = (cell for cells in columns for cell in cells if not _is_empty(cell))
    if len(columns) == 1:
        return all(list_in(cell) is not None for cell in filled)
    return any(truth_of(as_text(cell)) is False for cell in filled)
