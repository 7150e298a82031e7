"""Runs that learnt a model's guesses must keep opening, whole."""

import shutil

import pytest
from helpers import ROOT, timeless_log
from numpy.testing import assert_allclose
from test_stored import OPTIONS

import tdcl

POOLED = OPTIONS | {"unlabelled": ["pool.txt"], "rounds": 2}


@pytest.fixture(autouse=True)
def stored(cli):
    shutil.copytree(ROOT / "tests/stored/format-3-guesses", ".", dirs_exist_ok=True)


def test_a_self_trained_run_opens_with_its_guesses(cli):
    printed = cli("train", save_dir="pooled", **POOLED)
    assert "already finished" in printed.err and "without the pool" in printed.out
    run = tdcl.Run("pooled")
    assert run.results["self_training"]["steps"] == 15 and len(run.guesses["guessed_label"]) == 16


def test_a_round_resumes_from_its_stored_guesses(cli):
    assert "round-2: resuming after step 2" in cli("train", teacher="pooled/teacher", save_dir="stopped", **POOLED).err
    for line, expected in zip(timeless_log("stopped"), timeless_log("pooled"), strict=True):
        assert line == pytest.approx(expected, abs=1e-3)


def test_a_distilled_run_opens_beside_its_teacher(cli):
    printed = cli("train", unlabelled="pool.txt", distil_from="pooled/teacher", save_dir="distilled", **OPTIONS)
    assert "already finished" in printed.err and "rows a second" in printed.out
    guesses = tdcl.Run("distilled").guesses
    answers = tdcl.predict("pooled/teacher", guesses["text"], precision="fp32")
    assert_allclose(guesses["probability"], answers["probability"], atol=1e-4)
