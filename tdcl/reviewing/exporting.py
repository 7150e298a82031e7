"""Writes the user's file with corrected labels, and with the rows that sheets have answered."""

from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from typing import Any

from tdcl.data.labels import label_key, sole_item, spelling_key
from tdcl.data.origins import UniqueIds
from tdcl.data.predictions import Floats
from tdcl.reviewing.checks import Review
from tdcl.reviewing.new_rows import own_cell
from tdcl.reviewing.own_rows import OwnRows, apart_from, texts_in
from tdcl.reviewing.sheets import LEFT_OUT, UNCHECKED, Check, text_key
from tdcl.tables.export import write_rows
from tdcl.tables.table import as_text, column_key

_EXPORTED = ("given_label", "label_source", "label_probability")


def write_export(path: Path, review: Review, probabilities: Floats | None, own: OwnRows) -> None:
    """Without `probabilities`, the given labels stay. A label inside a nested record gets a column `label`."""
    added = [*([] if own.label_position is not None else ["label"]), *_EXPORTED]
    header = [*own.header, *apart_from(own.header, added, "reviewed_")]
    # A sheet's cells come back as text.
    shown = (_cells_of(check, own) for check in review.new_rows.added)
    retyped = {position for cells in shown for position, cell in enumerate(cells) if cell is not None}
    types = {at: kind for at, kind in own.types.items() if at not in (own.label_position, *retyped)}
    write_rows(path, header, _rows(review, probabilities, own), types | {len(header) - 1: float})


def _rows(review: Review, probabilities: Floats | None, own: OwnRows) -> Iterator[list[Any]]:
    """An answer fills the file's own blank label. If the file lacks its text, it becomes a further row."""
    names, asked = review.pool.label_names, review.new_rows.asked
    position = len(own.header) if own.label_position is None else own.label_position
    further, unique = {text_key(check.texts): check for check in review.new_rows.added}, UniqueIds()
    sample, rows = _first_label(own)

    def answered(cells: list[Any], check: Check) -> list[Any]:
        cells[position] = _spelt_like(sample, names[check.answer])
        return [*cells, None, "answered", 1.0]

    for row, cells in rows:
        if own.id_position is not None:
            unique(as_text(cells[own.id_position]).strip())
        if own.label_position is None:
            cells.append(None if row is None else names[review.pool.labels[row]])
        if row is not None:
            if review.answers[row] != LEFT_OUT:
                yield _corrected(cells, position, row, review, probabilities)
            continue
        is_blank = asked and not as_text(sole_item(cells[position])).strip()
        check = asked.get(key := text_key(texts_in(cells, own.header, own.text_columns))) if is_blank else None
        if check is None or check.answer == UNCHECKED:
            yield [*cells, cells[position], "not read", None]
        elif check.answer != LEFT_OUT:
            further.pop(key, None)
            yield answered(cells, check)
    for check in further.values():
        cells = _cells_of(check, own) + [None] * (own.label_position is None)
        if own.id_position is not None:
            cells[own.id_position] = unique(as_text(cells[own.id_position]))
        yield answered(cells, check)


def _first_label(own: OwnRows) -> tuple[Any, Iterator[tuple[int | None, list[Any]]]]:
    """It shows how the file spells them. Also returns all the rows."""
    ahead, rows = tee(own.rows)
    position = own.label_position
    return None if position is None else next(cells[position] for row, cells in ahead if row is not None), rows


def _corrected(cells: list[Any], position: int, row: int, review: Review, probabilities: Floats | None) -> list[Any]:
    given = cells[position]
    if probabilities is None:
        return [*cells, given, "given", None]
    names, label = review.pool.label_names, int(probabilities[row].argmax())
    if label != review.pool.labels[row]:
        cells[position] = _spelt_like(given, names[label])
        if spelling_key(as_text(sole_item(given))) == spelling_key(names[label]):  # copied from a sheet
            given = _spelt_like(given, names[review.pool.labels[row]])
    source = "inferred" if review.answers[row] == UNCHECKED else "checked"
    return [*cells, given, source, round(float(probabilities[row, label]), 4)]


def _cells_of(check: Check, own: OwnRows) -> list[Any]:
    """A sheet's row in the columns of the file."""
    cells = [own_cell(check, name) or None for name in own.header]
    if own.id_position is not None:
        cells[own.id_position] = cells[own.id_position] or check.id
    keys = list(map(column_key, own.header))
    for column, text in zip(own.text_columns, check.texts, strict=True):
        if column_key(column) in keys:
            cells[keys.index(column_key(column))] = text
            continue
        first, *inner, last = column.split(".")
        at = keys.index(column_key(first))
        record = cells[at] = cells[at] if isinstance(cells[at], dict) else {}
        for key in inner:
            record = record.setdefault(key, {})
        record[last] = text
    return cells


def _spelt_like(cell: Any, name: str) -> Any:
    """So that a column of numbers, truth values or lists stays one."""
    if isinstance(cell, list):
        return [_spelt_like(sole_item(cell), name)]
    if isinstance(cell, bool) and label_key(name) in ("true", "false"):
        return label_key(name) == "true"
    return int(name) if isinstance(cell, int | float) and name.removeprefix("-").isdecimal() else name
