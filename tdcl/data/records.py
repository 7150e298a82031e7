"""Reads JSON Lines and JSON arrays, one record at a time, and follows dotted paths into records."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

from tdcl.data.table import MAX_ROW_CHARACTERS, Table, Wanted, column_key
from tdcl.data.text_file import BYTE_ORDER_MARK, TextFile
from tdcl.errors import UserError, excerpt

MAX_NESTING = 64
ABSENT = object()

_CHUNK = 1 << 20
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
# Numbers stay as they were written: 007 and 1.10 may be ids or labels.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None if name == "NaN" else name)


def read_json_records(file: TextFile, wanted: Wanted) -> Table:
    with file.open() as stream:
        return collect(str(file), _rows(file, _Scanner(file, stream).values()), wanted)


def _rows(file: TextFile, values: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, value in values:
        if not isinstance(value, dict):
            raise UserError(f'{file}, line {line}: {excerpt(value)} is not a JSON object such as {{"text": ...}}.')
        if len(value) > 1 and all(key.isdecimal() and isinstance(row, dict) for key, row in value.items()):
            yield from ((line, row) for row in value.values())  # rows keyed by number, as pandas can write them
        elif value:
            yield line, value


def collect(source: str, records: Iterable[tuple[int, dict[str, Any]]], wanted: Wanted) -> Table:
    columns: dict[str, list[Any]] = {name: [] for name in wanted.all}
    lines: list[int] = []
    first: dict[str, Any] = {}
    for line, record in records:
        if not lines:
            first = record
            if wanted.everything:
                taken = {column_key(alternative) for name in wanted.all for alternative in name.split("|")}
                columns |= {column_key(name): [] for name in record if column_key(name) not in taken}
        lines.append(line)
        for name, cells in columns.items():
            cells.append(record[name] if name in record else _look_up_any(record, name))
    if not lines:
        raise UserError(f"{source} is empty. Check that it is the right file.")
    found = {name: cells for name, cells in columns.items() if any(cell is not ABSENT for cell in cells)}
    if not set(wanted.required) <= found.keys():
        raise wanted.not_found(source, first, found)
    return Table(source, {name: [None if c is ABSENT else c for c in cells] for name, cells in found.items()}, lines)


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


class _Scanner:
    """Walks a stream of JSON values, or one array of them, holding little more than one value in memory."""

    def __init__(self, file: TextFile, stream: IO[str]) -> None:
        self._file = file
        self._stream = stream
        self._text = stream.read(_CHUNK).removeprefix(BYTE_ORDER_MARK)
        self._position = 0
        self._line = 1

    def values(self) -> Iterator[tuple[int, Any]]:
        in_array = self._next_character() == "["
        self._position += in_array
        while (character := self._next_character()) != "":
            if in_array and character == "]":
                in_array = False
                self._position += 1
            else:
                yield self._line, self._decode()
        if in_array:
            raise UserError(f"{self._file} ends inside its JSON array, so it was cut short. Export it again.")

    def _next_character(self) -> str:
        while True:
            gap = _BETWEEN_RECORDS.match(self._text, self._position)
            self._advance(gap.end() if gap else self._position)
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def _decode(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
                break
            except RecursionError:
                raise self._too_deep() from None
            except json.JSONDecodeError as error:
                line = self._line + self._text.count("\n", self._position, error.pos)
                may_be_cut = self._text.find("\n", error.pos) < 0
                if may_be_cut and len(self._text) - self._position > MAX_ROW_CHARACTERS:
                    raise self._file.row_too_long(self._line) from None
                if not (may_be_cut and self._read_more()):
                    raise UserError(f"{self._file}, line {line}: invalid JSON ({error.msg}). Repair it.") from None
        if end - self._position > MAX_ROW_CHARACTERS:
            raise self._file.row_too_long(self._line)
        brackets = self._text.count("[", self._position, end) + self._text.count("{", self._position, end)
        if brackets > MAX_NESTING and _depth(value) > MAX_NESTING:
            raise self._too_deep()
        self._advance(end)
        return value

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        more = self._stream.read(_CHUNK)
        self._text, self._position = self._text[self._position :] + more, 0
        return more != ""

    def _too_deep(self) -> UserError:
        return UserError(f"{self._file}, line {self._line}: JSON nests deeper than {MAX_NESTING} levels. Flatten it.")


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth
