"""The main job, end to end."""

import csv
import json
import re
from pathlib import Path

import datasets
import numpy as np
import pandas
import pytest
import torch
import transformers
from helpers import snapshot, timeless_log, weights
from numpy.testing import assert_allclose, assert_array_equal

import tdcl
from tdcl.config.options import TrainingOptions
from tdcl.models import hardware
from tdcl.models.network import Network
from tdcl.tasks.demo import Demo
from tdcl.training.updater import Updater


@pytest.fixture(scope="module")
def student(small, tmp_path_factory):
    return tdcl.train(
        scheduler="compvar", curriculum_rule="paper", save_dir=tmp_path_factory.mktemp("student"), **small
    )


def demo_data(small):
    return Demo(Demo.Config(demo_size=small["demo_size"])).load(tdcl.DataOptions())


def test_the_command_prints_student_and_teacher_side_by_side(cli, small):
    first = cli("train", scheduler="compvar", difficulty="confidence", **small)
    assert re.search(r"teacher \(random\) +student \(compvar:confidence\)", first.out) and "synthetic" in first.out
    assert "of the budget, by --curriculum-rule short" in first.err and "\x1b" not in first.err
    (folder,) = Path("runs").glob("demo-compvar-*")
    before = snapshot(folder)
    again = cli("train", scheduler="compvar", log_interval=7, **small)
    assert again.out == first.out and "step" not in again.err and snapshot(folder) == before


def test_results_and_layout(student):
    results, teacher = student.results, tdcl.Run(student.path / "teacher")
    assert (results["format"], results["total_steps"], results["test"]["test"]["examples"]) == (3, 12, 50)
    assert results["curriculum_steps"] == -(-9 * teacher.results["best_step"] // 10)
    assert results["baseline"] == teacher.results and results["seconds"]["teacher"] > 0
    assert np.mean(student.predictions("test")["correct"]) == results["test"]["test"]["accuracy"]
    assert not list(student.path.rglob("checkpoint"))
    evaluations = student.log("dev")
    assert [entry["step"] for entry in evaluations] == [entry["step"] for entry in teacher.log("dev")]
    assert results["best_step"] == max(evaluations, key=lambda entry: entry["accuracy"])["step"]


def test_the_papers_rhythm_of_evaluation():
    def steps(size, **options):
        options = TrainingOptions(**options)
        return [step for step in range(1, options.last_step(size) + 1) if options.evaluates_after(step, size)]

    assert steps(32 * 35, max_steps=37) == [*range(3, 34, 3), 35, 36, 37]
    assert steps(392_702, epochs=1) == [*range(500, 12_001, 500), 12_272]


@pytest.mark.parametrize("scheduler", ["compvar", "annealvar"])
@pytest.mark.filterwarnings("ignore::tdcl.CurriculumWarning")
def test_the_examples_that_reach_the_loss_are_the_plans(small, student, tmp_path, monkeypatch, scheduler):
    rows_seen, labels_seen, collate, loss = [], [], Network.collate, torch.nn.functional.cross_entropy

    def watch_rows(self, data, rows):
        rows_seen.extend(rows.tolist() if self.training else [])
        return collate(self, data, rows)

    monkeypatch.setattr(Network, "collate", watch_rows)
    monkeypatch.setattr(
        torch.nn.functional, "cross_entropy", lambda x, y, **k: labels_seen.extend(y.tolist()) or loss(x, y, **k)
    )
    options = {"teacher": student.path / "teacher", "curriculum_steps": 7, "update_freq": 3, "seed": 5}
    run = tdcl.train(scheduler=scheduler, save_dir=tmp_path, **options, **small)
    plan = tdcl.make_plan(
        scheduler, run.scores, batch_size=16, total_steps=12, curriculum_steps=7, seed=5, ranking="per-class"
    )
    assert rows_seen == plan.batches(0, 12)[0].tolist()
    assert labels_seen == demo_data(small).train.labels[rows_seen].tolist()


def test_dynamics_are_the_training_passs_own_logits(small, tmp_path, monkeypatch):
    expected, update = np.zeros((3, 50, 4), np.float32), Updater.update

    def watch(self, step, batch, weights):
        outcome = update(self, step, batch, weights)
        expected[step // 4, batch] = outcome.observed
        return outcome

    monkeypatch.setattr(Updater, "update", watch)
    assert_array_equal(tdcl.train(save_dir=tmp_path, **small).dynamics.logits, expected)


def test_an_eval_pass_records_the_model_at_the_epochs_end_and_changes_no_weight(small, tmp_path):
    options = small | {"epochs": 1, "eval_interval": 100}
    run = tdcl.train(dynamics_pass="eval", save_dir=tmp_path / "eval", **options)
    plain = tdcl.train(save_dir=tmp_path / "train", **options)
    torch.testing.assert_close(weights(run.path), weights(plain.path), rtol=0, atol=0)
    classify = transformers.pipeline("text-classification", str(run.path / "best"), function_to_apply="none")
    expected = [answer["score"] for answer in classify(demo_data(small).train.texts)]
    assert_allclose(run.dynamics.logits[0].max(axis=1), expected, atol=1e-5)


def test_only_whole_epochs_count(small, tmp_path):
    assert tdcl.train(save_dir=tmp_path, max_steps=11, **small).dynamics.num_epochs == 2


def test_best_loads_in_a_plain_pipeline_and_predicts_label_names(student, small):
    classify = transformers.pipeline("text-classification", str(student.path / "best"))
    answers = [answer["label"] for answer in classify(demo_data(small).test["test"].texts)]
    assert answers == student.predictions("test")["prediction"]


def test_training_learns_and_low_confidence_finds_the_wrong_labels(small, tmp_path):
    run = tdcl.train(save_dir=tmp_path, **small | {"demo_size": 800, "epochs": 5, "eval_interval": 50})
    assert run.results["test"]["test"]["accuracy"] > 0.8
    hardest = run.scores["id"][np.argsort(run.scores["confidence"])[:60]]
    assert np.mean([name.startswith("mislabelled") for name in hardest]) > 0.8


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_dumped_scores_give_the_same_student(cli, small, student, suffix):
    cli("score", student.path, "-o", f"scores{suffix}")
    result = cli(
        "train", scheduler="compvar", curriculum_rule="paper", scores=f"scores{suffix}", save_dir="again", **small
    )
    assert "teacher (random)" in result.out and not Path("again/teacher").exists()
    assert timeless_log("again") == timeless_log(student.path)


def test_score_tables(cli, student):
    table = list(csv.DictReader(cli("score", student.path).out.splitlines()))
    assert list(table[0])[:5] == ["id", "label", "confidence", "variability", "correctness"] and len(table) == 50
    cli("score", student.path, "--per-epoch", "-o", "epochs.jsonl")
    epochs = [json.loads(line) for line in Path("epochs.jsonl").read_text().splitlines()]
    assert list(epochs[0]) == ["id", "epoch", "gold_probability", "correct"] and len(epochs) == 150
    assert np.mean([row["gold_probability"] for row in epochs[:3]]) == pytest.approx(float(table[0]["confidence"]))
    cli("score", student.path, cartography="export")
    exported = list(csv.DictReader(cli("score", "export/training_dynamics").out.splitlines()))
    assert [row["confidence"] for row in exported] == [row["confidence"] for row in table]


def test_score_trains_a_teacher_when_given_a_task(cli, small, student):
    cli("score", "-o", "scores.csv", "--per-epoch", save_dir="teacher", **small)
    assert timeless_log("teacher") == timeless_log(student.path / "teacher")
    assert "teacher (random)" in cli("train", scheduler="anneal", teacher="teacher", **small).out


def test_a_teacher_stopped_early_is_no_baseline(cli, small, student):
    options = small | {"scheduler": "comp", "curriculum_rule": "paper", "teacher_epochs": 2}
    result = cli("train", save_dir="run", **options)
    assert "no baseline" in result.out and "half of the budget" in result.err
    # It follows the full learning-rate schedule as far as it goes.
    assert_array_equal(tdcl.Run("run").dynamics.logits, student.dynamics.logits[:2])
    cli("train", teacher=student.path, save_dir="reused", **options)
    assert timeless_log("reused") == timeless_log("run")


def test_another_model_may_be_the_teacher(small, tiny, tmp_path):
    run = tdcl.train(scheduler="comp", teacher_model=tiny("roberta"), teacher_lr=1e-2, save_dir=tmp_path, **small)
    assert run.results["baseline"] is None
    assert tdcl.Run(tmp_path / "teacher").config["options"]["model"] == tiny("roberta")


@pytest.mark.parametrize("difficulty", ["length", "rarity", "perplexity"])
def test_some_metrics_need_no_teacher(small, tiny, tmp_path, difficulty):
    more = {"language_model": tiny("gpt2")} if difficulty == "perplexity" else {}
    run = tdcl.train(scheduler="comp", difficulty=difficulty, save_dir=tmp_path, **more, **small)
    assert list(run.scores) == ["id", "label", difficulty] and not (tmp_path / "teacher").exists()


def test_any_table_with_ids_and_numbers_can_rank(cli, small):
    rows = [f"{name},{number}\n" for number, name in enumerate(demo_data(small).train.ids)]
    Path("mine.csv").write_text("id,rating\n" + "".join(reversed(rows)))
    options = small | {"scheduler": "comp", "scores": "mine.csv", "difficulty": "rating", "ranking": "global"}
    assert "--easy" in cli("train", status=2, **options).err
    cli("plan", "-o", "batches.csv", easy="low", **options)
    first = [row["id"] for row in csv.DictReader(Path("batches.csv").read_text().splitlines()) if row["step"] == "1"]
    assert set(first) == set(demo_data(small).train.ids[:16])


def test_cross_review_counts_the_other_shards_teachers(cli, small):
    options = small | {"difficulty": "cross-review", "num_shards": 3, "teachers_dir": "teachers"}
    cli("train", scheduler="anneal", save_dir="run", **options)
    scores, shards = tdcl.Run("run").scores, [tdcl.Run(path) for path in Path("teachers").iterdir()]
    assert sorted(len(shard.dynamics) for shard in shards) == [16, 17, 17] and scores.levels == {"cross-review": 3}
    right = dict.fromkeys(scores.ids, 0)
    for shard in shards:
        table = shard.predictions("other-shards")
        assert sorted([*table["id"], *shard.dynamics.ids]) == sorted(scores.ids)
        for name, correct in zip(table["id"], table["correct"], strict=True):
            right[name] += correct
    assert scores["cross-review"].tolist() == list(right.values())
    assert "shard teacher" not in cli("train", scheduler="comp", **options).err


def test_plan_shows_stages_and_exposure_without_training(cli, small, student):
    out = cli("plan", scheduler="comp", teacher=student.path, drop_hardest=0.2, **small).out
    kept = int(re.search(r"Pruning keeps (\d+) of 50", out)[1])
    assert re.search(rf"in the whole run +{50 - kept} \(", out) and "class mix" in out and not Path("runs").exists()
    assert "stage 1" in cli("plan", scheduler="anneal", difficulty="length", **small).out
    assert "--teacher" in cli("plan", status=2, scheduler="comp", **small).err


def test_eval_repeats_the_runs_figures_and_predicts_for_new_files(cli, small, student):
    out = cli("evaluate", student.path, "--split", "dev", "test").out
    for split, expected in (
        ("dev", student.results["dev_accuracy"]),
        ("test", student.results["test"]["test"]["accuracy"]),
    ):
        assert re.search(rf"{split} +{100 * expected:.2f} .* 50$", out, re.MULTILINE)
    pandas.DataFrame({"body": demo_data(small).test["test"].texts}).to_csv("new.csv")
    assert (
        "n/a" in cli("evaluate", student.path / "best", "-o", "out.csv", test_file="new.csv", text_columns="body").out
    )
    assert pandas.read_csv("out.csv")["prediction"].tolist() == student.predictions("test")["prediction"]
    assert "no trained head" in cli("evaluate", small["model"], status=2, task="demo").err


def test_multiple_choice_with_other_numbers_of_choices_in_each_split(cli, tiny):
    for name, count in (("train", 3), ("dev", 2), ("test", 5)):
        rows = [{"text": f"q{n}", "options": list("abcde"[:count]), "label": "AB"[n % 2]} for n in range(10)]
        Path(f"{name}.json").write_text(json.dumps(rows))
    files = {f"{name}_file": f"{name}.json" for name in ("train", "dev", "test")}
    cli(
        "train",
        task="custom",
        choice_columns="options",
        model=tiny("xlm-roberta"),
        scheduler="compvar",
        epochs=2,
        save_dir="run",
        **files,
    )
    assert np.shape(tdcl.Run("run").dynamics.logits) == (2, 10, 3)
    cli("evaluate", "run", "-o", "out.csv", test_file="test.json")
    assert (
        pandas.read_csv("out.csv", dtype=str)["prediction"].tolist()
        == tdcl.Run("run").predictions("test")["prediction"]
    )


def test_a_frame_a_dataset_and_a_file_are_the_same_data(tiny, tmp_path):
    frame = pandas.DataFrame({"text": [f"rain {n}" for n in range(30)], "label": ["b", "a"] * 15})
    frame.to_csv(tmp_path / "data.csv")
    options = {"model": tiny(), "epochs": 2, "save_dir": tmp_path / "run"}
    run = tdcl.train(frame, test=frame, **options)
    dataset = datasets.Dataset.from_pandas(frame).class_encode_column("label")
    for data in (dataset, tmp_path / "data.csv"):
        assert tdcl.train(data, test=data, **options).results == run.results
    assert_array_equal(tdcl.score(dataset, test=dataset, **options)["confidence"], run.scores["confidence"])


def test_the_summary_counts_cut_texts_and_overlap(cli, tiny):
    Path("train.csv").write_text(f"text,label\n{'rain ' * 6},x\n{'rain ' * 7},y\nsnow,y\n")
    Path("dev.csv").write_text("text,label\nsnow,y\nfog,x\n")
    said = cli("train", task="custom", train_file="train.csv", dev_file="dev.csv", model=tiny(), max_length=8, epochs=1)
    assert re.search(r"train +3 +1 +train.csv\ndev +2 +0 +1 +dev.csv\n2 classes: y 66.7%, x 33.3%", said.err)
    assert "1 of the 2 dev rows are copies of training rows. Without them, it is" in said.out


def test_tensorboard_gets_loss_accuracy_and_pool_size(small, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = tdcl.train(
        scheduler="comp", difficulty="length", report_to="tensorboard", log_interval=1, save_dir=tmp_path, **small
    )
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for event, name in (("train", "loss"), ("train", "pool_size"), ("dev", "accuracy")):
        assert [point.value for point in board.Scalars(f"{event}/{name}")] == pytest.approx(
            [e[name] for e in run.log(event)]
        )


@pytest.mark.parametrize(
    ("device", "native", "expected"),
    [("cpu", True, "bf16"), ("cpu", False, "fp32"), ("cuda", True, "bf16"), ("cuda", False, "fp16")],
)
def test_auto_precision(monkeypatch, device, native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: native or including_emulation)
    assert hardware._best_precision(torch.device(device)) == expected
