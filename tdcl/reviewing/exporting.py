"""Writes the user's file with corrected labels, and with the rows that sheets have answered."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import Any

from tdcl.data.labels import label_key, sole_item, spelling_key
from tdcl.data.predictions import Floats
from tdcl.reviewing.checks import Review
from tdcl.reviewing.new_rows import own_cell
from tdcl.reviewing.own_rows import OwnRows, apart_from, texts_in
from tdcl.reviewing.sheets import LEFT_OUT, UNCHECKED, Check, TextKey, text_key
from tdcl.tables.export import write_rows
from tdcl.tables.table import as_text, column_key

_EXPORTED = ("given_label", "label_source", "label_probability")


def write_export(path: Path, review: Review, probabilities: Floats | None, own: OwnRows) -> None:
    """Without `probabilities`, the given labels stay. A label inside a nested record gets a column `label`."""
    added = [*([] if own.label_position is not None else ["label"]), *_EXPORTED]
    header = [*own.header, *apart_from(own.header, added, "reviewed_")]
    sample, own = _first_labelled(own)
    further = _further_rows(review, own, sample)
    retyped = {
        at for cells in further.values() for at, it in enumerate(cells) if not isinstance(it, type(sample[at]) | None)
    }
    types = {at: kind for at, kind in own.types.items() if at not in (own.label_position, *retyped)}
    write_rows(path, header, _rows(review, probabilities, own, sample, further), types | {len(header) - 1: float})


def _rows(
    review: Review, probabilities: Floats | None, own: OwnRows, sample: list[Any], further: dict[TextKey, list[Any]]
) -> Iterator[list[Any]]:
    """An answer fills the file's own blank label. If the file lacks its text, it becomes a further row."""
    names, asked = review.pool.label_names, review.new_rows.asked
    position = len(own.header) if own.label_position is None else own.label_position

    def answered(cells: list[Any], check: Check) -> list[Any]:
        cells[position] = _spelt_like([*sample, None][position], names[check.answer])
        return [*cells, None, "answered", 1.0]

    for row, cells in own.rows:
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
    for key, cells in further.items():
        yield answered(cells + [None] * (own.label_position is None), asked[key])


def _further_rows(review: Review, own: OwnRows, sample: list[Any]) -> dict[TextKey, list[Any]]:
    """A row whose own id is blank or taken gets the one that it has in training."""
    new, taken = review.new_rows, {"", *review.whole.train.ids, *review.whole.dev.ids}
    rows = {text_key(check.texts): _cells_of(check, own, sample) for check in new.added}
    if new.examples is not None and (at := own.id_position) is not None:
        for cells, name in zip(rows.values(), new.examples.ids, strict=True):
            cells[at] = name if as_text(cells[at]) in taken else cells[at]
            taken.add(as_text(cells[at]))
    return rows


def _first_labelled(own: OwnRows) -> tuple[list[Any], OwnRows]:
    """Its cells show how the file spells each column. Also returns the rows, as they were."""
    ahead, rows = tee(own.rows)
    return list(next(cells for row, cells in ahead if row is not None)), replace(own, rows=rows)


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


def _cells_of(check: Check, own: OwnRows, sample: list[Any]) -> list[Any]:
    """A sheet's row in the columns of the file."""
    shown = (as_text(own_cell(check, name)) for name in own.header)
    cells = [_typed_like(like, cell) for like, cell in zip(sample, shown, strict=True)]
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


def _typed_like(sample: Any, text: str) -> Any:
    """A sheet's cells come back as text, with a list or a record as JSON."""
    if isinstance(sample, int | float | list | dict):
        with suppress(ValueError):
            return json.loads(text)
    return text or None


def _spelt_like(cell: Any, name: str) -> Any:
    """So that a column of numbers, truth values or lists stays one."""
    if isinstance(cell, list):
        return [_spelt_like(sole_item(cell), name)]
    if isinstance(cell, bool) and label_key(name) in ("true", "false"):
        return label_key(name) == "true"
    return int(name) if isinstance(cell, int | float) and name.removeprefix("-").isdecimal() else name
