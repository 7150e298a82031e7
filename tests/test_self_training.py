"""--unlabelled: a model learns from its own guesses, round by round."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from helpers import foreign, tickets, weights

import tdcl
from tdcl import Examples
from tdcl.data.languages import are_foreign
from tdcl.data.soft_labels import SoftLabels
from tdcl.data.tokens import Tokens
from tdcl.errors import UserError
from tdcl.inference.balancing import balanced
from tdcl.resolve import resolve
from tdcl.stages.choose_settings import choose_for_rounds
from tdcl.stages.rounds import Round
from tdcl.stages.runner import stages_of
from tdcl.tables.export import write_table


def same_weights(run, other):
    ours = weights(run.path)
    return all(torch.equal(ours[name], tensor) for name, tensor in weights(other.path).items())


@pytest.fixture(scope="module")
def options(uneven, tmp_path_factory):
    pool = tmp_path_factory.mktemp("pool") / "other.csv"
    write_table(pool, {"text": foreign(0, 48)})
    return uneven | {"unlabelled": [pool], "rounds": 2}


@pytest.fixture(scope="module")
def taught(options, tmp_path_factory):
    return tdcl.train(**options, save_dir=tmp_path_factory.mktemp("taught"))


def test_the_teacher_is_the_run_without_the_pool_and_its_cost_counts(taught, trained):
    teacher, results = taught.baseline, taught.outcome
    assert same_weights(teacher, trained) and not same_weights(taught, trained)
    assert results.baseline.tests["test"].metrics == trained.outcome.tests["test"].metrics
    assert results.self_training.steps == trained.outcome.total_steps + 2 * 5 and results.best_step == 5
    assert results.seconds.teacher > tdcl.Run(taught.path / "round-1").seconds.total > teacher.seconds.total
    assert results.dev.examples == 124 and len(taught.guesses["guessed_label"]) == 48
    assert not (taught.path / "round-1/best").exists()


@pytest.mark.parametrize("step", [2, 7])
def test_a_kill_in_either_round_resumes_exactly(step, taught, trained, options, interrupted, tmp_path):
    options = options | {"teacher": str(trained.path), "save_dir": tmp_path}
    interrupted(step, **options)
    assert same_weights(tdcl.train(**options), taught)


def test_an_edited_pool_or_teacher_is_noticed(taught, trained, options, interrupted, tmp_path):
    with pytest.raises(UserError, match="the data of --unlabelled was 48 examples"):
        tdcl.train(**options | {"unlabelled": [{"text": foreign(1, 48)}]}, save_dir=taught.path)
    teacher = shutil.copytree(trained.path, tmp_path / "teacher")
    options = options | {"teacher": str(teacher), "save_dir": tmp_path / "run"}
    interrupted(2, **options)
    shutil.copy(taught.path / "best/model.safetensors", teacher / "best")
    with pytest.raises(UserError, match="the files of --teacher have changed"):
        tdcl.train(**options)


def test_a_killed_runs_guesses_never_serve_another(trained, options, monkeypatch, tmp_path):
    options = options | {"teacher": str(trained.path), "save_dir": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Round, "run", lambda *_: 1 / 0)
        tdcl.train(**options)
    with pytest.raises(UserError, match="holds a different run"):
        tdcl.train(**options, data_seed=1)


def test_a_scheduler_orders_a_round_by_its_guesses(trained, options, tmp_path):
    changes = {"scheduler": "compvar", "teacher": str(trained.path), "rounds": 1, "log_interval": 1}
    changes |= {"ranking": "per-group", "curriculum_steps": 3}
    run = tdcl.train(**options | changes, save_dir=tmp_path)
    assert [line["pool_size"] for line in run.log("train")] == [16, 42, 59, 72, 72]
    scores = tdcl.read_scores(tmp_path / "scores-1.parquet")
    assert len(scores.ids) == 72 and scores["variability"].min() > 0


def test_each_round_has_new_rows_of_a_large_group_and_a_third_of_real_labels(options):
    job, splits = resolve(options | {"unlabelled": [{"text": foreign(0, 900)}, {"text": foreign(1, 150, "vwy019")}]})
    guessing = [stage for stage in stages_of(job, splits) if stage.name.startswith("pool-")]
    first, second = (set(stage.rows.ids) for stage in guessing)
    assert first | second == set(splits.unlabelled.ids) and len(first & second) == 150
    rows = guessing[0].splits_from(SoftLabels.certain(np.zeros(len(first), int), 3)).train
    assert np.mean(rows.guessed) == pytest.approx(2 / 3, abs=0.002)
    assert set(rows.without_guesses.texts) == set(splits.train.texts)


def test_balancing_spreads_a_pile_within_its_group_and_only_as_far_as_the_model_doubts():
    leaning = np.linspace(0.4, 0.8, 200)
    first = np.concatenate([leaning, 1 - leaning, np.full(200, 0.99)])
    guesses = SoftLabels.of(np.column_stack([first, 1 - first]))
    piled, opposite, sure = np.split(balanced(guesses, np.split(np.arange(600), 3), np.full(2, 0.5)).dense()[:, 0], 3)
    assert [piled.mean(), opposite.mean()] == pytest.approx([0.5, 0.5], abs=1e-4) and (np.diff(piled) > 0).all()
    assert sure == pytest.approx(99**2 / (99**2 + np.exp(2 * 4 * 0.01)), abs=1e-6)


def test_thinning_leaves_out_its_share_of_the_ordinary_tokens():
    thinned = Tokens.of([[0, *range(10, 110), 2]] * 50 + [[7]] * 9).thinned(0.15, [0], seed=1)
    *texts, last = np.split(thinned.ids, thinned.offsets[1:-1])
    assert all(ids[0] == 0 and ids[-1] == 2 and (np.diff(ids[:-1]) > 0).all() for ids in texts[:50])
    assert np.mean([len(ids) - 2 for ids in texts[:50]]) == pytest.approx(85, abs=2)
    assert [ids.tolist() for ids in (*texts[50:], last)] == [[7]] * 9


def test_dev_judges_a_pool_in_its_own_language(trained, options, tmp_path):
    pool = [{"text": tickets(8)["text"]}]
    run = tdcl.train(
        **options | {"unlabelled": pool, "lr": 100.0, "rounds": 1}, teacher=trained.path, save_dir=tmp_path
    )
    assert run.outcome.self_training.kept_rounds == 0
    assert run.predictions("test")["prediction"] == trained.predictions("test")["prediction"]


def test_auto_takes_other_languages_first_and_its_own_only_where_dev_can_judge(uneven):
    def stages(**changes):
        return stages_of(*resolve(uneven | {"scheduler": "auto"} | changes))

    own, other = {"text": tickets(8)["text"]}, {"text": foreign(0, 120)}
    assert stages(unlabelled=[own])[-1].describe().hash == stages()[-1].describe().hash
    assert sorted(stages(unlabelled=[own, other])[-1].splits.unlabelled.texts) == sorted(set(other["text"]))
    many, large_dev = {"text": [f"{text} {row}" for row in range(40) for text in own["text"]]}, tickets(1, (150, 99, 9))
    assert stages(unlabelled=[many])[-1].splits.unlabelled is None
    assert stages(unlabelled=[own], dev_file=large_dev)[-1].splits.unlabelled is None
    last = stages(unlabelled=[many], dev_file=large_dev)[-1]
    assert len(last.splits.unlabelled) == 3000 and last.dev_judges
    assert len(stages(unlabelled=[many], dev_file=large_dev, max_unlabelled=3500)[-1].splits.unlabelled) == 3500


def test_the_rounds_keep_what_auto_chose_and_the_teacher_can_read_its_blank_labels(uneven, cli):
    rows = tickets(0)
    write_table(Path("few.csv"), {"text": [*rows["text"], *foreign(0, 30)], "label": [*rows["label"], *[""] * 30]})
    flags = {name: uneven[name] for name in ("model", "precision", "device")}
    run = tdcl.train("few.csv", unlabelled=True, scheduler="auto", rounds=1, epochs=1, save_dir="run", **flags)
    chosen = run.baseline.config["recipe"]
    assert run.config["recipe"] == {"lr": chosen["lr"], "class_weights": "balanced", "best_metric": "macro-f1"}
    assert run.record.best_metric.name == "macro-f1" and "dev" in cli("evaluate", "run/teacher", split="dev").out


def test_rounds_in_a_short_runs_own_language_get_a_gentler_rate(uneven, tiny, tmp_path):
    transformers.AutoConfig.from_pretrained(tiny(), hidden_size=384, num_hidden_layers=6).save_pretrained(tmp_path)
    job, _ = resolve({"train_file": uneven["train_file"], "model": str(tmp_path)})

    def rate(accuracy, **language):
        record, dev = SimpleNamespace(choice={"lr": 3e-4, "max_steps": 40}), SimpleNamespace(metrics=accuracy)
        teacher = SimpleNamespace(record=record, outcome=SimpleNamespace(dev=dev))
        return choose_for_rounds(job, teacher, **language).options["lr"]

    assert rate({"accuracy": 0.8}, in_own_language=True) == 1e-4
    assert rate({"accuracy": 0.6}, in_own_language=True) == rate({"accuracy": 0.8}, in_own_language=False) == 3e-4


def test_real_languages_are_told_from_other_subjects(datasets_dir):
    def texts(name):
        return resolve({"train_file": datasets_dir / name, "model": "never-loaded"})[1].dev

    english, others = texts("massive/en/dev.csv"), ["noisy/agnews_weak/dev.csv", "massive/en/test.csv"]
    others += [f"massive/{code}/dev.csv" for code in ("de", "fr", "zh")]
    found = [are_foreign(Examples(texts=texts(name).texts), english).all() for name in others]
    assert found == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scheduler": "comp", "teacher_epochs": 1}, "--teacher-epochs cannot go with --unlabelled"),
        ({"scheduler": "comp", "difficulty": "suspicion"}, "cannot rank guessed"),
        ({"model": "another", "teacher": True}, "this run's model is another"),
        ({"unlabelled": None}, "--rounds counts"),
        ({"unlabelled": [{"text": ["你好 世界"]}]}, "cannot read"),
        ({"max_train_examples": 100, "teacher": True}, "had other training or dev rows"),
    ],
)
def test_refusals_come_before_any_folder(changes, message, options, trained, tmp_path):
    changes = changes | ({"teacher": trained.path} if "teacher" in changes else {})
    with pytest.raises(UserError, match=message):
        tdcl.train(**options | changes, save_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
