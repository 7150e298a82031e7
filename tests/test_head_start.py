"""The head start, and the settings that auto chooses."""

import csv
import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import classifier, tickets, timeless_log, weights
from sklearn.linear_model import LogisticRegression

import tdcl
from tdcl.frozen import embed as vectors
from tdcl.frozen import linear_head as head_start
from tdcl.models.heads import output_layer
from tdcl.models.pooling import add_pooling_layer, has_pooling_layer, pass_through
from tdcl.resolve import resolve, resolve_beside
from tdcl.runs.records import TeacherRecord
from tdcl.schedulers.choose_order import choose_options
from tdcl.stages import choose_settings as settings
from tdcl.tables.export import write_table
from tdcl.training import interrupts as signals


@pytest.fixture
def open_flags(uneven):
    """The uneven files, with every setting left to auto."""
    return {name: value for name, value in uneven.items() if name not in ("epochs", "eval_interval", "lr")}


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "mpnet"])
def test_the_pooling_layer_puts_the_mean_where_the_head_reads_it(tiny, family):
    model = classifier(tiny(family), ["a", "b"]).eval()
    if family == "mpnet":  # whose bias by position makes the mean uneven
        model.base_model.encoder.relative_attention_bias.weight.data.zero_()
    inputs = transformers.AutoTokenizer.from_pretrained(tiny(family))(
        ["bread", "rain and snow"], padding=True, return_tensors="pt"
    )
    mask = inputs["attention_mask"][..., None]
    mean = (model.base_model(**inputs)[0] * mask).sum(1) / mask.sum(1)
    expected = pass_through(model, mean.detach())
    output_layer(model).register_forward_hook(lambda _, inputs, __: inputs[0])
    assert not has_pooling_layer(model)
    add_pooling_layer(model)
    first = model.base_model(**inputs)[0][:, 0]
    assert has_pooling_layer(model) and torch.allclose(first, torch.nn.functional.layer_norm(mean, [32]), atol=0.1)
    assert torch.allclose(model(**inputs).logits, expected, atol=0.1) and expected.std() > 0.3


def test_the_regression_is_scikit_learns(monkeypatch):
    monkeypatch.setattr("tdcl.frozen.linear_fit._ROWS_PER_PART", 64)
    rng = np.random.default_rng(0)
    features, counts = rng.normal(size=(200, 5)).astype(np.float32), rng.random(200).astype(np.float32)
    labels = (features[:, :4] + rng.normal(size=(200, 4))).argmax(axis=1)
    tensors = map(torch.from_numpy, (features, np.eye(4, dtype=np.float32)[labels], counts))
    weight, *_ = head_start.logistic_regression(*tensors, has_bias=True)
    assert np.allclose(weight, LogisticRegression(C=1, tol=1e-8).fit(features, labels, counts).coef_, atol=0.01)


def test_a_tie_with_the_start_goes_to_the_first_trained_model(uneven, tmp_path):
    run = tdcl.train(**uneven | {"lr": 1e-9, "max_steps": 2, "eval_interval": 1}, head_start=True, save_dir=tmp_path)
    assert len({line["accuracy"] for line in run.log("dev")}) == 1 and run.outcome.best_step == 1


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "distilbert", "mpnet", "modernbert", "gpt2"])
def test_training_never_ends_below_the_start_and_the_model_is_plain(cli, uneven, tiny, family):
    options = uneven | {"model": tiny(family), "lr": 100.0, "max_steps": 2}
    printed = cli("train", head_start=True, save_dir="run", **options).out
    run = tdcl.Run("run")
    start = run.log("dev")[0]
    assert start["step"] == run.results["best_step"] == 0 and "did not beat the head start" in printed
    assert run.results["dev_accuracy"] == start["accuracy"] > 0.65

    model = transformers.AutoModelForSequenceClassification.from_pretrained("run/best")
    inputs = transformers.AutoTokenizer.from_pretrained("run/best")(
        tickets(2)["text"], padding=True, return_tensors="pt"
    )
    answers = [model.config.id2label[number] for number in model(**inputs).logits.argmax(1).tolist()]
    assert answers == list(run.predictions("test")["prediction"])


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_a_start_that_is_still_the_best_survives_a_stop(cli, uneven, tiny, monkeypatch, family):
    options = uneven | {"model": tiny(family), "head_start": True, "lr": 1.0, "epochs": 1}
    cli("train", save_dir="whole", **options)
    with monkeypatch.context() as patch:
        patch.setattr(signals.Requests, "take", lambda _: 15)
        cli("train", save_dir="stopped", status=143, **options)
    assert "resuming after step 1" in cli("train", save_dir="stopped", **options).err
    assert timeless_log("whole") == timeless_log("stopped")
    assert all(torch.equal(tensor, weights("stopped")[name]) for name, tensor in weights("whole").items())


def test_auto_probes_t5_through_its_encoder(uneven, tiny, tmp_path):
    run = tdcl.train(**uneven | {"model": tiny("t5"), "max_steps": 1}, scheduler="auto", save_dir=tmp_path)
    assert run.scores.teacher_accuracy > 0.8


def test_a_head_start_needs_classes(cli, tiny):
    Path("rows.csv").write_text("text,a,b,label\n" + "".join(f"q{row},x,y,{row % 2}\n" for row in range(20)))
    options = {"task": "custom", "train_file": "rows.csv", "choice_columns": ["a", "b"], "model": tiny()}
    assert "--head-start needs classes" in cli("train", head_start=True, status=2, **options).err
    cli("train", scheduler="auto", epochs=1, save_dir="run", **options)
    assert tdcl.Run("run").config["recipe"] == {"scheduler": "random"}


def test_auto_chooses_what_is_left_open_and_embeds_once(cli, open_flags, monkeypatch):
    sizes, embed = [], vectors.embed

    def counting(model, tokens, hardware):
        sizes.append(len(tokens))
        return embed(model, tokens, hardware)

    monkeypatch.setattr(vectors, "embed", counting)
    monkeypatch.setattr(head_start, "embed", counting)
    printed = cli("train", scheduler="auto", save_dir="auto", **open_flags).out
    assert sizes == [124, 3]
    run = tdcl.Run("auto")
    chosen = {"head_start": True, "max_steps": 40, "class_weights": "balanced", "best_metric": "macro-f1", "lr": 1e-3}
    assert chosen.items() <= run.config["recipe"].items() and run.results["total_steps"] == 40
    assert run.config["best_metric"]["name"] == "macro-f1" and [line["step"] for line in run.log("dev")] == [0, 40]
    assert run.results["dev"]["metrics"]["macro-f1"] >= run.log("dev")[0]["macro-f1"]

    cli("train", *shlex.split(printed.partition("auto chose:")[2].splitlines()[0]), save_dir="plain", **open_flags)
    assert timeless_log("auto") == timeless_log("plain")


def test_a_flag_that_is_given_at_its_default_binds_auto_and_makes_another_run(cli, open_flags):
    options = open_flags | {"scheduler": "auto", "max_steps": 2}
    free = tdcl.train(best_metric=None, **options)
    bound = tdcl.train(class_weights="none", head_start=False, lr=1e-4, **options)
    assert free.path != bound.path and {"head_start", "best_metric"} <= free.config["recipe"].keys()
    assert {"head_start", "class_weights", "best_metric", "lr", "epochs"}.isdisjoint(bound.config["recipe"])
    assert "free to choose" in cli("train", head_start=False, save_dir=free.path, status=2, **options).err


def test_auto_keeps_a_trained_head(cli, open_flags, trained):
    run = tdcl.train(**open_flags | {"model": trained.path / "best", "scheduler": "auto", "max_steps": 2})
    assert "head_start" not in run.config["recipe"]


def test_auto_lists_the_rows_that_it_drops(cli, small):
    cli("train", scheduler="auto", save_dir="run", **small | {"demo_size": 400, "max_steps": 2})
    run = tdcl.Run("run")
    with Path("run/dropped.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["id"] for row in rows] == run.scores["id"][run.scores["suspicion"] > 0.5].tolist() != []
    assert list(rows[0])[:3] == ["id", "text", "label"]


def test_a_study_parts_the_order_from_the_start_and_the_settings(cli, open_flags):
    printed = cli("study", schedulers="auto", seeds=[1, 2], epochs=1, save_dir="study", **open_flags).out
    arms = json.loads(Path("study/summary.json").read_text())["arms"]
    tuned = "random --recipe tuned"
    assert (arms["auto"]["baseline"], arms[tuned]["baseline"]) == (tuned, "random")
    assert arms["auto"]["difference"]["test"]["mean"] == 0 and not arms["auto"]["also_differs_in"]
    assert "--head-start" in arms[tuned]["differs_only_in"] and "this is the effect of" in printed


def test_a_study_whose_auto_chose_only_the_order_goes_on_in_that_way(cli, open_flags):
    options = open_flags | {"schedulers": "auto", "max_steps": 2, "save_dir": "study"}
    cli("study", seeds=1, **options)
    path = Path("study/auto/seed-1/config.json")
    config = json.loads(path.read_text())
    del config["inputs"]["left_open"]
    path.write_text(json.dumps(config | {"recipe": {"scheduler": "random"}}))
    path.with_name("choice.json").unlink()
    cli("study", seeds=[1, 2], **options)
    assert tdcl.Run("study/auto/seed-2").config["recipe"] == {"scheduler": "random"}
    assert json.loads(Path("study/summary.json").read_text())["arms"]["auto"]["baseline"] == "random"


@pytest.mark.parametrize(
    ("draws", "has_head_start", "expected"), [(99, True, "importance"), (100, True, "random"), (99, False, "random")]
)
def test_auto_takes_importance_only_for_a_short_run_from_a_head_start(draws, has_head_start, expected):
    scores = {"label": np.arange(100) % 2, "correctness": np.full(100, 5), "suspicion": np.zeros(100)}
    assert choose_options(scores, draws, has_head_start=has_head_start).options["scheduler"] == expected


def chosen(model, labels, *, is_right=True, is_probe=True, task="custom", pairs=None, **flags):
    names = list(map(str, np.unique(labels)))
    examples = tdcl.Examples(texts=["x"] * len(labels), pairs=pairs, labels=labels, label_names=names)
    correctness = 5 * np.broadcast_to(is_right, len(labels))
    scores = tdcl.Scores.for_examples(examples).with_column("correctness", correctness, easy="high", levels=6)
    scores = replace(scores, teacher=TeacherRecord(identity={"teacher_probe": is_probe}).to_json())
    demo, _ = resolve({"task": "demo", "demo_size": 8})
    job = resolve_beside(
        demo, tdcl.Splits(train=examples, dev=examples), {"task": task, "scheduler": "auto", "model": model, **flags}
    )
    return settings.choose_settings(job, examples, scores).options


ROWS = np.arange(6400)


@pytest.mark.parametrize(
    ("size", "changes", "steps"),
    [
        (6400, {"is_right": ROWS % 8 > 0}, 75),
        (6400, {"is_right": ROWS % 2 > 0}, 300),
        (6400, {"is_right": ROWS % 2 > 0, "batch_size": 64}, 150),
        (640, {"is_right": ROWS[:640] % 2 > 0}, 96),
        (6400, {}, 40),
        (20, {}, 20),
        (6400, {"is_probe": False}, None),
        (6400, {"teacher_model": "another"}, None),
        (6400, {"head_start": False}, None),
        (6400, {"lora_rank": 2}, None),
        (6400, {"epochs": 5}, None),
        (6400, {"task": "xnli"}, None),
    ],
)
def test_a_start_from_the_probe_gets_three_draws_for_each_of_its_mistakes(tiny, size, changes, steps):
    options = chosen(tiny(), ROWS[:size] % 4, **changes)
    assert options.get("max_steps") == steps and ("dropout" in options) == (steps is not None)


def test_pairs_that_the_probe_cannot_learn_get_no_start_and_whole_epochs(tiny):
    easy, hard = (chosen(tiny(), ROWS % 4, pairs=["y"] * len(ROWS), is_right=ROWS % every > 0) for every in (8, 2))
    assert {"head_start", "max_steps"} <= easy.keys() - hard.keys() and hard["epochs"] == 3
    assert hard["dropout"] is False


@pytest.mark.parametrize("own", [{"epochs": 3}, {"lora_rank": 2}])
def test_hard_pairs_keep_their_dropout_with_a_given_budget_or_adapters(tiny, own):
    assert "dropout" not in chosen(tiny(), ROWS % 4, pairs=["y"] * len(ROWS), is_right=ROWS % 2 > 0, **own)


def test_a_short_run_freezes_the_lowest_third_unless_told_otherwise_or_given_hard_pairs(tiny, tmp_path):
    transformers.AutoConfig.from_pretrained(tiny(), num_hidden_layers=6).save_pretrained(tmp_path)
    assert chosen(str(tmp_path), ROWS % 4)["frozen_layers"] == 2
    assert {"frozen_layers", "dropout"}.isdisjoint(chosen(str(tmp_path), ROWS % 4, frozen_layers=0, dropout=True))
    assert "frozen_layers" not in chosen(str(tmp_path), ROWS % 4, pairs=["y"] * len(ROWS), is_right=ROWS % 2 > 0)


def test_dev_is_evaluated_once_an_epoch_but_in_the_papers_tasks(tiny):
    assert chosen(tiny(), ROWS % 4, head_start=False)["eval_interval"] == 200
    assert "eval_interval" not in chosen(tiny(), ROWS % 4, task="xnli")


def test_a_short_run_says_why_and_its_flags_repeat_it(cli, tiny):
    write_table(Path("rows.csv"), tickets(0, (200, 200)))
    options = {"train_file": "rows.csv", "model": tiny(), "precision": "fp32", "device": "cpu", "batch_size": 4}
    result = cli("train", scheduler="auto", save_dir="auto", **options)
    assert "The 40 steps pass once over 160 of 360 examples" in result.err and "try --epochs 3" in result.err
    assert "never be seen" not in result.err
    assert [line["step"] for line in tdcl.Run("auto").log("dev")] == [0, 40]
    cli("train", *shlex.split(result.out.partition("auto chose:")[2].splitlines()[0]), save_dir="plain", **options)
    assert timeless_log("auto") == timeless_log("plain")
