"""tdcl-review: one round, from the flags to the files."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tdcl.api.calls import flags_of, public, writing_tables
from tdcl.config.fields import build, option, options_of
from tdcl.data.examples import Splits
from tdcl.data.predictions import Floats
from tdcl.errors import UserError
from tdcl.job import Job
from tdcl.resolve import resolve
from tdcl.reviewing.checks import Review
from tdcl.reviewing.corrections import corrected_labels
from tdcl.reviewing.corrector import Corrector
from tdcl.reviewing.exporting import write_export
from tdcl.reviewing.findings import Findings, findings_of
from tdcl.reviewing.own_rows import own_rows
from tdcl.reviewing.picking import Picks, pick_rows
from tdcl.reviewing.seals import check_not_a_filled_sheet
from tdcl.reviewing.sheets import ANSWER, LEAVE_OUT, LEFT_OUT, SUGGESTED, UNCHECKED, text_key
from tdcl.reviewing.writing import Sheet, make_sheet, write_sheet
from tdcl.sampling import derive_seed
from tdcl.stages.context import Context
from tdcl.stages.relabel import make_corrector
from tdcl.stages.runner import review_probe
from tdcl.stages.to_label import rows_to_label

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class RoundOptions:
    count: int = option(100, "rows on the next sheet", at_least=1, at_most=2000)
    output: str | None = option(None, "the next sheet to fill in: .xlsx or .csv", metavar="FILE")
    export: str | None = option(None, "write the training file with corrected labels and new rows", metavar="FILE")


@dataclass(frozen=True)
class Round:
    """`sheet` has the columns of the next one. `findings` is None until some row has been checked."""

    sheet: Sheet = field(repr=False)
    findings: Findings | None


@public
def review(data: Any = None, /, *, dev: Any = None, **flags: Any) -> Round:
    """One round: the next sheet, and what the `reviewed` ones show. With `unlabelled`, the sheet has rows to label.

    The arguments are those of `train`, and `count`, `output` and `export`.
    """
    own = {entry.name: flags.pop(entry.name) for entry in options_of(RoundOptions) if entry.name in flags}
    return _run_round(flags_of(data, dev, None, flags), build(RoundOptions, own))


def _run_round(given: dict[str, Any], options: RoundOptions) -> Round:
    output, export = (Path(path) if path else None for path in (options.output, options.export))
    if output:
        check_not_a_filled_sheet(output, must_be_blank_sheet=True)
    if output and export and output.resolve() == export.resolve():
        raise UserError(f"-o and --export both name {output}. Give each its own file.")
    with writing_tables(output, export):
        job, splits = resolve(given, for_review=True)
        review = job.review
        assert review is not None
        if export and not (review.checks or review.new_rows.asked):
            raise UserError("--export needs checked rows to correct the others by. Give a filled sheet as --reviewed.")
        with Context(job.runtime.device) as context:
            sheet, labels, findings = _sheet_and_findings(context, job, splits, review, options.count)
    if output:
        _write_next(output, sheet, review, is_unlabelled=job.data.unlabelled is not None)
    if export:
        _export(export, job, review, labels if review.checks else None)
    return Round(sheet, findings)


def _sheet_and_findings(
    context: Context, job: Job, splits: Splits, review: Review, count: int
) -> tuple[Sheet, Floats | None, Findings | None]:
    """Also returns the corrected labels. Unlabelled rows need no corrector, unless some label has been checked."""
    if job.data.unlabelled is not None and not review.checks:
        return rows_to_label(context, job, review, splits.train, count), None, None
    corrector = make_corrector(review, review_probe(context, job, splits))
    labels = corrected_labels(corrector, review, review.telling_rows)
    if job.data.unlabelled is not None:
        sheet = rows_to_label(context, job, review, review.applied(labels).train, count)
    else:
        picks = next_rows(review, corrector, labels, count, job.training.seed)
        with own_rows(job.task, job.data.encoding, review) as own:
            sheet = make_sheet(review, picks, labels if len(review.telling_rows) else corrector.from_text, own)
    return sheet, labels, findings_of(review, corrector, labels) if review.checks else None


def _write_next(output: Path, sheet: Sheet, review: Review, *, is_unlabelled: bool) -> None:
    if not sheet["id"]:
        log.info("Every row has been %s, so there is no further sheet", "asked" if is_unlabelled else "checked")
        return
    # Again, since someone may have saved it while the model ran.
    check_not_a_filled_sheet(output, must_be_blank_sheet=True)
    write_sheet(output, sheet, review.pool.label_names)
    advice = f"Give each its {ANSWER}, even where the label is right, or {LEAVE_OUT}."
    if is_unlabelled:
        advice = f"Give each its {ANSWER}, which may be a new class, or {LEAVE_OUT}; {SUGGESTED} is a model's guess."
    log.info("Wrote %d rows to %s. %s Then pass it as --reviewed.", len(sheet["id"]), output, advice)


def _export(export: Path, job: Job, review: Review, labels: Floats | None) -> None:
    with own_rows(job.task, job.data.encoding, review) as own:
        write_export(export, review, labels, own)
    added, left_out = len(review.new_rows.added), np.count_nonzero(review.answers[: review.num_listed] == LEFT_OUT)
    changes = f", with the {added:,} answered rows" * bool(added) + f", less the {left_out:,} rows to leave out" * bool(
        left_out
    )
    log.info("Wrote the %s file to %s%s", "training" if labels is None else "corrected", export, changes)


def next_rows(review: Review, corrector: Corrector, labels: np.ndarray, count: int, seed: int) -> Picks:
    """A text that was checked is not asked again, even in another row."""
    asked = {text_key(check.texts) for check in review.checks.values()}
    keys = {row: text_key(review.pool.content(row)) for row in range(review.num_listed)}
    open_rows = np.array([row for row in keys if review.answers[row] == UNCHECKED and keys[row] not in asked], np.int64)
    seed = derive_seed(seed, "review", len(review.checks))
    return pick_rows(corrector, labels, open_rows, review.telling_rows, count, seed)
