"""Soft labels, and the rows that a student makes of them."""

from dataclasses import replace

import numpy as np
import pytest

from tdcl import Examples
from tdcl.data.predictions import softmax
from tdcl.data.soft_labels import KEPT, SoftLabels
from tdcl.data.supervision import Supervision
from tdcl.inference.guessing import guess
from tdcl.inference.predictor import Predictor
from tdcl.objectives import implied_objective
from tdcl.objectives.guessed import joined, with_guesses
from tdcl.runs.guesses import read_soft_labels, write_guesses

DENSE = softmax(3 * np.random.default_rng(0).normal(size=(6, 150)))


def test_the_likeliest_are_kept_and_the_others_share_the_rest():
    labels = SoftLabels.of(DENSE)
    dense, is_kept = labels[np.arange(6)], np.sort(DENSE)[:, -KEPT, None] <= DENSE
    assert labels.values.shape == (6, KEPT) and labels.likeliest.tolist() == DENSE.argmax(1).tolist()
    assert dense[is_kept] == pytest.approx(DENSE[is_kept]) and dense.sum(1) == pytest.approx(1)
    assert not np.ptp(dense[~is_kept].reshape(6, -1), axis=1).any()


def test_a_label_set_keeps_all_that_apply():
    flags = (np.arange(60) < np.array([[40], [1]])).astype(np.float32)
    assert (SoftLabels.of(flags, exclusive=False).dense() == flags).all()


def test_words_stay_with_their_rows():
    guesses = SoftLabels.of(DENSE, offsets=np.array([0, 1, 4, 6]))
    both = SoftLabels.joined([SoftLabels.certain(np.array([7, 8]), 150, np.array([0, 2])), guesses])
    expected = np.concatenate([guesses.dense()[4:], np.eye(150)[[7, 8]], guesses.dense()[1:4]])
    assert len(both) == 4 and (both[np.array([3, 0, 2])] == expected).all()


def test_joined_rows_know_which_were_guessed(tmp_path):
    objective, names = implied_objective(has_choices=False), ["a", "b"]
    train = Examples(texts=["x", "y"], labels=[0, 1], label_names=names, source="few")
    pool = Examples(texts=["z", "w"], label_names=names, groups=["de", "sw"], lines=[1, 2], source="many")
    guessed = with_guesses(pool, SoftLabels.of(np.array([[0.25, 0.75], [0, 1]])), objective)
    write_guesses(path := tmp_path / "guesses/a.parquet", guessed, labelled_by="m", seconds=1, has_probability=True)
    assert (read_soft_labels(path, pool).dense() == guessed.class_probabilities()).all()
    rows = joined(train, guessed, objective)
    assert (rows.ids, rows.groups, rows.place(3)) == (["0", "1", "0#2", "1#2"], ["", "", "de", "sw"], "many, line 2")
    assert rows.labels.tolist() == [0, 1, 1, 1] and rows.without_guesses.fingerprint == train.fingerprint
    assert Supervision.balancing(rows).weights[:2] == pytest.approx([1 / 1.25, 1 / 2.75])


def test_classes_are_matched_by_name(trained):
    model = Predictor.load(trained.path, device="cpu", precision="fp32", fast_path=True)
    rows = Examples(texts=["one", "two more"], label_names=model.label_names)
    backwards = replace(rows, label_names=[name.upper() for name in reversed(model.label_names)])
    assert guess(model, backwards, "").dense() == pytest.approx(model.predict(rows).probabilities[:, ::-1])
