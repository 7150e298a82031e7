"""--distil-from."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import labelled, tickets, weights
from openpyxl import load_workbook
from safetensors.torch import save_file

import tdcl
from tdcl.errors import UserError
from tdcl.resolve import resolve
from tdcl.stages.context import Context
from tdcl.tables.export import write_table

POOL = [*(f"{text} new" for text in tickets(7)["text"][:40]), "=SUM(A1)"]


@pytest.fixture(scope="module")
def options(uneven, trained, tiny):
    student = {"model": tiny("roberta"), "epochs": 2, "eval_interval": 8}
    return uneven | student | {"distil_from": str(trained.path), "unlabelled": [{"text": POOL}]}


@pytest.fixture(scope="module")
def taught(options, tmp_path_factory):
    return tdcl.train(**options, save_dir=tmp_path_factory.mktemp("taught"))


def learnt_rows(run, options):
    job, splits = resolve(options)
    return job.recipe.stages(job, splits)[0].load(Context("cpu"), run.path).train


def test_a_student_learns_the_teachers_probabilities_and_the_true_labels(taught, trained, options):
    rows = learnt_rows(taught, options)
    answers = tdcl.predict(trained, list(rows.texts), all_probabilities=True, precision="fp32")
    expected = np.column_stack([answers[f"probability:{name}"] for name in rows.label_names])
    expected[:124] = (expected[:124] + np.eye(3)[rows.labels[:124]]) / 2
    assert rows.class_probabilities() == pytest.approx(expected, abs=1e-5)
    assert rows.guessed.sum() == len(rows) - 124 > 30
    assert taught.guesses["guessed_label"] == answers["prediction"] and "label" not in taught.guesses


def test_teacher_and_student_stand_side_by_side(taught, trained):
    compared, (ours, theirs) = taught.outcome.distilled, (run.predictions("test") for run in (taught, trained))
    assert compared.teacher.figures["test"] == trained.outcome.tests["test"].metrics["accuracy"]
    assert compared.student.figures["test"] == taught.outcome.tests["test"].metrics["accuracy"]
    assert compared.agreement["test"] == np.mean(np.array(ours["prediction"]) == np.array(theirs["prediction"]))
    assert taught.seconds.teacher > trained.seconds.total and taught.outcome.best_step == taught.outcome.total_steps


def test_guesses_are_exported_as_text(taught, trained, cli):
    cli("report", taught.path, guesses="out.xlsx")
    header, *rows = load_workbook("out.xlsx").active.iter_rows()
    texts = [row[[cell.value for cell in header].index("text")] for row in rows]
    assert [cell.data_type for cell in texts if cell.value == "=SUM(A1)"] == ["s"]
    assert "has no guessed labels" in cli("report", trained.path, guesses="none.csv", status=2).err


def test_a_kill_resumes_without_the_teacher_and_an_edit_is_noticed(taught, trained, options, interrupted, tmp_path):
    teacher = shutil.copytree(trained.path, tmp_path / "teacher")
    options = options | {"distil_from": str(teacher), "save_dir": tmp_path / "run"}
    interrupted(5, **options)
    save_file({name: -tensor for name, tensor in weights(trained.path).items()}, teacher / "best/model.safetensors")
    with pytest.raises(UserError, match="--distil-from"):
        tdcl.train(**options)
    shutil.rmtree(teacher)
    resumed = weights(tdcl.train(**options).path)
    assert all(torch.equal(resumed[name], tensor) for name, tensor in weights(taught.path).items())


def test_rows_that_the_teacher_trained_on_are_not_compared(options, cli):
    test = Path("mixed.csv")
    write_table(test, {name: tickets(0)[name][:9] + tickets(2)[name] for name in ("text", "label")})
    changes = {"train_file": options["dev_file"], "test_file": test, "unlabelled": None, "max_steps": 1}
    out = cli("train", **{name: value for name, value in (options | changes).items() if value}, save_dir="run").out
    theirs = tdcl.Run(options["distil_from"]).outcome.tests["test"].metrics["accuracy"]
    assert tdcl.Run("run").outcome.distilled.teacher.figures["test"] == theirs
    assert "The teacher trained on 9 of the 133 test rows" in out and "rows a second" in out


def questions(seed):
    texts = tickets(seed, (9, 9))["text"]
    third = ["c" if row % 2 and seed < 3 else "" for row in range(len(texts))]
    return {"text": texts, "a": texts[::-1], "b": ["b"] * 18, "c": third, "label": ["a", "b"] * 9}


@pytest.mark.parametrize("objective", ["multi-label", "regression", "token-classification", "multiple-choice"])
def test_every_kind_of_label_is_taught(objective, tiny, tmp_path):
    has_choices = objective == "multiple-choice"
    train, dev, pool = (questions(seed) if has_choices else labelled(objective, seed, 12) for seed in (0, 1, 3))
    given = {"train_file": train, "dev_file": dev, "objective": objective, "max_steps": 1, "precision": "fp32"}
    given |= {"choice_columns": ["a", "b", "c"], "answer_format": "letter"} if has_choices else {}
    teacher = tdcl.train(**given, model=tiny(), save_dir=tmp_path / "teacher", max_length=8)
    pool = {name: cells for name, cells in pool.items() if not name.startswith("label")}
    given |= {"model": tiny("roberta"), "distil_from": str(teacher.path), "unlabelled": [pool]}
    student = tdcl.train(**given, save_dir=tmp_path / "student")

    rows = learnt_rows(student, given)
    inputs = {name: [*train[name], *pool[name]] for name in pool}
    predicted = tdcl.predict(teacher, inputs, precision="fp32")["prediction"]
    answers = dict(zip(map(str, next(iter(inputs.values()))), predicted, strict=True))
    expected = [answers[str(text)] for text in rows.parts or rows.texts]
    guessed = student.guesses["guessed_label"]
    if objective == "multi-label":
        expected = list(map(sorted, expected))
    assert guessed == (pytest.approx(expected) if objective == "regression" else expected)
    metric = teacher.record.best_metric.name
    assert student.outcome.distilled.teacher.figures["dev"] == pytest.approx(teacher.outcome.dev.metrics[metric])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rounds": 2}, "labels the rows once"),
        ({"scheduler": "anneal"}, "cannot rank or prune"),
        ({"objective": "multi-label", "label_column": "label"}, "model of single-label, so it cannot teach"),
        ({"train_file": tickets(0, (9, 9)), "dev_file": tickets(1, (9, 9)), "test_file": ()}, "also predicts"),
        ({"train_file": tickets(0, (9, 9, 9, 9))}, "lacks the classes"),
    ],
)
def test_what_cannot_be_distilled_is_refused_before_a_folder_is_taken(options, changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        tdcl.train(**options | changes, save_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_language_model_is_refused(job_of, trained):
    with pytest.raises(UserError, match="not for causal-lm"):
        tdcl.train(**job_of("causal-lm"), distil_from=str(trained.path))
