"""Columns that say something about a row, such as its language, customer or date, and that the model never reads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tdcl.config.fields import flag, option
from tdcl.data.labels import flattened
from tdcl.errors import UserError, excerpt
from tdcl.messages import log
from tdcl.tables.dates import DateOrder, times_in
from tdcl.tables.joining import short_names
from tdcl.tables.table import UNNAMED, Table, Wanted, as_text, column_key

FILE = "file"  # stands for each row's file, in a table of several files that has no such column
TIME, DATE = f"{UNNAMED}time", f"{UNNAMED}holdout_latest"  # in `Examples.columns`: as a number, and as written

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True, kw_only=True)
class SideColumns:
    group_column: str | None = option(
        None, "give figures for each of its values; `file` for each file", metavar="NAME", affects_result=False
    )
    holdout_by: str | None = option(None, "keep rows that share its value on one side of dev", metavar="NAME")
    holdout_latest: str | None = option(None, "hold out the rows with its newest dates", metavar="NAME")
    date_order: DateOrder = option("auto", "of day, month and year, if the dates do not show it", affects_result=False)

    @property
    def shapes_dev(self) -> bool:
        return bool(self.holdout_by or self.holdout_latest)


class SideReader:
    """Reads one table's side columns. Training needs them all, dev only its groups, and a test none."""

    def __init__(self, columns: SideColumns, *, is_training: bool = False, is_test: bool) -> None:
        options = ["group_column", "holdout_by", *["holdout_latest"] * is_training]
        self._names: dict[str, str] = {key: name for key in options if (name := getattr(columns, key))}
        self._needed = [key for key in self._names if is_training or (key == "group_column" and not is_test)]
        self._date_order, self._is_training = columns.date_order, is_training

    def added_to(self, wanted: Wanted) -> Wanted:
        required = {key: self._names[key] for key in self._needed if column_key(self._names[key]) != FILE}
        remedy = wanted.remedy + f" Check {' and '.join(map(flag, required))} too." * bool(required)
        return replace(wanted.with_more(required.values(), self._names.values()), remedy=remedy)

    def put_aside(self, table: Table, wanted: Wanted) -> Table:
        """Under names of ours, so that they cannot change how the `wanted` columns are read."""
        found = {UNNAMED + key: cells for key, name in self._names.items() if (cells := _cells_of(table, name))}
        for key in self._needed if self._is_training else ():
            if UNNAMED + key not in found:
                raise UserError(f"{table.source} is one file, and has no column {FILE!r}. Check {flag(key)}.")
        return table.without(*set(self._names.values()) - set(wanted.all)).with_columns(**found)

    def with_times(self, table: Table) -> Table:
        if DATE not in table.columns:
            return table
        name, cells = self._names["holdout_latest"], table.columns[DATE]
        times = times_in(cells, self._date_order, f"{table.source}: column {name!r}")
        faults = {
            row: f"column {name!r} holds {excerpt(as_text(cells[row]))}, not a date. Write it as 2026-12-31."
            for row in np.flatnonzero(~np.isfinite(times)).tolist()
            if as_text(cells[row]).strip()
        }
        return table.with_columns(**{TIME: times.tolist()}).with_faults(faults)

    def note_lack_of_groups(self, table: Table) -> None:
        name = self._names.get("group_column")
        if name and column_key(name) != FILE and f"{UNNAMED}group_column" not in table.columns:
            log.info("%s has no column %r, so it gets no figures by group", table.source, name)

    def fields_of(self, table: Table) -> dict[str, Any]:
        """Those of `Examples`."""
        groups, bonds = (table.columns.get(UNNAMED + key) for key in ("group_column", "holdout_by"))
        return {"groups": groups and _names_in(groups), "bonds": bonds and list(map(str.casefold, _names_in(bonds)))}


def _cells_of(table: Table, column: str) -> list[Any] | None:
    if column in table.columns:
        return table.columns[column]
    if table.files is None or column_key(column) != FILE:
        return None
    names = short_names(list(dict.fromkeys(table.files)))
    return [names[file] for file in table.files]


def _names_in(cells: Iterable[Any]) -> list[str]:
    """The same for a number and its text, even where a blank in the column has made 7 into 7.0."""
    texts = (
        cell.strip() if isinstance(cell, str) else ", ".join(as_text(item).strip() for item in flattened(cell))
        for cell in cells
    )
    return [whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text for text in texts]
