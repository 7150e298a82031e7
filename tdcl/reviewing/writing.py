"""Makes the next sheet to fill in."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tdcl.data.examples import Examples
from tdcl.data.predictions import Floats
from tdcl.reviewing import sheets
from tdcl.reviewing.checks import Review
from tdcl.reviewing.own_rows import OwnRows, apart_from
from tdcl.reviewing.picking import Picks
from tdcl.reviewing.picking_unlabelled import Suggestions
from tdcl.reviewing.seals import BLANK_SEAL, SEAL_COLUMN, seal
from tdcl.reviewing.sheets import ANSWER, CHOSEN, LEAVE_OUT, LONGEST_TEXT, how_chosen
from tdcl.sampling import Rows
from tdcl.storage import replacing
from tdcl.tables.export import rows_of, typed_ids, write_rows
from tdcl.tables.workbook import DropDown

Sheet = dict[str, list[Any]]


def make_sheet(review: Review, picks: Picks, suggested: Floats, own: OwnRows) -> Sheet:
    rows = picks.rows.tolist()
    places: Sheet = {
        "id": list(typed_ids([review.ids[row] for row in rows])),
        **({"file": [review.files[row] for row in rows]} if any(review.files) else {}),
        "line": [review.lines[row] for row in rows],
    }
    wanted = set(rows)
    cells = {row: own_cells for row, own_cells in own.rows if row in wanted}
    positions = [position for position in range(len(own.header)) if position not in own.read_positions]
    others = [(own.header[position], [cells[row][position] for row in rows]) for position in positions]
    sheet = _sheet(places, review.pool, rows, suggested[rows].argmax(axis=1), others)
    if max(copies := review.copies_of(rows), default=0) > 1:  # shows later whether a row or its twin was deleted
        sheet[sheets.COPIES] = copies
    kinds = [sheets.AT_RANDOM if drawn else sheets.IN_DOUBT for drawn in picks.at_random.tolist()]
    return sheet | {CHOSEN: [how_chosen(review.next_round, kind) for kind in kinds]}


def make_unlabelled_sheet(review: Review, pool: Examples, picks: Suggestions, others: Mapping[str, list[Any]]) -> Sheet:
    """`others` has the further columns of the rows that were picked."""
    rows = picks.rows.tolist()
    columns = {"id": pool.ids, **pool.whereabouts}
    places = {name: [cells[row] for row in rows] for name, cells in columns.items()}
    places["line"] = list(map(int, places["line"]))
    if len(set(pool.files or ())) < 2:
        places.pop("file", None)
    sheet = _sheet(places, pool, rows, picks.labels, list(others.items()))
    return sheet | {CHOSEN: [how_chosen(review.next_round, sheets.UNLABELLED)] * len(rows)}


def _sheet(
    places: Sheet, examples: Examples, rows: list[int], suggested: Rows, others: Sequence[tuple[str, list[Any]]]
) -> Sheet:
    """The cell to fill in comes before the file's other columns, so that it is in sight of the text."""
    sheet, names = dict(places), np.array(examples.label_names, dtype=object)
    for position in range(len(examples.content(0))):
        sheet[sheets.TEXTS[position]] = [examples.content(row)[position][:LONGEST_TEXT] for row in rows]
    sheet |= {
        "label": [None] * len(rows) if examples.labels is None else names[examples.labels[rows]].tolist(),
        sheets.SUGGESTED: names[suggested].tolist(),
        ANSWER: [None] * len(rows),
    }
    headings = apart_from([*sheets.OWN_COLUMNS, *sheet], [name for name, _ in others], "file_")
    for name, (_, cells) in zip(headings, others, strict=True):
        sheet[name] = [cell[:LONGEST_TEXT] if isinstance(cell, str) else cell for cell in cells]
    return sheet


def write_sheet(path: Path, sheet: Mapping[str, Sequence[Any]], label_names: Sequence[str]) -> None:
    drop_down = DropDown(list(sheet).index(ANSWER), [*label_names, LEAVE_OUT])
    if path.suffix.lower() not in (".xlsx", ".parquet"):
        sheet = {**sheet, SEAL_COLUMN: [BLANK_SEAL] + [None] * (len(sheet[ANSWER]) - 1)}
    with replacing(path) as temporary:
        write_rows(temporary, list(sheet), rows_of(sheet), drop_down=drop_down)
        seal(temporary)
