"""Reads a table of any format row by row, with all its columns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tdcl.errors import UserError
from tdcl.overwriting import check_input
from tdcl.storage import reading
from tdcl.tables import grid
from tdcl.tables.columnar import BYTES_PER_READ, PARQUET_REMEDY, columns_in_memory
from tdcl.tables.conll import conll_rows, is_conll
from tdcl.tables.delimited import Quoting, delimited_rows
from tdcl.tables.json_rows import json_records, record_fault
from tdcl.tables.spreadsheet import ColumnKey, Tab, open_tabs
from tdcl.tables.table import Wanted
from tdcl.tables.text_file import TextFile
from tdcl.tables.workbook import MAX_ROWS

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_ROWS_PER_READ = 1024


@dataclass(frozen=True)
class RowStream:
    """`types` has the Python or Arrow type of those columns, by position, whose cells all share one."""

    source: str
    header: list[Any]
    rows: Iterable[grid.Row]
    types: dict[int, Any] = field(default_factory=dict)
    has_lines: bool = False
    is_grid: bool = False  # of text or a spreadsheet, where a row of blank cells is no record
    is_workbook: bool = False
    tabs: Sequence[str] = ()  # if there are several, each one's line numbers begin `MAX_ROWS` after the last one's

    def tab_and_line(self, number: int) -> tuple[str, int]:
        tab, line = divmod(number - 1, MAX_ROWS)
        return (self.tabs[tab], line + 1) if self.tabs else (self.source, number)

    def place(self, number: int) -> str:
        """Of a row by its line, or by its position where there are no lines."""
        source, number = self.tab_and_line(number)
        return f"{source}, {'line' if self.has_lines else 'row'} {number}"


def table_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def checked_suffix(path: Path) -> str:
    """Refuses a file that cannot be read."""
    if not path.is_file():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    check_input(path)
    suffix = table_suffix(path)
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise UserError(f"{path}: tdcl does not read {suffix} files. Save the table as .csv or .xlsx.")
    return suffix


@contextmanager
def open_rows(source: Any, wanted: Wanted, encoding: str, quoting: Quoting) -> Iterator[RowStream]:
    """Each row has a cell for each column. `wanted` serves only to find the header."""
    if not isinstance(source, str | Path):
        yield _in_memory(source)
        return
    with ExitStack() as stack:
        stream = stream_of(TextFile(Path(source), encoding), wanted, quoting, stack)
        yield replace(stream, rows=_rectangular(stream.rows, len(stream.header))) if stream.is_grid else stream


def stream_of(file: TextFile, wanted: Wanted, quoting: Quoting, stack: ExitStack) -> RowStream:
    """The rows as the file has them, which in a grid may be of any width."""
    suffix = checked_suffix(file.path)
    if suffix == ".parquet":
        return _parquet(file.path, stack)
    if suffix in JSON_SUFFIXES:
        return _json(file, wanted)
    if suffix == ".xlsx":
        return _workbook(str(file), stack.enter_context(open_tabs(file.path, wanted)), wanted)
    if is_conll(file, wanted):
        return RowStream(str(file), *conll_rows(file, wanted), has_lines=True)
    header, rows = delimited_rows(file, wanted, quoting)
    rows = grid.without_headers(str(file), header, rows, wanted)
    return RowStream(str(file), header, rows, has_lines=True, is_grid=True)


def _workbook(source: str, tabs: Sequence[Tab], wanted: Wanted) -> RowStream:
    header: dict[ColumnKey, str] = {}
    for tab in tabs:
        header |= {key: title for key, title in zip(tab.keys, tab.header, strict=True) if key not in header}

    def rows() -> Iterator[grid.Row]:
        for number, tab in enumerate(tabs):
            below = grid.without_headers(tab.source, tab.header, tab.rows(), wanted)
            for line, cells, fault in _rectangular(below, len(tab.header)):
                by_key = dict(zip(tab.keys, cells, strict=True))
                yield number * MAX_ROWS + line, list(map(by_key.get, header)), fault

    names = [tab.source for tab in tabs] if len(tabs) > 1 else []
    return RowStream(source, list(header.values()), rows(), has_lines=True, is_grid=True, is_workbook=True, tabs=names)


def _rectangular(rows: Iterable[grid.Row], width: int) -> Iterator[grid.Row]:
    """In a file of one column, an empty line between two rows is a row with an empty cell."""
    empty_lines: list[int] = []
    for line, cells, fault in rows:
        if cells:
            yield from ((empty, [""], None) for empty in empty_lines)
            empty_lines.clear()
            yield line, [*cells, *[""] * width][:width], fault
        elif width == 1:
            empty_lines.append(line)


def _in_memory(data: Any) -> RowStream:
    header, column = columns_in_memory(data, "the table")
    columns = list(map(column, header))
    types = _uniform([set(map(type, cells)) for cells in columns])
    return RowStream("the table", header, ((0, cells, None) for cells in zip(*columns, strict=True)), types)


def _parquet(path: Path, stack: ExitStack) -> RowStream:
    import pyarrow.parquet

    with reading(path, PARQUET_REMEDY):
        file = stack.enter_context(pyarrow.parquet.ParquetFile(path, buffer_size=BYTES_PER_READ, pre_buffer=False))

    def rows() -> Iterator[grid.Row]:
        with reading(path, PARQUET_REMEDY):
            for batch in file.iter_batches(_ROWS_PER_READ, use_threads=False):
                columns = [column.to_pylist() for column in batch.columns]
                yield from ((0, cells, None) for cells in zip(*columns, strict=True))

    return RowStream(str(path), file.schema_arrow.names, rows(), dict(enumerate(file.schema_arrow.types)))


def _json(file: TextFile, wanted: Wanted) -> RowStream:
    """Records need not all have the same keys, so a first pass collects those."""
    kinds: dict[str, set[type]] = {}
    has_lines = False
    for line, record in json_records(file, wanted, numbers_as_text=False):
        has_lines = line > 0
        for name, cell in record.items() if isinstance(record, dict) else ():
            kinds.setdefault(name, set()).add(str if isinstance(cell, int) and abs(cell) >= 2**63 else type(cell))

    def rows() -> Iterator[grid.Row]:
        for line, record in json_records(file, wanted, numbers_as_text=False):
            fault = record_fault(record)
            yield line, [None if fault else record.get(name) for name in kinds], fault

    return RowStream(str(file), list(kinds), rows(), _uniform(list(kinds.values())), has_lines)


def _uniform(kinds: Sequence[set[type]]) -> dict[int, type]:
    types = {}
    for position, found in enumerate(kinds):
        found = found - {type(None)}
        if found in ({int}, {bool}, {float}, {int, float}):
            types[position] = float if float in found else found.pop()
    return types
