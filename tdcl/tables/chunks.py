"""Reads a table, or plain lines, some thousands of rows at a time, so that it never has to fit in memory."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from tdcl.tables.columnar import parquet_chunks
from tdcl.tables.delimited import Quoting
from tdcl.tables.json_rows import json_records, table_of_records
from tdcl.tables.reading import TABLE_SUFFIXES, files_of, read_table, table_of_rows
from tdcl.tables.streaming import JSON_SUFFIXES, checked_suffix, stream_of, table_suffix
from tdcl.tables.table import RowNumber, Table, Wanted
from tdcl.tables.text_file import TextFile

T = TypeVar("T")

_ROWS_PER_CHUNK = 16_384
_SAMPLE = 100  # lines or texts, which show what the others are
_MOSTLY = 0.9


@dataclass(frozen=True, eq=False)
class Texts:
    """Plain lines in memory."""

    cells: Sequence[Any]


def as_sources(value: Any) -> Any:
    """What a Python caller gave, with each list of texts told from a list of files."""
    if not isinstance(value, list | tuple):
        return _as_source(value)
    first = value[:_SAMPLE]
    is_texts = len(value) > 1 and 2 * sum(map(_is_a_text, first)) > len(first)
    return Texts(value) if is_texts else list(map(_as_source, value))


def _as_source(value: Any) -> Any:
    is_column = getattr(value, "ndim", None) == 1 or type(value).__name__ == "Column"  # of a DataFrame or a Dataset
    return Texts(list(value)) if is_column else value


def _is_a_text(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, list | float | None)  # words, or a blank
    return not os.path.exists(item) and table_suffix(Path(item)) not in (".txt", *TABLE_SUFFIXES)


def parts_of(source: Any) -> list[Any]:
    """Each file or table in memory that a source stands for. A missing one shows now, before any long read."""
    if isinstance(source, str | Path) and not Path(source).is_dir():
        checked_suffix(Path(source))
    elif isinstance(source, str | Path):
        files = sorted(path for path in Path(source).iterdir() if path.is_file() and path.name[0] not in "._~")
        if files and all(table_suffix(path) == ".txt" for path in files):
            return files
    return files_of(source)


def read_chunks(source: Any, wanted: Wanted, encoding: str, quoting: Quoting, name: str) -> Iterator[Table]:
    """Of one file, or one table in memory that messages will call `name`. All have `lines`, and keep their faults."""
    done = 0
    for table in _chunks(source, wanted, encoding, quoting, name):
        has_lines = table.lines and table.lines[0]
        yield table if has_lines else replace(table, lines=list(map(RowNumber, range(done, done + len(table)))))
        done += len(table)


def _chunks(source: Any, wanted: Wanted, encoding: str, quoting: Quoting, name: str) -> Iterator[Table]:
    if isinstance(source, str | Path):
        yield from _of_file(TextFile(Path(source), encoding), wanted, quoting)
    elif isinstance(source, Texts):
        if len(wanted.required) > 1:
            raise wanted.not_found(name, wanted.required[:1], wanted.required[:1])
        yield from (Table(name, {wanted.required[0]: cells}) for cells in _in_chunks(source.cells))
    elif hasattr(source, "features") and hasattr(source, "select"):  # a Dataset may lie on disk
        for start in range(0, len(source), _ROWS_PER_CHUNK):
            yield read_table(source.select(range(len(source))[start : start + _ROWS_PER_CHUNK]), wanted, name=name)
    else:
        yield read_table(source, wanted, name=name)


def _of_file(file: TextFile, wanted: Wanted, quoting: Quoting) -> Iterator[Table]:
    suffix = checked_suffix(file.path)
    if suffix == ".parquet":
        yield from parquet_chunks(file.path, wanted, _ROWS_PER_CHUNK)
    elif suffix in JSON_SUFFIXES:
        name = wanted.required[0].partition("|")[0]  # for a list of texts
        records = ((line, {name: it} if type(it) is str else it) for line, it in json_records(file, wanted))
        yield from (table_of_records(str(file), chunk, wanted) for chunk in _in_chunks(records))
    elif suffix not in TABLE_SUFFIXES and _is_plain_lines(file, wanted):
        for chunk in _in_chunks(enumerate(file.lines(), 1)):
            lines, texts = zip(*chunk, strict=True)
            yield Table(str(file), {wanted.required[0]: list(map(str.strip, texts))}, lines)
    else:
        with ExitStack() as stack:
            stream = stream_of(file, wanted, quoting, stack)
            tables = (table_of_rows(replace(stream, rows=chunk), wanted) for chunk in _in_chunks(stream.rows))
            yield from filter(len, tables)


def _is_plain_lines(file: TextFile, wanted: Wanted) -> bool:
    """Unless it must have columns, or clearly has them. Then a line would bring its label along."""
    start = "".join(islice(file.lines(), _SAMPLE)).strip()
    lines = [line for line in start.split("\n") if line.strip()]
    if not lines:
        return True
    if len(wanted.required) > 1 or (wanted.words_and_tags and _has_sentences_of_lines(start)):
        return False
    if wanted.by_number:
        return not all("\t" in line for line in lines)
    cells = re.split(r"[\t,;|]", lines[0].replace('"', ""))
    return len(cells) == 1 or any(cell.startswith(" ") for cell in cells) or not wanted.is_header(cells)


def _has_sentences_of_lines(text: str) -> bool:
    """As in CoNLL's layout: blank lines part runs of lines, which have the same number of fields."""
    runs = re.split(r"\n\s*\n", text)
    widths = [len(line.split()) for run in runs for line in run.split("\n") if not line.startswith("#")]
    return 2 < 2 * len(runs) <= len(widths) and max(map(widths.count, widths)) >= _MOSTLY * len(widths)


def _in_chunks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, _ROWS_PER_CHUNK)):
        yield chunk
