"""tdcl-predict: adds a trained model's predictions to a table, a few thousand rows at a time."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tdcl.api.calls import public, writing_tables
from tdcl.config.fields import SYNONYMS, build, option, options_of
from tdcl.config.plugins import load_plugins
from tdcl.data.examples import Examples
from tdcl.errors import UserError, unknown
from tdcl.inference.answers import AnswerColumns
from tdcl.models.readable import check_knows_the_script
from tdcl.runs.folder import Run
from tdcl.tables import grid
from tdcl.tables.bad_rows import BadRowsError, Faults, describe_bad_rows, refuse_bad_rows
from tdcl.tables.columnar import select_columns
from tdcl.tables.export import distinct_names, write_delimited, write_rows
from tdcl.tables.streaming import RowStream, open_rows
from tdcl.tables.table import Table, Wanted, as_text
from tdcl.tasks.table_inputs import InputColumns, input_faults, inputs_of, with_further_columns

if TYPE_CHECKING:
    from tdcl.inference.predictor import Predictor

log = logging.getLogger(__name__)

_ROWS_PER_CHUNK = 4096
_CHARACTERS_PER_CHUNK = 1 << 22
_SECONDS_BETWEEN_LINES = 30
_REMEDY = "Name the text with --text-columns; if the file has no header, give its number from 0."


@dataclass(frozen=True, kw_only=True)
class PredictOptions(InputColumns):
    top_k: int = option(1, "also give the next likeliest answers, up to this many in all", at_least=1, at_most=1000)
    all_probabilities: bool = option(False, "add a column with the probability of each class")
    min_precision: float | None = option(
        None, "add a column `accepted`: rows of which this share is right, such as 0.95", above=0, below=1
    )
    encoding: str = option("utf-8", "encoding of a text file", metavar="NAME")
    max_length: int | None = option(None, "tokens per input; else as in training", at_least=8)
    max_new_tokens: int | None = option(None, "the most that a language model writes; else as in training", at_least=1)
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = option("auto", "int8 is approximate, on a CPU")
    fast_path: bool = option(True, "skip padding, in the models that tdcl knows")
    device: str = option("auto", "auto, cpu, cuda or cuda:N", metavar="NAME")


@dataclass(frozen=True)
class _Output:
    header: list[str]
    rows: Iterator[list[Any]]
    types: dict[int, Any]


@public
def predict(model: Run | str | Path, data: Any, /, *, output: str | Path | None = None, **options: Any) -> Any:
    """The columns of `data`, with `prediction` and `probability` added, as a dict of lists.

    `model` is a run or a model folder. `data` is a table, as for `train`, or a list of texts. With `output`, the
    rows are streamed into that file, and its path is returned. `options` are the flags of tdcl-predict, such as
    `min_precision`, which adds `accepted`.
    """
    output = Path(output) if output else None
    with writing_tables(output), _predicting(model.path if isinstance(model, Run) else model, data, options) as table:
        if output:
            write_rows(output, table.header, table.rows, table.types)
            return output
        rows = list(table.rows)
    return {name: [row[position] for row in rows] for position, name in enumerate(distinct_names(table.header))}


def print_predictions(model: str | Path, data: Any, given: Mapping[str, Any]) -> None:
    with _predicting(model, data, given) as table:
        write_delimited(sys.stdout, table.header, table.rows)


@contextmanager
def _predicting(path: str | Path, data: Any, given: Mapping[str, Any]) -> Iterator[_Output]:
    valid = [entry.name for entry in options_of(PredictOptions)]
    for name in sorted(given.keys() - {"user_dir", *valid}):
        raise unknown("option", name, valid, synonyms=SYNONYMS)
    user_dirs = given.get("user_dir", ())
    load_plugins([user_dirs] if isinstance(user_dirs, str | Path) else user_dirs)
    options = build(PredictOptions, given)
    from tdcl.inference.predictor import Predictor

    model = Predictor.load(
        path,
        device=options.device,
        precision=options.precision,
        fast_path=options.fast_path,
        max_length=options.max_length,
        max_new_tokens=options.max_new_tokens,
        min_precision=options.min_precision,
    )
    if isinstance(data, list | tuple):
        data = {"text": data}
    else:
        as_trained = {
            "text_columns": model.usage.text_columns or model.objective.defaults.get("text_columns"),
            "choice_columns": model.usage.choice_columns,
        }
        options = build(PredictOptions, {**{name: value for name, value in as_trained.items() if value}, **given})
    answers = AnswerColumns(model.objective, model.label_names, options.top_k, options.all_probabilities, model.rule)
    if answers.has_probabilities and model.usage.temperature is None:
        log.info("%s has no fitted temperature, so its probabilities are not calibrated", model.name)

    in_conll = (options.text_columns[0], "label") if model.objective.reads_conll else None
    wanted = Wanted([*options.text_columns, *options.choice_columns], remedy=_REMEDY, words_and_tags=in_conll)
    wanted = with_further_columns(wanted, model.objective)
    with open_rows(data, wanted, options.encoding, options.quoting) as stream:
        own_header = list(map(str, stream.header))
        types = stream.types | {len(own_header) + position: kind for position, kind in answers.types.items()}
        rows = _Answering(model, stream, wanted, options, answers).rows()
        yield _Output([*own_header, *answers.names_beside(own_header)], rows, types)


class _Answering:
    def __init__(
        self, model: "Predictor", stream: RowStream, wanted: Wanted, options: PredictOptions, answers: AnswerColumns
    ) -> None:
        self._model = model
        self._stream = stream
        self._wanted = wanted
        self._options = options
        self._answers = answers
        self._faults: Faults = {}  # by line, or by row where there are no lines
        self._blanks = 0
        self._has_read = False

    def rows(self) -> Iterator[list[Any]]:
        done, said_at, skips = 0, time.monotonic(), self._options.skip_bad_rows
        for chunk in _chunks(self._stream.rows):
            table = self._table(chunk)
            blank, bad = self._sort_out(table, chunk)
            answers = self._answers_to(table, blank, bad) if skips or not (self._faults or bad) else {}
            for row, fault in bad.items():
                self._faults[chunk[row][0] if self._stream.has_lines else done + row] = fault
            done, self._blanks = done + len(chunk), self._blanks + len(blank)
            if skips or not self._faults:  # otherwise the rest is only searched for more bad rows
                kept = (row for row in range(len(chunk)) if row not in bad)
                yield from ([*chunk[row][1], *answers.get(row, self._answers.blank)] for row in kept)
            if time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
                log.info("Predicted %s rows so far", f"{done:,}")
                said_at = time.monotonic()
        if done == 0:
            raise UserError(f"{self._stream.source} has no rows. Check that it is the right file.")
        if not skips:
            refuse_bad_rows(self._faults, self._stream.place, "--skip-bad-rows leaves such rows out.")
        elif self._faults:
            log.warning(
                "Left out %d of %d rows. %s",
                len(self._faults),
                done,
                describe_bad_rows(self._faults, self._stream.place),
            )
        blanks = f"; {self._blanks:,} had a blank text and got no prediction" if self._blanks else ""
        accepted = f" and accepted {self._answers.accepted:,}" if self._options.min_precision else ""
        log.info("Went through %s rows%s%s", f"{done:,}", accepted, blanks)

    def _table(self, chunk: list[grid.Row]) -> Table:
        header = self._stream.header

        def column(name: Any) -> list[Any]:
            position = header.index(name)
            return [cells[position] for _, cells, _ in chunk]

        table = select_columns(self._stream.source, header, column, self._wanted)
        arranged = self._model.objective.arranged(table, self._options.text_columns, "label")
        if len(arranged) != len(table):
            raise UserError(
                f"{table.source} has a word in each row, and tdcl-predict answers row by row. Give each row a whole "
                "sentence, or run tdcl-eval MODEL --test-file FILE -o OUTPUT, which joins the words and needs no tags."
            )
        return arranged

    def _sort_out(self, table: Table, chunk: list[grid.Row]) -> tuple[set[int], Faults]:
        """The rows with a blank text, and the bad ones."""
        broken = table.faults | {row: fault for row, (_, _, fault) in enumerate(chunk) if fault}
        unusable = input_faults(table, self._options, self._model.objective)
        texts = [table.columns[name] for name in self._options.text_columns if name in table.columns]
        blank = {row for row in unusable.keys() - broken if not any(as_text(cells[row]).strip() for cells in texts)}
        return blank, {row: fault for row, fault in unusable.items() if row not in blank} | broken

    def _answers_to(self, table: Table, blank: set[int], bad: Faults) -> dict[int, list[Any]]:
        """By row. Those that the model cannot read are added to `bad`."""
        usable = [row not in blank and row not in bad for row in range(len(table))]
        rows = list(compress(range(len(table)), usable))
        if not rows:
            return {}
        inputs = inputs_of(table.where(usable), self._options, self._model.objective)
        examples = Examples(**inputs, label_names=self._model.label_names, source=table.source)
        if not self._has_read:
            check_knows_the_script(self._model.name, self._model.tokenizer, examples)
            self._has_read = True
        try:
            predictions = self._model.predict(examples)
        except BadRowsError as error:
            bad |= {rows[row]: fault for row, fault in error.faults.items()}
            return self._answers_to(table, blank, bad)
        return dict(zip(rows, self._answers.rows(predictions, examples), strict=True))


def _chunks(rows: Iterable[grid.Row]) -> Iterator[list[grid.Row]]:
    chunk, characters = [], 0
    for row in rows:
        chunk.append(row)
        characters += sum(len(cell) for cell in row[1] if isinstance(cell, str))
        if len(chunk) == _ROWS_PER_CHUNK or characters > _CHARACTERS_PER_CHUNK:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
