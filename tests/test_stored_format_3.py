"""Runs with groups, several files, a later test and a rule for abstaining must keep opening, whole."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, snapshot, timeless_log
from numpy.testing import assert_allclose
from test_stored import OPTIONS

import tdcl

GROUPED = {name: value for name, value in OPTIONS.items() if name not in ("task", "demo_size")} | {
    "train_file": ["may.csv", "june.csv"],
    "holdout_by": "customer",
    "group_column": "channel",
    "dev_share": 0.25,
    "scheduler": "even-groups",
    "eval_interval": 6,
}


@pytest.fixture(autouse=True)
def stored(cli):
    shutil.copytree(ROOT / "tests/stored/format-3", ".", dirs_exist_ok=True)


def test_the_later_test_opens_and_is_predicted_the_same(cli):
    run = tdcl.Run("grouped")
    july = run.results["test"]["july"]
    assert (run.results["format"], july["worst_group"], july["groups"]["chat"]["examples"]) == (3, "chat", 32)
    served = tdcl.predict(run, "july.csv", precision="fp32")
    assert served["prediction"] == run.predictions("july")["prediction"]
    assert_allclose(served["probability"], run.predictions("july")["probability"], atol=1e-5)
    assert "it has 30 rows" in cli("predict", "grouped/best", "july.csv", min_precision=0.95, status=2).err
    assert "already finished" in cli("train", save_dir="grouped", **GROUPED).err
    assert "chat" in cli("report", "grouped").out


def test_the_checkpoint_resumes(cli):
    assert "resuming after step 30" in cli("train", save_dir="stopped", **GROUPED).err
    for line, expected in zip(timeless_log("stopped"), timeless_log("grouped"), strict=True):
        assert line == pytest.approx(expected, abs=1e-3)


def test_a_reviewed_run_of_auto_opens_with_its_choice_and_probe(cli):
    run = tdcl.Run("reviewed")
    assert run.config["recipe"]["head_start"] and run.results["test"]["test"]["probe"]
    assert_allclose(tdcl.score_dynamics(run.dynamics)["confidence"], run.scores["confidence"])
    assert (
        "already finished" in cli("train", scheduler="auto", reviewed="sheet.csv", save_dir="reviewed", **OPTIONS).err
    )


def test_the_study_and_its_scores_open(cli):
    before, summary = snapshot("study/compvar"), json.loads(Path("study/summary.json").read_text())
    cli("study", schedulers="compvar", seeds=1, save_dir="study", **OPTIONS)
    assert snapshot("study/compvar") == before
    redrawn = json.loads(Path("study/summary.json").read_text())
    assert redrawn["arms"]["compvar"]["accuracy"] == summary["arms"]["compvar"]["accuracy"]
    assert_allclose(tdcl.read_scores("scores.csv")["margin"], tdcl.Run("study/random/seed-1").scores["margin"])
    planned = cli("plan", scheduler="comp", curriculum_rule="paper", scores="scores.csv", **OPTIONS)
    assert "baseline's best step" in planned.out
