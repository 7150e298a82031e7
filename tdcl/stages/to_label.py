"""Makes the sheet of unlabelled rows to label next, from the frozen model's vectors."""

from itertools import chain

import numpy as np

from tdcl.data.examples import Examples
from tdcl.data.labels import as_phrase, is_wordy
from tdcl.job import Job
from tdcl.messages import log
from tdcl.reviewing.checks import Review
from tdcl.reviewing.own_rows import unlabelled_columns
from tdcl.reviewing.picking_unlabelled import Known, Suggestions, pick_unlabelled
from tdcl.reviewing.writing import Sheet, make_unlabelled_sheet
from tdcl.sampling import Rows, derive_seed
from tdcl.stages.context import Context
from tdcl.stages.kept_vectors import Content, kept_vectors
from tdcl.stages.relabel import ReviewProbe

_MOST_TEACHING = 10_000  # given rows; every unlabelled row is compared with each


def rows_to_label(context: Context, job: Job, review: Review, train: Examples, count: int) -> Sheet:
    """`train` ends in the rows that were answered."""
    new_rows, whole = review.new_rows, review.splits.unlabelled
    assert whole is not None
    if (pool := new_rows.yet_to_ask(whole)) is None:
        return make_unlabelled_sheet(review, whole, Suggestions(train.labels[:0], train.labels[:0], 0), {})
    num_given = len(train) - len(new_rows.added)
    teaching = np.r_[_even_sample(train, num_given), num_given : len(train)]
    named = np.flatnonzero([train.pairs is None and is_wordy(name) for name in train.label_names])
    groups: list[list[Content]] = [
        list(map(train.content, teaching.tolist())),
        [check.texts for check in new_rows.left_out],
        [(as_phrase(train.label_names[label]),) for label in named.tolist()],
        list(map(pool.content, range(len(pool)))),
    ]
    vectors = kept_vectors(context, ReviewProbe.of(job, review), list(chain(*groups)))
    labelled, left_out, names, unlabelled = np.split(vectors, np.cumsum(list(map(len, groups[:-1]))))
    known = Known(labelled=labelled, labels=train.labels[teaching], left_out=left_out, names=names, named=named)
    picks = pick_unlabelled(known, unlabelled, count, derive_seed(job.training.seed, "label", len(new_rows.asked)))
    if picks.at_random:
        log.info("The frozen model cannot tell these classes apart well, so rows on topic are drawn at random")
    if picks.num_strange:
        about = f"{picks.num_strange:,} of the {len(pool):,} unlabelled rows"
        log.info("%s are unlike the labelled ones, and may be off-topic, so any others come first", about)
    return make_unlabelled_sheet(review, pool, picks, unlabelled_columns(job.task, job.data, pool, picks.rows.tolist()))


def _even_sample(train: Examples, num_given: int) -> Rows:
    """Of the given rows. The classes take turns, so that a rare one is not lost from a large file."""
    rows = train.lottery(0, "teaching")
    rows = rows[rows < num_given]
    rows = rows[np.argsort(train.labels[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(train.labels[rows], train.labels[rows])
    return np.sort(rows[np.argsort(ranks, kind="stable")[:_MOST_TEACHING]])
