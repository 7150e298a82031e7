"""Writes an .xlsx workbook in which text stays text: no formula, date or number is made of it."""

import datetime
import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tdcl.errors import UserError

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767

_LARGEST_EXACT = 10**15
_ROWS_MEASURED, _WIDEST, _NARROW = 100, 70, 32
_LINE_HEIGHT, _TALLEST = 15, 405  # in points
_TIME_FORMATS = {datetime.datetime: "yyyy-mm-dd h:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "h:mm:ss"}
_REMEDY = "Write .csv or .parquet instead."


@dataclass(frozen=True)
class DropDown:
    """The column at `position` is for a person to fill in with one of `choices`, or with another word."""

    position: int
    choices: Sequence[str]


def write_workbook(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]], drop_down: DropDown | None = None
) -> None:
    """The rows wait in temporary files beside `path`."""
    import xlsxwriter

    if len(header) > MAX_COLUMNS:
        raise UserError(f"A sheet holds {MAX_COLUMNS:,} columns, but the table has {len(header):,}. {_REMEDY}")
    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    try:
        with xlsxwriter.Workbook(path, options) as workbook:
            _fill(workbook, header, rows, drop_down)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError behind it


def _fill(workbook: Any, header: Sequence[str], rows: Iterable[Sequence[Any]], drop_down: DropDown | None) -> None:
    sheet, remaining = workbook.add_worksheet("tdcl"), iter(rows)
    first_rows = list(islice(remaining, _ROWS_MEASURED))
    widths, bold = _widths(header, first_rows, drop_down), workbook.add_format({"bold": True})
    wrapped = {"text_wrap": True, "valign": "top"} if drop_down else {}
    styles = [workbook.add_format(wrapped) if drop_down else None] * len(header)
    time_styles = {kind: workbook.add_format(wrapped | {"num_format": code}) for kind, code in _TIME_FORMATS.items()}
    if drop_down:
        _add_drop_down(workbook, sheet, drop_down)
        # The cell to fill in stands out, and keeps what is typed as text.
        styles[drop_down.position] = workbook.add_format(wrapped | {"num_format": "@", "bg_color": "#FFF8DC"})
    sheet.freeze_panes(1, 0)
    for column, name in enumerate(header):
        sheet.set_column(column, column, widths[column])
        _write_text(sheet, 0, column, str(name), bold)
    for row, cells in enumerate(chain(first_rows, remaining), 1):
        if row >= MAX_ROWS:
            raise UserError(f"A sheet holds {MAX_ROWS:,} rows, and the table has more. {_REMEDY}")
        if drop_down:
            sheet.set_row(row, min(_TALLEST, _LINE_HEIGHT * max(map(_lines, cells, widths))))
        for column, value in enumerate(cells):
            if not _has_own_type(value):
                _write_text(sheet, row, column, str(value), styles[column])
            else:
                time_style = next((style for kind, style in time_styles.items() if isinstance(value, kind)), None)
                sheet.write(row, column, value, time_style or styles[column])


def _widths(header: Sequence[str], rows: Sequence[Sequence[Any]], drop_down: DropDown | None) -> list[int]:
    widths = [min(_WIDEST, 2 + max(len(str(cell)) for cell in column)) for column in zip(header, *rows, strict=True)]
    if not drop_down:
        return widths
    widths[drop_down.position] = min(_WIDEST, 4 + max(map(len, [header[drop_down.position], *drop_down.choices])))
    # All but the widest column are narrowed, so that the cell to fill in is on the screen.
    return [width if width == max(widths) else min(width, _NARROW) for width in widths]


def _add_drop_down(workbook: Any, sheet: Any, drop_down: DropDown) -> None:
    """The choices lie on a hidden sheet, since a list inside the rule may hold no commas and only 255 characters."""
    choices = workbook.add_worksheet("labels")
    choices.hide()
    for row, choice in enumerate(drop_down.choices):
        _write_text(choices, row, 0, choice)
    rule = {"validate": "list", "source": f"=labels!$A$1:$A${len(drop_down.choices)}", "show_error": False}
    sheet.data_validation(1, drop_down.position, MAX_ROWS - 1, drop_down.position, rule)


def _lines(value: Any, width: int) -> int:
    """How many a wrapped cell needs. Not every spreadsheet works that out when it opens a file."""
    return sum(max(1, len(textwrap.wrap(part, width - 2))) for part in str(value)[:2000].split("\n"))


def _has_own_type(value: Any) -> bool:
    """Whether a spreadsheet can hold the value as it is."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return abs(value) < _LARGEST_EXACT
    if isinstance(value, datetime.date) and value.year < 1900:
        return False
    is_plain_time = isinstance(value, datetime.date | datetime.time) and getattr(value, "tzinfo", None) is None
    return value is None or is_plain_time


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
    text = text.encode(errors="backslashreplace").decode()  # half of a surrogate pair
    if sheet.write_string(row, column, text, style) != 0:  # it has cut the text
        raise UserError(
            f"Row {row + 1} has a text longer than the {MAX_CELL_CHARACTERS:,} characters of a cell. {_REMEDY}"
        )
