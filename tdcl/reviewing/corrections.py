"""The labels that a review gives the rows, and what that changes for a training run."""

import numpy as np

from tdcl.data.predictions import Floats
from tdcl.reviewing.checks import Review
from tdcl.reviewing.corrector import Corrector
from tdcl.reviewing.sheets import LEFT_OUT
from tdcl.sampling import Rows


def corrected_labels(corrector: Corrector, review: Review, learn_from: Rows) -> Floats:
    """Each class's probability, for each row of the pool. A checked row has its true label."""
    probabilities = corrector.correct(learn_from, review.answers[learn_from])
    if (new := review.new_rows.examples) is not None:  # no given label is wrong for a class that only they have
        probabilities[:, np.setdiff1d(new.labels, np.r_[review.pool.labels, review.answers])] = 0
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    checked = np.flatnonzero(review.answers >= 0)
    probabilities[checked] = review.answers[checked, None] == np.arange(review.pool.num_outputs)
    return probabilities


def describe_corrections(review: Review, labels: Floats) -> str:
    is_changed = (labels.argmax(axis=1) != review.pool.labels) & (review.answers != LEFT_OUT)
    sentences = [
        f"review: {len(review.checks):,} checked rows change {is_changed[review.train_rows].sum():,} of the "
        f"{len(review.train_rows):,} training labels.",
        _on_dev(review),
    ]
    if left_out := np.count_nonzero(review.answers == LEFT_OUT):
        sentences.append(f"Rows left out: {left_out:,}.")
    if added := len(review.pool) - review.num_given:
        sentences.append(f"Trusted rows added: {added:,}.")
    return " ".join(sentences)


def _on_dev(review: Review) -> str:
    if review.guesses_dev:
        return "The dev labels are corrected too."
    if not review.holds_out_dev:
        return "The dev labels are taken to be right, and change only where they were checked."
    guide = "The held-out rows, with corrected labels, choose the checkpoint."
    if len(review.judging_rows):
        return f"{guide} The dev figures are on {len(review.judging_rows):,} checked rows, kept out of training."
    return f"{guide} Too few rows were checked at random to serve as dev, so its figures are on the labels as given."
