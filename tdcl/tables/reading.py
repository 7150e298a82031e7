"""The one door through which tables come in."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tdcl.errors import UserError, listing
from tdcl.tables.bad_rows import refuse_bad_rows
from tdcl.tables.columnar import columns_in_memory, read_parquet, select_columns
from tdcl.tables.delimited import Quoting
from tdcl.tables.grid import is_blank
from tdcl.tables.joining import joined, joined_alike
from tdcl.tables.json_rows import read_json_records
from tdcl.tables.streaming import JSON_SUFFIXES, RowStream, checked_suffix, stream_of, table_suffix
from tdcl.tables.table import Number, Table, Wanted, are_splits, as_text
from tdcl.tables.text_file import TextFile

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".conll", ".conllu", *JSON_SUFFIXES)


@dataclass(frozen=True)
class Parts:
    """Files that make one table, end to end."""

    name: str
    paths: Sequence[Path]


def read_table(
    source: Any,
    wanted: Wanted,
    *,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
    name: str = "the table",
    keep_faults: bool = False,
) -> Table:
    """Reads a file, a folder of parts, or a table in memory that messages will call `name`.

    A tuple of these is joined. The result has at least one row. Rows that cannot be taken apart are an error,
    unless `keep_faults`.
    """
    if isinstance(source, str | Path) and Path(source).is_dir():
        source = parts_in(Path(source))
    if isinstance(source, tuple):
        _refuse_repeats(files_of(source))
        read = partial(read_table, wanted=wanted, encoding=encoding, quoting=quoting, keep_faults=True)
        table = joined_alike([read(each, name=f"{name} {number}") for number, each in enumerate(source, 1)])
    elif isinstance(source, Parts):
        table = joined(source.name, [_read_file(path, wanted, encoding, quoting) for path in source.paths])
    elif isinstance(source, str | Path):
        table = _read_file(Path(source), wanted, encoding, quoting)
    else:
        table = select_columns(name, *columns_in_memory(source, name), wanted)
    if len(table) == 0:
        raise UserError(f"{table.source} is empty below its header. Check that it is the right file.")
    if not keep_faults:
        refuse_bad_rows(table.faults, table.place)
    return table


def files_of(source: Any) -> list[Any]:
    """Each file or table in memory that a source stands for, in the order in which they are read."""
    if isinstance(source, tuple):
        return [file for each in source for file in files_of(each)]
    if isinstance(source, str | Path) and Path(source).is_dir():
        source = parts_in(Path(source))
    return list(source.paths) if isinstance(source, Parts) else [source]


def _refuse_repeats(files: Sequence[Any]) -> None:
    seen: set[Path | int] = set()
    for file in files:
        is_path = isinstance(file, str | Path)
        if (key := Path(file).resolve() if is_path else id(file)) in seen:
            raise UserError(f"{file if is_path else 'A table'} is given twice, which would double its rows. Drop one.")
        seen.add(key)


def _read_file(path: Path, wanted: Wanted, encoding: str, quoting: Quoting) -> Table:
    """Parquet and JSON can give the wanted columns alone. Other formats come in whole rows."""
    suffix = checked_suffix(path)
    if suffix == ".parquet":
        return read_parquet(path, wanted)
    if suffix in JSON_SUFFIXES:
        return read_json_records(TextFile(path, encoding), wanted)
    with ExitStack() as stack:
        return table_of_rows(stream_of(TextFile(path, encoding), wanted, quoting, stack), wanted)


def _as_written(value: Any) -> str:
    return Number(value) if type(value) in (int, float) else as_text(value)


def table_of_rows(stream: RowStream, wanted: Wanted) -> Table:
    positions = wanted.locate(stream.header, stream.source)
    columns: dict[str, list[Any]] = {name: [] for name in positions}
    targets = [(columns[name].append, position) for name, position in positions.items()]
    lines: list[int] = []
    faults = {}
    for line, cells, fault in stream.rows:
        cells = list(map(_as_written, cells)) if stream.is_workbook else cells
        if stream.is_grid and is_blank(cells):
            continue
        if fault:
            faults[len(lines)] = fault
        lines.append(line)
        for append, position in targets:
            append(None if fault and stream.is_grid else cells[position])
    if not (stream.tabs and lines):
        return Table(stream.source, columns, lines, faults=faults)
    tabs, lines_in_tabs = zip(*map(stream.tab_and_line, lines), strict=True)
    return Table(stream.source, columns, lines_in_tabs, tabs, faults)


def parts_in(folder: Path) -> Parts:
    """The tables in a folder, by name. Markers and checksums, as Spark leaves them, are passed over."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] not in "._~")
    tables = [path for path in files if table_suffix(path) in TABLE_SUFFIXES]
    if not tables:
        raise UserError(f"{folder} is a folder with no table in it. Name a file, or pass a dataset as --dataset.")
    if are_splits(path.name for path in tables) or len(set(map(table_suffix, tables))) > 1:
        raise UserError(
            f"{folder} holds {listing(path.name for path in tables)}, which do not look like parts of one table. "
            "Name one file, or pass a folder of splits as --dataset."
        )
    return Parts(str(folder), tables)
