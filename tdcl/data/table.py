"""A table as read from any source, and the request that says which of its columns are wanted."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tdcl.errors import UserError, excerpt, listing

MAX_ROW_CHARACTERS = 10_000_000


def column_key(name: object) -> str:
    return str(name).strip().casefold()


def as_text(cell: Any) -> str:
    """A cell of a typed source, spelt as a text file would spell it."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


@dataclass(frozen=True)
class Wanted:
    """The columns to read. `a|b` accepts either name and calls the column `a|b`. `everything` adds all others."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    everything: bool = False
    remedy: str = "Check that it is the right file."

    @property
    def all(self) -> list[str]:
        return [*self.required, *self.optional]

    @property
    def by_number(self) -> bool:
        return bool(self.required) and all(name.isdecimal() for name in self.required)

    def positions(self, header: Sequence[object]) -> dict[str, list[int]]:
        """Where each wanted column occurs in `header`. Those that do not occur are left out."""
        keys = [column_key(name) for name in header]
        found = {}
        for name in self.all:
            exact = [position for position, cell in enumerate(header) if cell == name]
            key = next((key for key in map(column_key, [name, *name.split("|")]) if key in keys), None)
            if key is not None:
                found[name] = exact or [position for position, other in enumerate(keys) if other == key]
        return found

    def is_header(self, row: Sequence[object]) -> bool:
        return set(self.required) <= self.positions(row).keys()

    def locate(self, header: Sequence[object], source: str) -> dict[str, int]:
        """The one position of each column to read."""
        found = self.positions(header)
        if not set(self.required) <= found.keys():
            raise self.not_found(source, header, found)
        if self.everything:
            taken = {position for positions in found.values() for position in positions}
            for position, name in enumerate(header):
                if position not in taken and column_key(name):
                    found.setdefault(column_key(name), []).append(position)
        for name, positions in found.items():
            if len(positions) > 1:
                raise UserError(f"{source} has {len(positions)} columns named {name!r}. Rename all but one.")
        return {name: positions[0] for name, positions in found.items()}

    def not_found(self, source: str, header: Iterable[object], found: Iterable[str]) -> UserError:
        present = set(found)
        missing = " and no column ".join(
            " or ".join(map(repr, n.split("|"))) for n in self.required if n not in present
        )
        return UserError(f"{source} has no column {missing}. Its columns seem to be {listing(header)}. {self.remedy}")


@dataclass(frozen=True)
class Table:
    """Columns of cells. `lines` gives each row's line in its file, where the source has lines."""

    source: str
    columns: dict[str, list[Any]]
    lines: Sequence[int] | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def place(self, row: int) -> str:
        return f"{self.source}, row {row}" if self.lines is None else f"{self.source}, line {self.lines[row]}"

    def is_filled(self, column: str) -> bool:
        """Whether the column exists and holds anything."""
        return any(as_text(cell).strip() for cell in self.columns.get(column, ()))

    def texts(self, column: str) -> list[str]:
        """A column as text, exactly as written. An empty cell is an error."""
        return [
            cell if type(cell) is str and cell.isascii() and cell.strip() else self.text(cell, row, column)
            for row, cell in enumerate(self.columns[column])
        ]

    def text(self, cell: Any, row: int, column: str) -> str:
        place = f"{self.place(row)}: column {column.partition('|')[0]!r}"
        if isinstance(cell, list | dict | bytes):
            raise UserError(f"{place} holds {excerpt(cell)}, not text. Name a column or dotted path that holds text.")
        text = as_text(cell)
        if not text.strip():
            raise UserError(f"{place} is empty. Fill it in or remove the row.")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UserError(f"{place} holds half of a Unicode surrogate pair. Repair or remove it.") from None
        return text

    def where(self, keep: Sequence[bool]) -> "Table":
        def kept(cells: Iterable[Any]) -> list[Any]:
            return [cell for cell, wanted in zip(cells, keep, strict=True) if wanted]

        columns = {name: kept(cells) for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=None if self.lines is None else kept(self.lines))

    def with_columns(self, **columns: list[Any]) -> "Table":
        return replace(self, columns=self.columns | columns)

    def renamed(self, **old_names: str) -> "Table":
        """Keeps the named columns, each under a new name."""
        return replace(self, columns={new: self.columns[old] for new, old in old_names.items() if old in self.columns})
