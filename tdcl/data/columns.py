"""Turns a user's table into examples, by the columns that the user names."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tdcl.data.delimited import Quoting
from tdcl.data.examples import Examples
from tdcl.data.labels import answer_positions, class_numbers, find_answer_format, find_classes
from tdcl.data.reading import read_table
from tdcl.data.table import Table, Wanted, as_text, column_key
from tdcl.errors import UserError
from tdcl.options import option

log = logging.getLogger(__name__)

_REMEDY = "Name them with --text-columns and --label-column; if the file has no header, give numbers from 0."


# These affect the result only through the data, whose fingerprint a run keeps.
@dataclass(frozen=True, kw_only=True)
class Columns:
    text_columns: tuple[str, ...] = option(
        ("text",), "one column, or two for pairs; numbers from 0 if no header", metavar="NAME", affects_result=False
    )
    label_column: str = option("label", "the class, or the answer", metavar="NAME", affects_result=False)
    choice_columns: tuple[str, ...] = option(
        (), "for multiple choice: a column per choice, or one of lists", metavar="NAME", affects_result=False
    )
    answer_format: Literal["auto", "index", "one-based", "letter", "text"] = option(
        "auto", "how the answers name a choice", affects_result=False
    )
    id_column: str | None = option(None, "unique ids; else row numbers from 0", metavar="NAME", affects_result=False)
    quoting: Quoting = option("auto", "whether quotes enclose fields or are ordinary text", affects_result=False)

    def __post_init__(self) -> None:
        if len(self.text_columns) not in (1, 2):
            raise UserError(f"--text-columns takes one column or two, not {len(self.text_columns)}.")
        if column_key(self.label_column) in map(column_key, self.text_columns + self.choice_columns):
            raise UserError(f"The column {self.label_column!r} is both a text and the label. Check --label-column.")


class ExampleReader:
    """Reads one table after another. The first fixes the classes, or how answers are written, unless they are given."""

    def __init__(self, columns: Columns, encoding: str, label_names: Sequence[str] = ()) -> None:
        self._columns = columns
        self._encoding = encoding
        self._label_names = label_names
        self._answer_format: str = columns.answer_format

    def read(self, source: Any, name: str, *, need_labels: bool = True) -> Examples:
        columns = self._columns
        required = [*columns.text_columns, *columns.choice_columns]
        others = [columns.label_column, *filter(None, [columns.id_column])]
        wanted = Wanted(required + others, remedy=_REMEDY) if need_labels else Wanted(required, others, remedy=_REMEDY)
        table = read_table(source, wanted, encoding=self._encoding, quoting=columns.quoting, name=name)
        labelled = need_labels or table.is_filled(columns.label_column)
        if not labelled:
            log.warning("%s has no labels in a column %r, so it gets no accuracy", table.source, columns.label_column)
        ids = table.texts(columns.id_column) if columns.id_column in table.columns and columns.id_column else ()
        fields = self._multiple_choice(table, labelled) if columns.choice_columns else self._classes(table, labelled)
        return Examples(**fields, ids=[name.strip() for name in ids], source=table.source, lines=table.lines)

    def _classes(self, table: Table, labelled: bool) -> dict[str, Any]:
        label_column = self._columns.label_column
        texts, *pairs = map(table.texts, self._columns.text_columns)
        self._label_names = self._label_names or find_classes(table, label_column)
        labels = class_numbers(table, label_column, self._label_names) if labelled else None
        return {
            "texts": texts,
            "pairs": pairs[0] if pairs else None,
            "labels": labels,
            "label_names": self._label_names,
        }

    def _multiple_choice(self, table: Table, labelled: bool) -> dict[str, Any]:
        label_column = self._columns.label_column
        texts = list(map(" ".join, zip(*map(table.texts, self._columns.text_columns), strict=True)))
        choices = [self._choices(table, row) for row in range(len(table))]
        if labelled and self._answer_format == "auto":
            self._answer_format = find_answer_format(table, label_column, choices)
            log.info("%s: read the answers as %s", table.source, self._answer_format)
        labels = answer_positions(table, label_column, choices, self._answer_format) if labelled else None
        return {"texts": texts, "choices": choices, "labels": labels}

    def _choices(self, table: Table, row: int) -> list[str]:
        names = self._columns.choice_columns
        cells = [(name, table.columns[name][row]) for name in names]
        if len(cells) == 1 and isinstance(cells[0][1], list | tuple):
            cells = [(names[0], cell) for cell in cells[0][1]]
        while cells and not as_text(cells[-1][1]).strip():  # a question with fewer choices leaves the last ones blank
            cells.pop()
        if len(cells) < 2:
            raise UserError(
                f"{table.place(row)} has fewer than two choices. "
                "Give --choice-columns a column for each choice, or one column of lists."
            )
        return [table.text(cell, row, name) for name, cell in cells]
