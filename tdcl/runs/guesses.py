"""The labels that a model gave in the course of a run. Each stage's are one file under guesses/."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from tdcl.data.examples import Examples
from tdcl.data.ragged import offsets_of
from tdcl.data.soft_labels import SoftLabels
from tdcl.errors import UserError
from tdcl.runs.records import Record
from tdcl.storage import FORMAT, check_format, reading
from tdcl.tables.export import typed_ids, write_table

GUESSES = "guesses"

_KEY = "tdcl"
_SOFT = ("likeliest", "probabilities")


@dataclass(frozen=True, kw_only=True)
class GuessRecord(Record):
    """`number` counts the run's files of guesses from 0. The last four say how to read the soft labels."""

    format: int = FORMAT
    labelled_by: str
    number: int
    seconds: float
    label_names: list[str]
    width: int
    kept: int
    exclusive: bool
    per_word: bool


def guesses_path(folder: Path, stage: str) -> Path:
    return folder / GUESSES / f"{quote(stage, safe='')}.parquet"


def write_guesses(path: Path, rows: Examples, *, labelled_by: str, seconds: float, has_probability: bool) -> None:
    """`rows` have the guesses as their labels and soft labels."""
    import pyarrow

    guesses: SoftLabels = rows.soft_labels
    record = GuessRecord(
        labelled_by=labelled_by,
        number=len(list(_files(path.parents[1]))),
        seconds=seconds,
        label_names=list(rows.label_names),
        width=guesses.width,
        kept=guesses.columns.shape[1],
        exclusive=guesses.exclusive,
        per_word=guesses.offsets is not None,
    )
    offsets = offsets_of(guesses.counts * record.kept)
    table = {
        "id": typed_ids(rows.ids),
        "group": rows.groups,
        "file": rows.files or [rows.source] * len(rows),
        "line": rows.lines and list(map(int, rows.lines)),
        "text": rows.texts,
        "text_pair": rows.pairs,
        "choices": rows.choices,
        "guessed_label": rows.label_texts() if rows.targets is None else rows.targets,
        "probability": guesses.sureness.astype(np.float64).round(6) if has_probability else None,
        "labelled_by": [labelled_by] * len(rows),
    }
    for name, grid in zip(_SOFT, (guesses.columns, guesses.values), strict=True):
        table[name] = pyarrow.LargeListArray.from_arrays(offsets, grid.ravel())
    columns = {name: cells for name, cells in table.items() if cells is not None}
    write_table(path, columns, parquet_metadata={_KEY: json.dumps(record.to_json())})


def read_soft_labels(path: Path, rows: Examples) -> SoftLabels:
    import pyarrow.parquet

    record = read_record(path)
    with reading(path):
        table = pyarrow.parquet.ParquetFile(path).read(["id", *_SOFT])
        lists = [table[name].combine_chunks() for name in _SOFT]
        columns, values = (cells.flatten().to_numpy().reshape(-1, record.kept) for cells in lists)
    if list(map(str, table["id"].to_pylist())) != list(rows.ids):
        raise UserError(f"{path} has guesses for other rows than those of {rows.source}. Choose another --save-dir.")
    offsets = lists[0].offsets.to_numpy() // record.kept if record.per_word else None
    return SoftLabels(columns, values, record.width, record.exclusive, offsets)


def read_record(path: Path) -> GuessRecord:
    import pyarrow.parquet

    with reading(path):
        stored = json.loads(pyarrow.parquet.read_schema(path).metadata[_KEY.encode()])
        check_format(path, stored)
        return GuessRecord.from_json(stored)


def guessing_seconds(folder: Path) -> float:
    """What all the guesses in a run's folder took to make."""
    return sum(read_record(path).seconds for path in _files(folder))


def latest_guesses(folder: Path) -> Any:
    """An Arrow table with each row's last guess, in the columns that are for people."""
    import pyarrow.parquet

    tables = []
    for path in sorted(_files(folder), key=lambda path: -read_record(path).number):
        with reading(path):
            file = pyarrow.parquet.ParquetFile(path)
            tables.append(file.read([name for name in file.schema_arrow.names if name not in _SOFT]))
    if not tables:
        raise UserError(f"{folder} has no guessed labels. A run makes them with --unlabelled or --distil-from.")
    if len(tables) == 1:
        return tables[0]
    table = pyarrow.concat_tables(tables)
    firsts = np.unique(table["id"].to_numpy(), return_index=True)[1]
    return table.take(firsts).sort_by([(name, "ascending") for name in ("file", "line") if name in table.column_names])


def _files(folder: Path) -> Iterator[Path]:
    return (folder / GUESSES).glob("[!.]*.parquet")
