"""How long the paper's schedulers take: on its tasks, on others, and in runs from before there was a choice."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from test_stored import OPTIONS

import tdcl
from tdcl.config.components import Components
from tdcl.runs import upgrade
from tdcl.tables.export import write_table

RULED = ["comp", "compvar", "anneal", "annealvar"]


def plan_of(name, scores, **options):
    return tdcl.make_plan(name, scores, **{"batch_size": 4, "total_steps": 250, "ranking": "global"} | options)


def stages_of(plan):
    return [plan.batches(*ends)[0] for ends in pairwise([*plan.stage_starts(), plan.curriculum_steps])]


@pytest.mark.parametrize("name", RULED)
def test_a_curriculum_ends_early_and_still_goes_from_easy_to_hard(name, scores):
    assert plan_of(name, scores, curriculum_steps=90).curriculum_steps == 90
    plan, easiness = plan_of(name, scores), scores["confidence" if "comp" in name else "correctness"]
    first, last = (easiness[plan.batches(start, start + 10)[0]].mean() for start in (0, 40))
    assert plan.curriculum_steps == 50 and first > easiness.mean() + easiness.std() / 2 and first > last


@pytest.mark.parametrize("name", ["anneal", "annealvar"])
def test_each_stage_keeps_the_same_share_of_the_papers_in_whole_batches(name, scores):
    short, paper = plan_of(name, scores), plan_of(name, scores, curriculum_rule="paper")
    for cut, whole in zip(stages_of(short), stages_of(paper), strict=True):
        assert cut.tolist() == whole[: len(cut)].tolist() and len(cut) % 4 == 0
        assert len(cut) / 4 == pytest.approx(len(whole) / 4 * 50 / paper.curriculum_steps, abs=1.2)


def test_stages_that_fit_stay_whole_and_those_with_no_step_are_skipped(scores):
    short, paper = (plan_of("anneal", scores, total_steps=2000, curriculum_rule=rule) for rule in ("short", "paper"))
    assert np.array_equal(short.batches(0, 2000)[0], paper.batches(0, 2000)[0])
    assert plan_of("anneal", scores, curriculum_steps=2).stage_starts() == [0, 1]


@pytest.mark.parametrize("name", RULED)
def test_only_the_papers_tasks_take_its_rule(name):
    def rule(task, **given):
        return Components.of({"task": task, "scheduler": name, **given}).chosen("scheduler").config.curriculum_rule

    assert {rule(task) for task in ("xnli", "pawsx", "xcopa", "mldoc", "rte", "qnli")} == {"paper"}
    assert {rule("demo"), rule("massive"), rule("sib200"), rule("xnli", curriculum_rule="short")} == {"short"}


@pytest.mark.parametrize("version", ["format-1", "format-3"])
def test_earlier_runs_and_their_further_seeds_keep_the_papers_rule(cli, version):
    shutil.copytree(ROOT / "tests/stored" / version, ".", dirs_exist_ok=True)
    options = OPTIONS | {"scheduler": "compvar", "teacher": "study/random/seed-1"}
    for folder in ("study/compvar/seed-1", "study/compvar/seed-2"):
        assert "90% of the baseline's best step" in cli("plan", save_dir=folder, **options).out
    assert "--curriculum-rule short" in cli("plan", **options).out

    shutil.move("study/compvar/seed-1", "alone")
    assert "already finished" in cli("train", save_dir="alone", **options).err
    assert "was paper, now short" in cli("train", save_dir="alone", curriculum_rule="short", status=2, **options).err
    assert "was compvar, now random" in cli("train", save_dir="alone", status=2, **OPTIONS).err


@pytest.mark.parametrize(
    ("objective", "labels"),
    [
        ("multi-label", [["common"]] * 30 + [["common", "rare"]] * 10),
        ("token-classification", [["O", "O"]] * 30 + [["B-rare", "O"]] * 10),
        ("regression", [1.0] * 30 + [5.0] * 10),
    ],
)
def test_the_easy_end_keeps_the_mix_of_other_labels(cli, job_of, objective, labels):
    texts = [[f"w{row}", "x"] if objective == "token-classification" else f"w{row}" for row in range(40)]
    write_table(Path("rows.jsonl"), {"text": texts, "label": labels, "effort": range(40)})
    options = job_of(objective) | {"train_file": "rows.jsonl", "dev_file": "rows.jsonl", "test_file": None}
    options |= {"scheduler": "comp", "difficulty_column": "effort", "easy": "low", "batch_size": 8}

    def rare_in_first_batch(ranking):
        cli("plan", ranking=ranking, output="plan.jsonl", **options)
        return sum(json.loads(line)["id"] >= 30 for line in Path("plan.jsonl").read_text().splitlines()[:8])

    assert (rare_in_first_batch("global"), rare_in_first_batch("per-class")) == (0, 2)
    assert Components.of({"task": "custom", "objective": objective}).defaults["ranking"] == "per-class"


def test_earlier_runs_on_other_labels_keep_their_global_ranking(tmp_path):
    stored = json.loads((ROOT / "tests/stored/format-2/stopped/config.json").read_text())
    stored["options"] |= {"objective": "multi-label", "ranking": "global"}
    assert upgrade.config(stored, tmp_path)["implied"]["ranking"] == "global"
