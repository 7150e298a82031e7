"""Reads sources that already have typed columns: Parquet files, hub datasets and data frames."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

from tdcl.errors import UserError
from tdcl.storage import reading
from tdcl.tables.json_rows import ABSENT, look_up
from tdcl.tables.table import HIDDEN, MAX_ROW_CHARACTERS, Table, Wanted, column_key

PARQUET_REMEDY = "Check that it is a whole Parquet file."
BYTES_PER_READ = 1 << 20


def read_parquet(path: Path, wanted: Wanted) -> Table:
    import pyarrow.parquet

    with reading(path, PARQUET_REMEDY), pyarrow.parquet.ParquetFile(path) as file:
        return _from_parquet(str(path), file, lambda name: file.read([name])[name], wanted)


def parquet_chunks(path: Path, wanted: Wanted, size: int) -> Iterator[Table]:
    import pyarrow.parquet

    with (
        reading(path, PARQUET_REMEDY),
        pyarrow.parquet.ParquetFile(path, buffer_size=BYTES_PER_READ, pre_buffer=False) as file,
    ):
        for batch in file.iter_batches(size, use_threads=False):
            yield _from_parquet(str(path), file, batch.column, wanted)


def _from_parquet(source: str, file: Any, array_of: Callable[[str], Any], wanted: Wanted) -> Table:
    # `datasets` stores class labels as numbers, and their names in the schema.
    metadata = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})

    def column(name: str) -> list[Any]:
        feature, cells = features.get(name), array_of(name).to_pylist()
        return _named(cells, feature.get("feature", feature).get("names") if isinstance(feature, dict) else None)

    return select_columns(source, file.schema_arrow.names, column, wanted)


def columns_in_memory(data: Any, source: str) -> tuple[list[Any], Callable[[Any], list[Any]]]:
    """The column names of a `datasets.Dataset`, a DataFrame or a mapping of lists, and a way to get each column."""
    if hasattr(data, "features"):

        def column(name: str) -> list[Any]:
            cells = data.select_columns(name).with_format("arrow")[:][name].to_pylist()
            feature = data.features[name]
            return _named(cells, getattr(getattr(feature, "feature", feature), "names", None))

        return data.column_names, column
    if hasattr(data, "iloc"):
        return list(data.columns), lambda name: _cells_of_series(data[name])
    if isinstance(data, Mapping) and all(map(_is_column, data.values())) and len(set(map(len, data.values()))) == 1:
        return list(data), lambda name: list(data[name])
    raise UserError(
        f"{source} is a {type(data).__name__}, which tdcl cannot read. "
        "Give a path, one split of a Dataset, a DataFrame, or a dict of columns of equal length."
    )


def _is_column(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str)


def _cells_of_series(series: Any) -> list[Any]:
    cells = series.astype(object).where(series.notna(), None).tolist()
    return [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]


def _named(cells: list[Any], names: Sequence[str] | None) -> list[Any]:
    """Class numbers as names, in lists too. The hub marks a hidden label with -1."""
    if not isinstance(names, list):
        return cells

    def named(cell: Any) -> Any:
        if isinstance(cell, list):
            return list(map(named, cell))
        return None if cell is None else HIDDEN if cell < 0 else names[cell]

    return list(map(named, cells))


def select_columns(source: str, header: Sequence[Any], column: Callable[[Any], list[Any]], wanted: Wanted) -> Table:
    """The wanted columns, which may be dotted paths into those that `header` names."""
    roots = {column_key(name): name for name in header}
    columns = {}
    for path in wanted.all:
        root, _, rest = column_key(path).partition(".")
        if rest and root in roots and column_key(path) not in roots:
            cells = [look_up(cell, rest) for cell in column(roots[root])]
            if any(cell is not ABSENT for cell in cells):
                columns[path] = [None if cell is ABSENT else cell for cell in cells]
    flat = replace(wanted, required=[name for name in wanted.required if name not in columns])
    columns |= {name: column(header[position]) for name, position in flat.locate(header, source).items()}
    table = Table(source, columns)
    for cells in columns.values():
        for row, cell in enumerate(cells):
            if isinstance(cell, str) and len(cell) > MAX_ROW_CHARACTERS:
                raise UserError(f"{table.place(row)} is over the limit of {MAX_ROW_CHARACTERS:,} characters. Cut it.")
    return table
