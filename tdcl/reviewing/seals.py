"""Keeps people's answers from being overwritten.

A blank sheet carries a digest of its own bytes, its seal. Whatever else may be a sheet is never replaced, since
answers can be anywhere in it: on another tab, in another column, in a comment or a colour.
"""

import hashlib
import re
import zipfile
import zlib
from pathlib import Path

from tdcl.errors import UserError
from tdcl.storage import reading

SEAL_COLUMN, BLANK_SEAL = "tdcl_seal", "tdcl-seal-" + "0" * 16

_SEAL = re.compile(rb"tdcl-seal-[0-9a-f]{16}")
_BYTES_SEARCHED = 1 << 24
_ONLY_ON_SHEETS = re.compile(rb"tdcl_seal|round \d+, (?:at random|in doubt|unlabelled)|\(leave out\)")
_SHEET_COLUMNS = (re.compile(rb"true[_ ]label\b"), re.compile(rb"suggested[_ ]label\b"))
# Predictions, suspects and corrected files may have one of a sheet's columns.
_RESULT_COLUMN = re.compile(rb'[,\t">](?:prediction|label_probability)[,\t"<\r]')


def seal(path: Path) -> None:
    """A text file must hold BLANK_SEAL. A workbook gets it as its archive's comment."""
    if path.suffix.lower() == ".xlsx":
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = BLANK_SEAL.encode()
    content = path.read_bytes()
    path.write_bytes(content.replace(BLANK_SEAL.encode(), _seal_of(content)))


def check_not_a_filled_sheet(output: Path, *, must_be_blank_sheet: bool = False) -> None:
    """Call this before writing any table. With `must_be_blank_sheet`, any other file that is there is kept too."""
    if not output.is_file() or output.stat().st_size == 0:
        return
    way_out = "so it is kept. Write somewhere else, or delete it first."
    with reading(output):
        if _may_be_sheet(output):
            if _seal_of(content := output.read_bytes()) not in content:
                raise UserError(f"{output} may be a sheet that someone has filled in, {way_out}")
        elif must_be_blank_sheet:
            raise UserError(f"{output} exists and is no blank sheet, {way_out}")


def _seal_of(content: bytes) -> bytes:
    return b"tdcl-seal-" + hashlib.sha256(_SEAL.sub(b"", content)).hexdigest()[:16].encode()


def _may_be_sheet(path: Path) -> bool:
    try:
        words = _words_in(path).lower()
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError):  # damaged, or locked with a password
        return True
    found = [bool(column.search(words)) for column in _SHEET_COLUMNS]
    return bool(_ONLY_ON_SHEETS.search(words)) or all(found) or (any(found) and not _RESULT_COLUMN.search(words))


def _words_in(path: Path) -> bytes:
    """Enough of the file to show its columns, as ASCII. Without their zeros, UTF-16 and UTF-32 are that."""
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        return f",{','.join(pyarrow.parquet.read_schema(path).names)},".encode()
    if path.suffix.lower() == ".xlsx" or zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(archive.open(name).read(_BYTES_SEARCHED) for name in archive.namelist())
    with path.open("rb") as stream:
        return stream.read(_BYTES_SEARCHED).replace(b"\0", b"")
