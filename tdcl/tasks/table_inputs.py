"""What a model reads of a table, whether or not the table has labels."""

import json
from dataclasses import dataclass
from typing import Any

from tdcl.config.fields import option
from tdcl.errors import UserError
from tdcl.objectives import Objective
from tdcl.tables.bad_rows import Faults, read_rows
from tdcl.tables.delimited import Quoting
from tdcl.tables.table import (
    UNNAMED,
    Table,
    Wanted,
    as_text,
    text_fault,
)

GIVEN_ID = f"{UNNAMED}given id"  # in `Examples.columns`: the file's own, which ties rows to those of other files
ID = f"{UNNAMED}id"
_FOR_LISTS = " For a list of words, pass --objective token-classification; for messages, --objective causal-lm."


# These affect the result only through the data, whose fingerprint a run keeps.
@dataclass(frozen=True, kw_only=True)
class InputColumns:
    text_columns: tuple[str, ...] = option(
        ("text",), "one column, or two for pairs; numbers from 0 if no header", metavar="NAME", affects_result=False
    )
    choice_columns: tuple[str, ...] = option(
        (), "for multiple choice: a column per choice, or one of lists", metavar="NAME", affects_result=False
    )
    quoting: Quoting = option("auto", "whether quotes enclose fields or are ordinary text", affects_result=False)
    skip_bad_rows: bool = option(False, "leave out rows that cannot be used, and say which", affects_result=False)

    def __post_init__(self) -> None:
        if len(self.text_columns) not in (1, 2):
            raise UserError(f"--text-columns takes one column or two, not {len(self.text_columns)}.")


def with_further_columns(wanted: Wanted, objective: Objective) -> Wanted:
    return wanted.with_more(optional=objective.further_columns)


def input_faults(table: Table, columns: InputColumns, objective: Objective) -> Faults:
    """The rows whose texts or choices cannot be used. One of two texts may be blank."""
    if objective.reads_parts:
        return _parts_faults(table, columns, objective)
    faults: Faults = {}
    for name in columns.text_columns:
        for row, reason in table.text_faults(name).items():
            is_filled = {other: as_text(table.columns[other][row]).strip() for other in columns.text_columns}
            if is_filled[name] or not any(is_filled.values()):
                faults[row] = reason + _FOR_LISTS * isinstance(table.columns[name][row], list)
    for row in range(len(table)) if columns.choice_columns else ():
        cells = _choice_cells(table, columns, row)
        if len(cells) < 2:
            faults[row] = "it has fewer than two choices. Give --choice-columns a column for each, or one of lists."
        for name, cell in cells:
            if fault := text_fault(cell, name):
                faults[row] = fault
    return faults


def _parts_faults(table: Table, columns: InputColumns, objective: Objective) -> Faults:
    name, *others = *columns.text_columns, *columns.choice_columns
    if others := [other for other in others if other in table.columns]:  # `arranged` may have joined them
        raise UserError(
            f"{objective.name} reads one column, but {others[0]!r} follows {name!r}. Join them in the file."
        )

    def unspellable(cell: Any) -> str | None:
        return text_fault(json.dumps(objective.read_parts(cell), ensure_ascii=False, default=str), name)

    subject = "the row" if "|" in name else f"column {name!r}"
    found, faults = read_rows(unspellable, table.columns[name], subject=subject)
    return faults | {row: fault for row, fault in found.items() if fault}


def inputs_of(table: Table, columns: InputColumns, objective: Objective) -> dict[str, Any]:
    """The fields of `Examples` that the model reads."""
    if objective.reads_parts:
        shown, parts = map(list, zip(*map(objective.read_parts, table.columns[columns.text_columns[0]]), strict=True))
        return {"texts": shown, "parts": parts if any(parts) else None}
    texts = [
        [text if text.strip() else "" for text in map(as_text, table.columns[name])] for name in columns.text_columns
    ]
    if columns.choice_columns:
        joined = [" ".join(filter(None, parts)) for parts in zip(*texts, strict=True)]
        return {"texts": joined, "choices": choices_in(table, columns)}
    return dict(zip(("texts", "pairs"), texts, strict=False))


def ids_in(table: Table, column: str | None) -> list[str]:
    """A column of ids. Blanks, if there is no such column or it holds lists, as one that numbers words does."""
    cells = table.columns.get(column or "", [""] * len(table))
    return ["" if isinstance(cell, list) else as_text(cell).strip() for cell in cells]


def choices_in(table: Table, columns: InputColumns) -> list[list[str]]:
    return [[as_text(cell) for _, cell in _choice_cells(table, columns, row)] for row in range(len(table))]


def _choice_cells(table: Table, columns: InputColumns, row: int) -> list[tuple[str, Any]]:
    """Each choice, after the name of its column."""
    names = columns.choice_columns
    cells = [table.columns[name][row] for name in names]
    if len(cells) == 1 and isinstance(cells[0], list | tuple):
        cells = list(cells[0])
        names = names * len(cells)
    while cells and not as_text(cells[-1]).strip():  # a question with fewer choices leaves the last ones blank
        cells.pop()
    return list(zip(names, cells, strict=False))
