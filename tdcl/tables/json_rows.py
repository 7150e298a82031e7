"""Reads JSON Lines, JSON arrays and objects that hold a table, and follows dotted paths into records."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from tdcl.errors import UserError, excerpt, listing
from tdcl.tables.table import MAX_ROW_CHARACTERS, Number, Table, Wanted, column_key
from tdcl.tables.text_file import BYTE_ORDER_MARK, TextFile

ABSENT = object()
MAX_DOCUMENT_CHARACTERS = 250_000_000
MAX_NESTING = 64

_AS_WRITTEN = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=lambda name: None if name == "NaN" else name
)
_NEXT_VALUE = re.compile(rf"[^\s,{BYTE_ORDER_MARK}]")
_TOO_DEEP = f"JSON nests deeper than {MAX_NESTING} levels. Flatten it."


@dataclass(frozen=True)
class _Broken:
    """Stands for text that cannot be read, with the line within it, if that is known."""

    reason: str
    line: int | None = None


def read_json_records(file: TextFile, wanted: Wanted) -> Table:
    table = table_of_records(str(file), json_records(file, wanted), wanted)
    return table if table.lines and table.lines[0] else replace(table, lines=None)


def json_records(file: TextFile, wanted: Wanted, *, numbers_as_text: bool = True) -> Iterator[tuple[int, Any]]:
    """Each value that should be a record, after its line. Only JSON Lines is streamed; other rows have the line 0."""
    decoder = _AS_WRITTEN if numbers_as_text else json.JSONDecoder()
    if _is_json_lines(file, wanted):
        values = ((line, value) for line, text in enumerate(file.lines(), 1) for value in _parse(text, decoder))
    else:
        values = ((0, value) for value in _rows_of_document(file, wanted, decoder))
    for line, value in values:
        if _has_numbered_rows(value):
            yield from ((line, row) for row in value.values())
        elif value != {}:
            yield line, value


def record_fault(record: Any) -> str | None:
    if isinstance(record, _Broken):
        return record.reason
    return None if isinstance(record, dict) else f'{excerpt(record)} is not a JSON object such as {{"text": ...}}.'


def _is_json_lines(file: TextFile, wanted: Wanted) -> bool:
    """The first lines tell, since arrays get saved as .jsonl and lines as .json."""
    with file.open() as stream:
        lines = iter(lambda: stream.readline(MAX_ROW_CHARACTERS + 1), "")
        first, *more = list(islice(filter(None, (line.strip(f" \t\n{BYTE_ORDER_MARK}") for line in lines)), 2)) or [""]
    if first[:1] in ("", "[") or first == "{" or len(first) >= MAX_ROW_CHARACTERS:
        return False
    is_named_so = not {".jsonl", ".ndjson"}.isdisjoint(map(str.lower, file.path.suffixes))
    record = next(_parse(first, _AS_WRITTEN), None)
    if not isinstance(record, dict):
        return is_named_so
    # pandas writes a whole table on one line, with an object for each column.
    is_row = _fits(record, wanted) and not all(isinstance(cell, dict) for cell in record.values())
    return bool(more) or (is_named_so and is_row)


def _rows_of_document(file: TextFile, wanted: Wanted, decoder: json.JSONDecoder) -> Iterable[Any]:
    with file.open() as stream:
        text = stream.read(MAX_DOCUMENT_CHARACTERS + 1)
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise UserError(
            f"{file} is longer than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters for one JSON document. "
            "Save it as JSON Lines, with one row on each line: jq -c '.[]' does that to an array."
        )
    values = list(_parse(text, decoder))
    if values and isinstance(broken := values[-1], _Broken):
        raise UserError(f"{file}{f', line {broken.line}' if broken.line else ''}: {broken.reason}")
    if len(values) == 1 and (rows := _table_in(values[0], wanted, str(file))) is not None:
        return rows
    return chain.from_iterable(value if isinstance(value, list) else [value] for value in values)


def _parse(text: str, decoder: json.JSONDecoder) -> Iterator[Any]:
    """The values in a text, up to the first that is broken. Joined files and jq's output hold several."""
    end = 0
    try:
        while found := _NEXT_VALUE.search(text, end):
            value, end = decoder.raw_decode(text, found.start())
            brackets = text.count("[", found.start(), end) + text.count("{", found.start(), end)
            if brackets > MAX_NESTING or end - found.start() > MAX_ROW_CHARACTERS:
                _check_limits(value)
            yield value
    except json.JSONDecodeError as error:
        is_cut = not _NEXT_VALUE.search(text, error.pos)
        yield _Broken(f"invalid JSON ({'it is cut short' if is_cut else error.msg}). Repair it.", error.lineno)
    except RecursionError:
        yield _Broken(_TOO_DEEP)
    except ValueError as error:
        yield _Broken(str(error))


def _check_limits(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if any(isinstance(item, str) and len(item) > MAX_ROW_CHARACTERS for item in level):
            raise ValueError(f"a text is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. Cut it.")
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, list | dict)]
        if not nested:
            return
        level = list(chain.from_iterable(nested))
    raise ValueError(_TOO_DEEP)


def _has_numbered_rows(value: Any) -> bool:
    if not isinstance(value, dict) or len(value) < 2:
        return False
    return all(key.isdecimal() and isinstance(row, dict) for key, row in value.items())


def _table_in(document: Any, wanted: Wanted, source: str) -> Iterable[Any] | None:
    """The rows of a file's only object, or None if that object is itself a row. pandas writes all these layouts."""
    if not isinstance(document, dict) or not document:
        return None
    if wanted.keys_as and _lacks_keys(document, wanted.keys_as):
        return ({wanted.keys_as.partition("|")[0]: key, **row} for key, row in document.items())
    if _has_numbered_rows(document):
        return document.values()
    cells = [_look_up_any(document, name) for name in wanted.required]
    if any(cell is not ABSENT and not isinstance(cell, list | dict) for cell in cells):
        return None
    if wanted.is_header(list(document)):
        is_conversation = any(isinstance(cell, list) and cell and isinstance(cell[0], dict) for cell in cells)
        return None if is_conversation else _rows_from_columns(document)
    members = list(document.values())
    if all(isinstance(member, dict) for member in members) and _fits(members[0], wanted):
        return members
    header, body = document.get("columns"), document.get("data")
    if isinstance(header, list) and isinstance(body, list) and all(isinstance(row, list) for row in body):
        return (dict(zip(map(str, header), row, strict=False)) for row in body)
    return _rows_under_a_key(document, wanted, source)


def _lacks_keys(document: dict[str, Any], column: str) -> bool:
    if not all(isinstance(row, dict) for row in document.values()):
        return False
    return all(_look_up_any(record, column) is ABSENT for record in (document, next(iter(document.values()))))


def _rows_from_columns(document: dict[str, Any]) -> Iterable[dict[str, Any]] | None:
    if all(isinstance(column, dict) for column in document.values()):
        keys = dict.fromkeys(chain.from_iterable(document.values()))
        return ({name: column.get(key) for name, column in document.items()} for key in keys)
    columns = list(document.values())
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return (dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True))
    return None


def _rows_under_a_key(document: dict[str, Any], wanted: Wanted, source: str) -> Iterable[Any] | None:
    lists = {
        key: rows for key, rows in document.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    for key, rows in lists.items():
        if _fits({key: rows[0]}, wanted):  # the user's paths begin with the key
            return ({key: row} for row in rows)
    fitting = [key for key, rows in lists.items() if _fits(rows[0], wanted)]
    if len(fitting) > 1:
        raise UserError(
            f"{source} has a list of rows under each of {listing(fitting)}. "
            f"Say which by putting it before each column's name, as in {fitting[0]}.{wanted.required[0]}."
        )
    if fitting or lists:  # where none fits, the message will show the columns of the longest
        return lists[fitting[0]] if fitting else max(lists.values(), key=len)
    return None


def _fits(record: dict[str, Any], wanted: Wanted) -> bool:
    return all(_look_up_any(record, name) is not ABSENT for name in wanted.required)


def table_of_records(source: str, records: Iterable[tuple[int, Any]], wanted: Wanted) -> Table:
    columns: dict[str, list[Any]] = {name: [] for name in wanted.all}
    lines: list[int] = []
    faults = {}
    first: dict[str, Any] = {}
    for line, record in records:
        if fault := record_fault(record):
            faults[len(lines)] = fault
            record = {}
        if record and not first:
            first = record
            if wanted.everything:
                taken = {column_key(alternative) for name in wanted.all for alternative in name.split("|")}
                columns |= {column_key(name): [None] * len(lines) for name in record if column_key(name) not in taken}
        lines.append(line)
        for name, cells in columns.items():
            cells.append(record[name] if name in record else _look_up_any(record, name))
    if not lines:
        raise UserError(f"{source} is empty. Check that it is the right file.")
    if faults and not first:
        raise UserError(f"{source}, {f'line {lines[0]}' if lines[0] else 'row 0'}: {faults[min(faults)]}")
    found = {name: cells for name, cells in columns.items() if any(cell is not ABSENT for cell in cells)}
    if not set(wanted.required) <= found.keys():
        raise wanted.not_found(source, first, found)
    filled = {name: [None if cell is ABSENT else cell for cell in cells] for name, cells in found.items()}
    return Table(source, filled, lines, faults=faults)


def _look_up_any(record: dict[str, Any], names: str) -> Any:
    return next((cell for name in names.split("|") if (cell := look_up(record, name)) is not ABSENT), ABSENT)


def look_up(value: Any, path: str) -> Any:
    """Follows a dotted path. A list on the way gives the list of what the path finds in its items."""
    if isinstance(value, list):
        items = [look_up(item, path) for item in value]
        return ABSENT if any(item is ABSENT for item in items) else items
    if not isinstance(value, dict):
        return ABSENT
    fields = {column_key(name): cell for name, cell in value.items()}
    head, _, rest = column_key(path).partition(".")
    if column_key(path) in fields:
        return fields[column_key(path)]
    return look_up(fields[head], rest) if rest and head in fields else ABSENT
