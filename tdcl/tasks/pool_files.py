"""Reads the files of --unlabelled, a chunk at a time. Nothing in them is taken for a label."""

from collections.abc import Iterator
from typing import Any

from tdcl.data.examples import Examples
from tdcl.data.origins import UniqueIds
from tdcl.messages import log
from tdcl.objectives import Objective
from tdcl.tables.bad_rows import describe_bad_rows, refuse_bad_rows
from tdcl.tables.chunks import read_chunks
from tdcl.tables.joining import joined
from tdcl.tables.table import UNNAMED, USUAL_ID, Table, Wanted
from tdcl.tasks.blank_labels import lacks_text, unlabelled_in
from tdcl.tasks.from_table import Columns
from tdcl.tasks.side_columns import SideColumns, SideReader
from tdcl.tasks.table_inputs import GIVEN_ID, ID, InputColumns, ids_in, input_faults

_NO_LABEL = f"{UNNAMED}label"
_REMEDY = "--unlabelled takes a table with the text columns of the training rows; for single texts, also a .txt file."


def _columns_for(config: Any, train: Examples, objective: Objective) -> InputColumns:
    """The task's own, or else the usual names for rows like these."""
    if isinstance(config, InputColumns):
        return config
    if train.choices is not None:
        return InputColumns(text_columns=("text|premise|question",), choice_columns=("choice1", "choice2"))
    if train.pairs is not None:
        return InputColumns(text_columns=("text|sentence1|premise|question", "pair|sentence2|hypothesis|sentence"))
    return InputColumns(text_columns=objective.defaults.get("text_columns", ("text|utt|sentence",)))


class PoolFile:
    """One file, or a table in memory that messages call `name`. Rows with a blank text are only counted."""

    def __init__(
        self, source: Any, name: str, config: Any, train: Examples, objective: Objective, encoding: str
    ) -> None:
        self.num_blank = 0
        self._source, self._name, self._encoding = source, name, encoding
        self._columns = columns = _columns_for(config, train, objective)
        self._objective = objective
        self._id = getattr(columns, "id_column", None) or USUAL_ID
        self._sides = SideReader(columns if isinstance(columns, SideColumns) else SideColumns(), is_test=True)
        self._faults: list[tuple[str, str]] = []  # each bad row's place, and its fault

    def chunks(self) -> Iterator[Examples]:
        done = 0
        for table in self._tables():
            given = ids_in(table, self._id)
            ids = [name or str(row) for row, name in enumerate(given, done)]
            ids = ids if len(set(ids)) == len(ids) else list(map(UniqueIds(), ids))
            done += len(table)
            if len(table := self._usable(table.with_columns(**{GIVEN_ID: given, ID: ids}))):
                yield unlabelled_in(table, self._columns, self._objective, self._sides)
        self._report_faults(done)

    def _tables(self) -> Iterator[Table]:
        columns, objective = self._columns, self._objective
        inputs = [*columns.text_columns, *columns.choice_columns]
        further = [name for name in objective.further_columns if name != objective.defaults.get("label_column")]
        in_conll = (inputs[0], "label") if objective.reads_conll else None
        wanted = Wanted(inputs, remedy=_REMEDY, words_and_tags=in_conll).with_more(optional=[self._id, *further])
        chunks = read_chunks(self._source, self._sides.added_to(wanted), self._encoding, columns.quoting, self._name)

        def arranged(table: Table) -> Table:
            return objective.arranged(self._sides.put_aside(table, wanted), columns.text_columns, _NO_LABEL)

        for chunk in chunks:
            if len(table := arranged(chunk)) != len(chunk):  # a word in each row, so a chunk may end in mid-sentence
                table = arranged(joined(chunk.source, [chunk, *chunks]))
            yield table

    def _usable(self, table: Table) -> Table:
        faults = input_faults(table, self._columns, self._objective) | table.faults
        blank = {row for row in faults if lacks_text(table, self._columns, row)}
        self.num_blank += len(blank)
        self._faults += [(table.place(row), faults[row]) for row in sorted(faults.keys() - blank)]
        return table.where([row not in faults for row in range(len(table))]) if faults else table

    def _report_faults(self, num_rows: int) -> None:
        places = [place for place, _ in self._faults]
        faults = dict(enumerate(fault for _, fault in self._faults))
        if not self._columns.skip_bad_rows:
            way_out = "--skip-bad-rows leaves such rows out." * isinstance(self._columns, Columns)
            refuse_bad_rows(faults, places.__getitem__, way_out)
        elif faults:
            described = describe_bad_rows(faults, places.__getitem__)
            log.warning("%s: left out %d of %d rows. %s", self._name, len(faults), num_rows, described)
