"""The one door through which tables come in."""

from pathlib import Path
from typing import Any

from tdcl.data.columnar import read_in_memory, read_parquet
from tdcl.data.delimited import Quoting, read_delimited
from tdcl.data.records import read_json_records
from tdcl.data.spreadsheet import read_spreadsheet
from tdcl.data.table import Table, Wanted
from tdcl.data.text_file import TextFile
from tdcl.errors import UserError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def table_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_table(
    source: Any, wanted: Wanted, *, encoding: str = "utf-8", quoting: Quoting = "auto", name: str = "the table"
) -> Table:
    """Reads a file, or a table in memory that messages will call `name`. The result has at least one row."""
    if isinstance(source, str | Path):
        table = _read_file(Path(source), wanted, encoding, quoting)
    else:
        table = read_in_memory(source, wanted, name)
    if len(table) == 0:
        raise UserError(f"{table.source} is empty below its header. Check that it is the right file.")
    return table


def _read_file(path: Path, wanted: Wanted, encoding: str, quoting: Quoting) -> Table:
    if not path.is_file():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    suffix = table_suffix(path)
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise UserError(f"{path}: tdcl does not read {suffix} files. Save the table as .csv or .xlsx.")
    if suffix == ".parquet":
        return read_parquet(path, wanted)
    if suffix == ".xlsx":
        return read_spreadsheet(path, wanted)
    if suffix in JSON_SUFFIXES:
        return read_json_records(TextFile(path, encoding), wanted)
    return read_delimited(TextFile(path, encoding), wanted, quoting)
