"""A file's rows as the user has them, with all their columns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdcl.config.options import DataOptions
from tdcl.data.examples import Examples
from tdcl.data.origins import UniqueIds
from tdcl.reviewing.checks import Review
from tdcl.reviewing.sheets import TEXTS
from tdcl.tables.chunks import Texts, parts_of
from tdcl.tables.columnar import select_columns
from tdcl.tables.reading import TABLE_SUFFIXES, files_of
from tdcl.tables.streaming import RowStream, open_rows, table_suffix
from tdcl.tables.table import Wanted, as_text, column_key
from tdcl.tasks import Task
from tdcl.tasks.custom import Custom


@dataclass(frozen=True)
class OwnRows:
    """Each of `rows` is its row in the review's pool, or None if the job does not use it, and then its cells.

    `label_position` is None for a label inside a nested record. `read_positions` are the columns that the job reads.
    """

    header: list[str]
    rows: Iterator[tuple[int | None, list[Any]]]
    label_position: int | None
    read_positions: set[int]
    text_columns: Sequence[str]
    id_position: int | None
    types: dict[int, Any] = field(default_factory=dict)


@contextmanager
def own_rows(task: Task, encoding: str, review: Review) -> Iterator[OwnRows]:
    if not isinstance(task, Custom):
        yield _of_task(review)
        return
    columns = task.config
    wanted = Wanted([*columns.text_columns, columns.label_column, *filter(None, [columns.id_column])])
    parts = files_of(task.train_source())
    with ExitStack() as stack:
        streams = [stack.enter_context(open_rows(part, wanted, encoding, columns.quoting)) for part in parts]
        header = streams[0].header if len(streams) == 1 else _header_of_all(streams)
        positions = {name: found[0] for name, found in wanted.positions(header).items()}
        names = list(map(str, header))
        if wanted.by_number:  # a header of numbers would be read back as a row
            roles = dict(zip(columns.text_columns, TEXTS, strict=False)) | {columns.label_column: "label"}
            names = [roles.get(name, f"column_{name}") for name in names]
        places = apart_from(names, ["file", "line"], "source_") if len(streams) > 1 else []
        yield OwnRows(
            header=names + places,
            rows=_with_pool_rows(streams, header, columns.id_column, review),
            label_position=positions.get(columns.label_column),
            read_positions={*positions.values(), *range(len(names), len(names + places))},
            text_columns=[names[positions[name]] if name in positions else name for name in columns.text_columns],
            id_position=positions.get(columns.id_column or ""),
            types=streams[0].types if len(streams) == 1 else {len(names) + 1: int},
        )


def _header_of_all(streams: list[RowStream]) -> list[Any]:
    names: dict[str, Any] = {}
    for stream in streams:
        names |= {column_key(name): name for name in stream.header if column_key(name) not in names}
    return list(names.values())


def _with_pool_rows(
    streams: list[RowStream], header: list[Any], id_column: str | None, review: Review
) -> Iterator[tuple[int | None, list[Any]]]:
    """Ids come about as they do when the examples are read. Among several files, a row ends in its file and line."""
    pool_rows, number, unique = {name: row for row, name in enumerate(review.listed_ids)}, 0, UniqueIds()
    keys = list(map(column_key, header))
    for stream in streams:
        own_keys = list(map(column_key, stream.header))
        for position, (line, cells, fault) in enumerate(stream.rows):
            if stream.is_grid and not any(as_text(cell).strip() for cell in cells):
                continue
            record = dict(zip(own_keys, cells, strict=True))
            if not fault:  # a row that cannot be taken apart has been reported under --skip-bad-rows
                name = str(number) if id_column is None else unique(_cell_in(record, id_column).strip())
                place = stream.tab_and_line(line if stream.has_lines else position)
                yield pool_rows.pop(name, None), list(cells) if len(streams) == 1 else [*map(record.get, keys), *place]
            number += 1


def _cell_in(record: dict[Any, Any], column: str) -> str:
    table = select_columns("a row", list(record), lambda name: [record[name]], Wanted([], [column]))
    return as_text(table.columns.get(column, [None])[0])


def texts_in(cells: Sequence[Any], header: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    """Any of the `columns` may be a path into a nested record."""
    return tuple(_cell_in(dict(zip(header, cells, strict=False)), name) for name in columns)


def unlabelled_columns(task: Task, options: DataOptions, pool: Examples, rows: list[int]) -> dict[str, list[Any]]:
    """What else the user's tables say of these rows of the pool. A label there is never shown."""
    if not isinstance(task, Custom):
        return {}
    columns, places = task.config, {pool.content(row): place for place, row in enumerate(rows)}
    parts = [part for source in options.unlabelled or () for part in parts_of(source)] + files_of(task.train_source())
    files, found = {(pool.files or ())[row] for row in rows}, dict[str, list[Any]]()
    wanted = Wanted(columns.text_columns, [columns.label_column])
    for part in filter(_is_table, parts):
        if not places or (isinstance(part, str | Path) and not any(str(Path(part)) in file for file in files)):
            continue
        with open_rows(part, wanted, options.encoding, columns.quoting) as stream:
            read = {name: positions[0] for name, positions in wanted.positions(stream.header).items()}
            names = [f"column_{name}" if wanted.by_number else str(name) for name in stream.header]
            others = {name: at for at, name in enumerate(names) if name.strip() and at not in read.values()}
            for _, cells, fault in stream.rows if others and read.keys() >= set(columns.text_columns) else ():
                texts = None if fault else tuple(as_text(cells[read[name]]) for name in columns.text_columns)
                if texts in places:
                    place = places.pop(texts)
                    for name, at in others.items():
                        found.setdefault(name, [None] * len(rows))[place] = cells[at]
    return found


def _is_table(part: Any) -> bool:
    return table_suffix(Path(part)) in TABLE_SUFFIXES if isinstance(part, str | Path) else not isinstance(part, Texts)


def _of_task(review: Review) -> OwnRows:
    pool, labels = review.pool, review.pool.label_texts()
    header = ["id", *TEXTS[: len(pool.content(0))], "label"]
    rows = ((row, [name, *pool.content(row), labels[row]]) for row, name in enumerate(review.listed_ids))
    return OwnRows(header, rows, len(header) - 1, set(range(len(header))), header[1:-1], 0)


def apart_from(taken: Iterable[str], names: Iterable[str], prefix: str) -> list[str]:
    """Column names that differ from those taken and from each other, in any case."""
    keys, distinct = set(map(column_key, taken)), []
    for name in names:
        while column_key(name) in keys:
            name = prefix + name
        keys.add(column_key(name))
        distinct.append(name)
    return distinct
