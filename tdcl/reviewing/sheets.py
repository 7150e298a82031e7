"""The sheets on which people check labels: their columns, and reading what was filled in."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tdcl.data.labels import class_positions, label_key, sole_item
from tdcl.errors import UserError, closest, excerpt, listing
from tdcl.reviewing.seals import SEAL_COLUMN
from tdcl.tables.bad_rows import Faults, refuse_bad_rows
from tdcl.tables.export import unescape_cell
from tdcl.tables.reading import read_table
from tdcl.tables.table import RowNumber, Table, Wanted, as_text, place_of

log = logging.getLogger(__name__)

TEXTS = ("text", "text_pair")
SUGGESTED, ANSWER, COPIES, CHOSEN = "suggested_label", "true_label", "rows_with_this_text", "chosen"
OWN_COLUMNS = ("id", "line", *TEXTS, "label", SUGGESTED, ANSWER, COPIES, CHOSEN, SEAL_COLUMN)

AT_RANDOM, IN_DOUBT, UNLABELLED = "at random", "in doubt", "unlabelled"  # why a row was chosen
LEAVE_OUT, NEW = "(leave out)", "new:"
UNCHECKED, LEFT_OUT, NO_CLASS = -1, -2, -3  # in place of a class
LONGEST_TEXT = 30_000  # a sheet shows this much, since a spreadsheet's cell holds little more

TextKey = tuple[str, ...]

_CHOSEN = re.compile(rf"round (\d{{1,9}})(?:, ({AT_RANDOM}|{IN_DOUBT}|{UNLABELLED}))?")
_INVISIBLE = re.compile(r"(?:_x00[01][0-9A-F]_|[\s\x00-\x1f\ufffe\uffff])+")
_MOST_WRONG = 0.8  # if more of the answers change a label, the blanks beside them may well mean that it is right


@dataclass(frozen=True)
class Check:
    """One row of a sheet. `given` is the label that it shows, and `round` is 0 if it does not say.

    `copies` counts the rows that had its text when the sheet was made. `rival` names a column of a trusted file
    that gives the row another class. A row that `is_new` had no label, and brings the `cells` of its other columns.
    """

    file: str
    line: int
    texts: tuple[str, ...]
    answer: int
    id: str
    given: int | None
    copies: int
    round: int
    at_random: bool
    is_from_sheet: bool  # and so must be a row of the data, as a trusted row need not
    is_new: bool
    rival: str | None = None
    cells: Mapping[str, Any] = field(default_factory=dict)

    @property
    def place(self) -> str:
        return place_of(0, self.file, [self.line], None)


def text_key(texts: Sequence[str]) -> TextKey:
    """What is left of a text once a spreadsheet has saved it."""
    shown = (unicodedata.normalize("NFC", text[:LONGEST_TEXT]) for text in texts)
    return tuple(_INVISIBLE.sub(" ", text).lstrip("' ").rstrip() for text in shown)


def how_chosen(number: int, kind: str) -> str:
    return f"round {number}, {kind}"


def positions_of(names: Sequence[str]) -> Mapping[str, int]:
    """What each answer stands for."""
    return {LEAVE_OUT: LEFT_OUT, LEAVE_OUT.strip("()"): LEFT_OUT} | class_positions(names)


def declared_class(answer: str) -> str:
    """The name in `new: NAME`, or nothing."""
    return answer[len(NEW) :].strip() if answer.lower().startswith(NEW) else ""


def typed_answers(source: Any, text_columns: Sequence[str], label_column: str) -> list[tuple[str, str]]:
    """Each answer on a sheet, after its place. A trusted file has none, since its labels may be of another scheme."""
    table = _read(source, _wanted(text_columns, label_column))
    cells = (_cell(table, _any_of(ANSWER), row) for row in range(len(table)))
    return [(table.place(row), unescape_cell(cell)) for row, cell in enumerate(cells) if cell]


def read_checks(source: Any, names: Sequence[str], text_columns: Sequence[str], label_column: str) -> list[Check]:
    """From a sheet, or from a file of trusted rows with the training file's columns. Blank rows are UNCHECKED."""
    if LEAVE_OUT in map(label_key, names):
        raise UserError(f"The training labels include {LEAVE_OUT!r}, which is no class. Delete those rows of the file.")
    wanted = _wanted(text_columns, label_column)
    (*texts, answer), (given, suggested, true_label, *_) = wanted.required, wanted.optional
    table = _read(source, wanted)
    if suggested in table.columns and true_label not in table.columns:
        raise UserError(f"{table.source} has no column {ANSWER!r}, so nothing in it is checked. Put the answers there.")
    if true_label in table.columns:  # on a tab that lacks it, `answer` would be the given label
        table = table.with_columns(**{answer: table.columns[true_label]})

    positions, is_sheet = positions_of(names), {"id", true_label} <= table.columns.keys()
    checks: list[Check] = []
    faults: Faults = {}
    for row in range(len(table)):
        chosen, copies = _CHOSEN.match(_cell(table, CHOSEN, row).lower()), label_key(_cell(table, COPIES, row))
        found = _class_in(table, answer, row, positions)
        kind, lacks_label = chosen and chosen[2], given in table.columns and not _cell(table, given, row)
        check = Check(
            file=table.files[row] if table.files else table.source,
            line=table.lines[row] if table.lines else RowNumber(row),
            texts=tuple(as_text(table.columns[name][row]) for name in texts),
            answer=UNCHECKED if found is None else found,
            id=_cell(table, "id", row),
            given=_class_in(table, given, row, positions) if true_label in table.columns else None,
            copies=int(copies) if copies.isdecimal() else 0,
            round=int(chosen[1]) if chosen else 0,
            at_random=kind == AT_RANDOM,
            is_from_sheet=is_sheet,
            is_new=kind == UNLABELLED if kind else is_sheet and lacks_label,
        )
        checks.append(check)
        if found == NO_CLASS:
            faults[row] = _unknown_label(_cell(table, answer, row), names)
        elif found is not None and not any(text_key(check.texts)):
            faults[row] = "its text is empty. Restore it, or remove the row."
        elif found is None and check.is_new and check.given is not None:
            faults[row] = f"its {ANSWER} is blank, but it has a label. Move that to {ANSWER}."
    refuse_bad_rows(faults, table.place)
    has_blanks = any(check.answer == UNCHECKED for check in checks)
    if has_blanks or true_label not in table.columns or any(check.is_new for check in checks):
        whole = _read(source, replace(wanted, everything=True))
        further = {name: whole.columns[name] for name in whole.columns.keys() - {*wanted.all, *OWN_COLUMNS}}
        others = _other_classes(replace(whole, columns=further), positions)
        checks = [
            replace(check, cells={name: cells[row] for name, cells in further.items()}) if check.is_new else check
            for row, check in enumerate(checks)
        ]
        if has_blanks:
            _check_blanks(table.source, checks, others)
        if true_label not in table.columns:
            rivals = {row: name for name, it in others.items() for row in it if it[row] != checks[row].answer}
            checks = [replace(check, rival=rivals.get(row)) for row, check in enumerate(checks)]
    return checks


def _other_classes(table: Table, positions: Mapping[str, int]) -> dict[str, dict[int, int]]:
    """For each further column, the rows on which it names a class."""
    others: dict[str, dict[int, int]] = {}
    for name in sorted(table.columns):
        found = {row: _class_in(table, name, row, positions) for row in range(len(table))}
        others[name] = {row: label for row, label in found.items() if label is not None and label != NO_CLASS}
    return others


def _check_blanks(source: str, checks: Sequence[Check], others: dict[str, dict[int, int]]) -> None:
    """Refuses blanks that may not mean unchecked. Answers in a further column would contradict no filled row."""
    for name, classes in others.items():
        if {checks[row].answer for row, label in classes.items() if label != checks[row].answer} == {UNCHECKED}:
            raise UserError(
                f"{source} has labels in the column {name!r} on rows whose {ANSWER} is blank. If they are answers, "
                f"move them to {ANSWER}. If not, delete that column from the sheet."
            )
    filled = [check for check in checks if check.answer != UNCHECKED]
    elsewhere = {(check.id, check.texts) for check in filled}  # as on another tab
    if not (count := sum((check.id, check.texts) not in elsewhere for check in checks)):
        return
    blanks = f"{source}: {count:,} of the {count + len(filled):,} rows are blank"
    if not filled:
        raise UserError(f"{blanks}. Put the answers in its column {ANSWER}, or leave it out of --reviewed.")
    wrong = sum(check.given not in (None, check.answer) and not check.is_new for check in filled)
    if wrong > _MOST_WRONG * len(filled):
        raise UserError(
            f"{blanks}, and {wrong:,} of the other {len(filled):,} change their label, so a blank may mean that the "
            f"label is right. Where it does, copy label into {ANSWER}. Delete the rows that nobody has checked."
        )
    log.warning("%s, and count as not checked", blanks)


def _wanted(text_columns: Sequence[str], label_column: str) -> Wanted:
    texts = [_any_of(theirs, ours) for theirs, ours in zip(text_columns, TEXTS, strict=False)]
    return Wanted(
        [*texts, _any_of(ANSWER, label_column, "label")],
        [_any_of("label", label_column), _any_of(SUGGESTED), _any_of(ANSWER), "id", COPIES, CHOSEN],
        remedy=f"Keep a sheet's columns text and {ANSWER}; give a trusted file the training file's.",
    )


def _any_of(*names: str) -> str:
    """A wanted column. People retype a header with spaces."""
    return "|".join(dict.fromkeys(spelling for name in names for spelling in (name, name.replace("_", " "))))


def _read(source: Any, wanted: Wanted) -> Table:
    try:
        return read_table(source, wanted, name="the reviewed table")
    except UserError as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        raise UserError(f"{source} is not UTF-8 text. Save it as CSV UTF-8, or as .xlsx.") from error


def _cell(table: Table, column: str, row: int) -> str:
    return as_text(sole_item(table.columns[column][row])).strip() if column in table.columns else ""


def _class_in(table: Table, column: str, row: int, positions: Mapping[str, int]) -> int | None:
    """None for a blank. A CSV sheet that was saved in another format still has its apostrophes."""
    label = _cell(table, column, row)
    spellings = (label, unescape_cell(label), declared_class(label))
    return next((positions[name] for name in spellings if name in positions), NO_CLASS) if label else None


def _unknown_label(label: str, names: Sequence[str]) -> str:
    meant = closest(label, [*names, LEAVE_OUT])
    hint = f"Did you mean {excerpt(meant)}?" if meant else f"Give one of {listing(names)}, or {LEAVE_OUT}."
    return f"{excerpt(label)} is not among the training labels. {hint}"
