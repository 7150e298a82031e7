"""What earlier versions stored must keep opening, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, snapshot
from numpy.testing import assert_allclose

import tdcl

OPTIONS = {
    "task": "demo",
    "demo_size": 24,
    "batch_size": 8,
    "epochs": 3,
    "lr": 0.01,
    "precision": "fp32",
    "model": "model",
}
TEACHER = "study/random/seed-1"


@pytest.fixture(autouse=True)
def stored(cli):
    shutil.copytree(ROOT / "tests/stored/format-1", ".", dirs_exist_ok=True)


def test_runs_open(cli):
    student = tdcl.Run("study/compvar/seed-1")
    assert (student.results["format"], student.results["total_steps"], len(student.log("dev"))) == (1, 9, 9)
    assert student.scores["confidence"][0] == pytest.approx(0.36014688485524493)
    assert_allclose(tdcl.score_dynamics(student.dynamics)["variability"], student.scores["variability"])
    assert sum(student.predictions("test")["correct"]) == 7
    assert "29.17" in cli("evaluate", student.path).out


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_scores_open_and_still_fit_their_data(cli, suffix):
    assert_allclose(tdcl.read_scores(f"scores.{suffix}")["margin"], tdcl.Run(TEACHER).scores["margin"])
    planned = cli("plan", scheduler="comp", curriculum_rule="paper", scores=f"scores.{suffix}", **OPTIONS)
    assert "baseline's best step" in planned.out


def test_the_study_is_recognised_as_finished_and_reports_the_same(cli):
    before, summary = snapshot("study/compvar"), json.loads(Path("study/summary.json").read_text())
    cli("study", schedulers="compvar", seeds=1, save_dir="study", **OPTIONS)
    redrawn = json.loads(Path("study/summary.json").read_text())
    assert snapshot("study/compvar") == before
    assert all(
        redrawn["arms"][arm][key] == value for arm in summary["arms"] for key, value in summary["arms"][arm].items()
    )


def test_a_student_goes_on_where_exp_rounds_otherwise(cli, monkeypatch):
    student, exp = Path("study/compvar/seed-1"), np.exp
    before = tdcl.Run(student).log("dev")
    (student / "results.json").unlink()
    monkeypatch.setattr(np, "exp", lambda *values, **options: np.nextafter(exp(*values, **options), 0))
    cli("study", schedulers="compvar", seeds=1, save_dir="study", **OPTIONS)
    after = tdcl.Run(student)
    assert after.finished and [line["accuracy"] for line in after.log("dev")] == [line["accuracy"] for line in before]


def test_a_run_of_auto_opens_with_its_probe_and_recipe(cli):
    run = tdcl.Run("auto")
    assert tdcl.Run("auto/teacher").record.role == "probe" and run.dynamics.num_epochs == 5
    assert_allclose(tdcl.score_dynamics(run.dynamics)["confidence"], run.scores["confidence"])
    printed = cli("train", scheduler="auto", stratify=True, save_dir="auto", **OPTIONS)
    assert "already finished" in printed.err and "auto chose: --scheduler random --stratify" in printed.out


def test_the_checkpoint_resumes(cli):
    assert "resuming after step 5" in cli("train", save_dir="stopped", **OPTIONS).err
    assert_allclose(tdcl.Run("stopped").dynamics.logits, tdcl.Run(TEACHER).dynamics.logits, atol=1e-3)


def test_a_newer_format_is_refused(cli):
    path = Path(TEACHER, "config.json")
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    assert "Upgrade tdcl" in cli("score", TEACHER, status=2).err


def test_opening_a_run_executes_nothing(cli):
    Path("plugin.py").write_text("open('ran', 'w')")
    path = Path(TEACHER, "config.json")
    config = json.loads(path.read_text())
    config["options"]["user_dir"] = ["plugin.py"]
    path.write_text(json.dumps(config))
    cli("score", TEACHER), cli("evaluate", TEACHER)
    assert not Path("ran").exists()
    np.save(Path(TEACHER, "dynamics/epoch-000.npy"), np.array([{"a": "pickle"}]))
    assert "epoch-000.npy is missing or damaged" in cli("score", TEACHER, status=2).err


def test_an_unfinished_run_of_auto_keeps_to_the_order_that_it_chose(cli):
    before = tdcl.Run("auto").results
    Path("auto/results.json").unlink()
    cli("train", scheduler="auto", stratify=True, save_dir="auto", **OPTIONS)
    after = tdcl.Run("auto").results
    assert all(after[key] == before[key] for key in ("total_steps", "best_step", "dev_accuracy"))


def test_a_new_seed_of_the_study_takes_the_defaults_that_the_first_had(cli):
    cli("train", seed=2, save_dir="study/random/seed-2", **OPTIONS)
    first, second = (tdcl.Run(f"study/random/seed-{seed}").record.options for seed in (1, 2))
    assert (second["max_length"], second["split_copies"]) == (first["max_length"], True) == (128, True)
