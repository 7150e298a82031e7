"""Turns a user's table into examples, by the columns that the user names."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np

from tdcl.config.fields import option
from tdcl.data.examples import Examples
from tdcl.data.labels import class_positions, label_key, marks_no_label, sole_item
from tdcl.data.origins import UniqueIds, parallel_lines, plausible_ids, repeated_ids, repeats_in, without_row_numbers
from tdcl.errors import UserError, excerpt
from tdcl.messages import log
from tdcl.objectives import LabelColumn, Labels, Objective, implied_objective
from tdcl.tables.bad_rows import BadRowsError, Faults, Unskippable, describe_bad_rows, refuse_bad_rows
from tdcl.tables.cells import ambiguity_of, numbers_in
from tdcl.tables.reading import read_table
from tdcl.tables.table import (
    HIDDEN,
    UNNAMED,
    USUAL_ID,
    Table,
    Wanted,
    as_text,
    column_key,
    leave_out,
)
from tdcl.tasks.blank_labels import lack_labels, split_off_unlabelled, unlabelled_in
from tdcl.tasks.side_columns import DATE, TIME, SideColumns, SideReader
from tdcl.tasks.table_inputs import (
    GIVEN_ID,
    ID,
    InputColumns,
    choices_in,
    ids_in,
    input_faults,
    inputs_of,
    with_further_columns,
)

_LINE = f"{UNNAMED}line"
REMEDY = "Name them with --text-columns and --label-column; if the file has no header, give numbers from 0."
_NO_NUMBER = "not a number. Number any levels in order."
_FOR_BLANKS = " With --unlabelled, a model labels the rows whose label is blank, and learns from them too."


@dataclass(frozen=True, kw_only=True)
class Columns(SideColumns, InputColumns):
    # Not a tuple, since its flag takes several words only for an objective that takes several columns.
    label_column: Any = option("label", "the column to learn", metavar="NAME", affects_result=False)
    answer_format: Literal["auto", "index", "one-based", "letter", "text"] = option(
        "auto", "how the answers name a choice", affects_result=False
    )
    id_column: str | None = option(None, "unique ids; else row numbers from 0", metavar="NAME", affects_result=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        names = self.label_columns
        if not names or not all(isinstance(name, str) for name in names):
            raise UserError(f"--label-column must be text, not {self.label_column!r}.")
        object.__setattr__(self, "label_column", names if len(names) > 1 else names[0])
        for name in names:
            if column_key(name) in map(column_key, self.text_columns + self.choice_columns):
                raise UserError(f"The column {name!r} is both a text and the label. Check --label-column.")

    @property
    def label_columns(self) -> tuple[str, ...]:
        return tuple(self.label_column if isinstance(self.label_column, list | tuple) else [self.label_column])


def several_label_columns(first: str, second: str) -> UserError:
    return UserError(
        f"--label-column takes one column, but {second!r} follows {first!r}. For a 0/1 column for each label, pass "
        "--objective multi-label; if each row has just one class, add a column with its name."
    )


class ExampleReader:
    """Reads one table after another. The first fixes the classes, or how answers are written, unless they are given.

    With `has_pool`, the training table's rows with a blank label are no fault, but unlabelled rows.
    """

    def __init__(
        self,
        columns: Columns,
        encoding: str,
        objective: Objective | None = None,
        label_names: Sequence[str] = (),
        *,
        has_pool: bool = False,
    ) -> None:
        self._has_pool = has_pool
        self._columns = columns
        self._encoding = encoding
        self._objective = objective or implied_objective(has_choices=bool(columns.choice_columns))
        self._is_stated = objective is not None
        self._settled = Labels(names=label_names, answer_format=columns.answer_format)
        self._label, *self._more_labels = columns.label_columns
        if self._more_labels and not self._objective.takes_several_columns:
            raise several_label_columns(*columns.label_columns[:2])

    def read(self, source: Any, name: str, *, need_labels: bool = True) -> Examples:
        sides = SideReader(self._columns, is_test=not need_labels)
        table = sides.with_times(self._table(source, self._wanted(need_labels=need_labels), name, sides))
        table, labels = self._good_rows(self._without_withheld_labels(table, need_labels), is_training=False)
        return self._examples(table, labels, source, sides)

    def read_training(self, source: Any, numbers: Sequence[str] = ()) -> tuple[Examples, Examples | None]:
        """The labelled rows, and any others. `numbers` names further columns, for `Examples.columns`."""
        columns, sides, unlabelled = self._columns, SideReader(self._columns, is_training=True, is_test=False), None
        table = self._table(source, self._wanted(numbers), "the training table", sides)
        if self._has_pool:
            lacking = lack_labels(table, columns.label_columns, self._objective)
            table, offered = split_off_unlabelled(table, lacking, columns, self._faults_outside_labels)
            unlabelled = None if offered is None else unlabelled_in(offered, columns, self._objective, sides)
        table = sides.with_times(self._with_numbers(table, numbers))
        table, labels = self._good_rows(self._without_withheld_labels(table, need_labels=True), is_training=True)
        return self._examples(table, labels, source, sides, numbers), unlabelled

    def _wanted(self, numbers: Sequence[str] = (), *, need_labels: bool = True) -> Wanted:
        columns = self._columns
        inputs, ids = [*columns.text_columns, *columns.choice_columns], list(filter(None, [columns.id_column]))
        is_named = self._label != self._objective.defaults.get("label_column")
        labelled = list(columns.label_columns) if self._objective.needs_label_column or is_named else []
        required = list(dict.fromkeys([*inputs, *labelled, *ids, *numbers] if need_labels else inputs))
        return Wanted(
            required,
            [name for name in (*columns.label_columns, *(ids or [USUAL_ID])) if name not in required],
            remedy=REMEDY + " Check --difficulty-column too." * bool(numbers),
            words_and_tags=(inputs[0], self._label) if self._objective.reads_conll else None,
        )

    def _examples(
        self, table: Table, labels: Labels, source: Any, sides: SideReader, numbers: Sequence[str] = ()
    ) -> Examples:
        sides.note_lack_of_groups(table)
        if labels.positions is None and labels.targets is None:
            name = self._label.partition("|")[0]
            log.warning("%s has no labels in a column %r, so it gets predictions but no score", table.source, name)
        else:
            self._settled = Labels(names=labels.names, answer_format=labels.answer_format)
        return Examples(
            **inputs_of(table, self._columns, self._objective),
            labels=labels.positions,
            targets=labels.targets,
            label_names=self._settled.names,
            ids=table.columns[ID],
            source=table.source,
            lines=table.lines,
            files=table.files,
            origins=self._origins(table, source),
            columns={name: table.columns[_as_number(name)] for name in numbers}
            | {name: table.columns[name] for name in (TIME, DATE, GIVEN_ID) if name in table.columns},
            **sides.fields_of(table),
        )

    def _table(self, source: Any, wanted: Wanted, name: str, sides: SideReader) -> Table:
        columns = self._columns
        wanted = with_further_columns(wanted, self._objective)
        more = sides.added_to(wanted)
        table = read_table(source, more, encoding=self._encoding, quoting=columns.quoting, name=name, keep_faults=True)
        table = self._objective.arranged(sides.put_aside(table, wanted), columns.text_columns, self._label)
        # Ids and lines are fixed before any row is left out.
        given = ids_in(table, columns.id_column)
        ids = list(map(UniqueIds(), given) if columns.id_column in table.columns else map(str, range(len(table))))
        table = table.with_columns(**{ID: ids, _LINE: parallel_lines(table, self._label)})
        return (
            table.with_columns(**{GIVEN_ID: ids_in(table, columns.id_column or USUAL_ID)}) if self._has_pool else table
        )

    def _with_numbers(self, table: Table, names: Sequence[str]) -> Table:
        for name in names:
            cells = table.columns[name]
            values = numbers_in(cells)
            faults = {
                row: f"column {name!r} holds {excerpt(as_text(cells[row]))}, {ambiguity_of(cells[row]) or _NO_NUMBER}"
                for row in np.flatnonzero(~np.isfinite(values)).tolist()
            }
            table = table.with_columns(**{_as_number(name): values.tolist()}).with_faults(faults)
        return table

    def _origins(self, table: Table, source: Any) -> Sequence[str] | None:
        """The first way to name the rows in which some rows share a name."""
        named = self._columns.id_column
        ids = ids_in(table, named or USUAL_ID)
        ids = ids if named else plausible_ids(ids, len(self._settled.names))
        # In a folder that is split at random, needless ties do no harm, and stored runs' dev sets rest on them.
        if table.files and (isinstance(source, tuple) or self._columns.shapes_dev):
            cells = None if self._objective.reads_parts else table.columns.get(self._label)
            ids = without_row_numbers(ids, table.files, cells and [label_key(as_text(cell)) for cell in cells])
        return next(filter(repeats_in, (ids, table.columns[_LINE])), None)

    def _without_withheld_labels(self, table: Table, need_labels: bool) -> Table:
        """Leaves out the rows whose label is hidden, or the label column if it holds none."""
        cells, names = table.columns.get(self._label, ()), self._settled.names
        if not need_labels:
            all_cells = chain(cells, *(table.columns.get(name, ()) for name in self._more_labels))
            texts, known = (as_text(sole_item(cell)).strip() for cell in all_cells), class_positions(names)
            if all(marks_no_label(text, names) and text not in known for text in texts if text):
                return table.without(*self._columns.label_columns)
        return leave_out(table, [cell is HIDDEN for cell in cells], "with no label (-1)")

    def _good_rows(self, table: Table, is_training: bool) -> tuple[Table, Labels]:
        faults, skips = self._faults_outside_labels(table), self._columns.skip_bad_rows
        try:
            good, labels = self._sift(table, faults, self._settled)
        except UserError as error:
            if not faults:
                raise
            raise UserError(f"{error}\nBesides, {describe_bad_rows(faults, table.place)}") from error
        if labels is None:
            refuse_bad_rows(faults, table.place)
            raise UserError(f"{table.source} has no labelled rows. Check --label-column.")
        if faults and labels.names and not self._settled.names:
            faults |= self._last_of_their_class(table, faults, labels)
        needed: Faults = {row: fault for row, fault in faults.items() if isinstance(fault, Unskippable)}
        if needed:
            why = "--skip-bad-rows cannot leave these out, since that would drop a class or flatter the score."
            refuse_bad_rows(needed if skips else faults, table.place, why * skips)
        advice = _FOR_BLANKS * (is_training and self._could_offer(table, faults))
        if not skips:
            refuse_bad_rows(
                faults, table.place, f"--skip-bad-rows leaves such rows out, and keeps the others' ids.{advice}"
            )
        if faults:
            described = describe_bad_rows(faults, table.place)
            log.warning("%s: left out %d of %d rows. %s%s", table.source, len(faults), len(table), described, advice)
        return good, labels

    def _could_offer(self, table: Table, faults: Faults) -> bool:
        """Whether --unlabelled would take some of the bad rows."""
        if not faults or self._has_pool or self._objective.can_offer("text"):
            return False
        return any(map(lack_labels(table, self._columns.label_columns, self._objective).__getitem__, faults))

    def _sift(self, table: Table, faults: Faults, earlier: Labels) -> tuple[Table, Labels | None]:
        """Adds to `faults` until the other rows can be read, so that all the bad ones are found at once."""
        while len(faults) < len(table):
            good = table.where([row not in faults for row in range(len(table))]) if faults else table
            try:
                return good, self._read_labels(good, earlier)
            except BadRowsError as error:
                rows = [row for row in range(len(table)) if row not in faults]
                faults |= {rows[row]: fault for row, fault in error.faults.items()}
        return table, None

    def _last_of_their_class(self, table: Table, faults: Faults, labels: Labels) -> Faults:
        """The bad rows of a training table with a label that no good row has."""
        names, rows = labels.names, sorted(faults)
        bad = table.where([row in faults for row in range(len(table))])
        if self._more_labels:  # every column is a label, whether or not a row has it
            names = sorted(set(chain.from_iterable(labels.targets)))
        if self._objective.reads_parts:  # its labels are read beside the text, which may be what is bad
            lacking = self._objective.labels_lacking(names, bad.columns[self._label])
        else:
            unknown: Faults = {}
            with suppress(UserError):
                self._sift(bad, unknown, Labels(names=names))
            lacking = {at: why.label for at, why in unknown.items() if isinstance(why, Unskippable) and why.label}
        return {
            rows[at]: Unskippable(f"{faults[rows[at]]} No good row has the label {excerpt(label)}.")
            for at, label in lacking.items()
        }

    def _faults_outside_labels(self, table: Table) -> Faults:
        faults, id_column = input_faults(table, self._columns, self._objective) | table.faults, self._columns.id_column
        if not id_column or id_column not in table.columns:
            return faults
        ids = ["" if row in faults else name for row, name in enumerate(ids_in(table, id_column))]
        return repeated_ids(table, ids) | table.text_faults(id_column) | faults

    def _read_labels(self, table: Table, earlier: Labels) -> Labels:
        columns, objective = self._columns, self._objective
        if objective.needs_label_column and table.columns.keys().isdisjoint(columns.label_columns):
            return Labels()
        return objective.read_labels(
            LabelColumn(
                table=table,
                name=self._label,
                more_names=self._more_labels,
                text_names=columns.text_columns,
                is_stated=self._is_stated,
                choices=choices_in(table, columns) if columns.choice_columns else None,
                parts=inputs_of(table, columns, objective).get("parts") if objective.reads_parts else None,
                earlier=earlier,
            )
        )


def _as_number(column: str) -> str:
    """Where a column's numbers are kept, since it may be read as text too."""
    return f"{UNNAMED}number {column}"
