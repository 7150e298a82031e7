"""Multi-label, regression, tags and language models: their mathematics, and the rest of tdcl with each."""

import json
import re
import warnings
from functools import cache

import numpy as np
import pyarrow.parquet
import pytest
import torch
import transformers
from helpers import labelled, load, objective_of, resolved, stock_batch, timeless_log, weights
from numpy.testing import assert_allclose
from scipy import stats
from seqeval.metrics import f1_score as entity_f1
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import tdcl
from tdcl import testing
from tdcl.metrics import METRICS
from tdcl.models.distributed import Processes
from tdcl.models.fast.families import make_network
from tdcl.models.hardware import Hardware
from tdcl.models.heads import fold_scale
from tdcl.models.loading import load_for_training, load_tokenizer
from tdcl.objectives import signals
from tdcl.objectives.multi_label import LabelSets
from tdcl.objectives.token_classification import Taggings
from tdcl.schedulers import SCHEDULERS
from tdcl.tables.export import write_table
from tdcl.training.updater import Updater

OBJECTIVES = ["multi-label", "regression", "token-classification", "causal-lm"]
each_objective = pytest.mark.parametrize("objective", OBJECTIVES)


@pytest.fixture(scope="module")
def job_of(job_of):
    """A barely trained model never ends its answer, so it gets little room."""
    return lambda name: job_of(name) | ({"max_new_tokens": 3} if name == "causal-lm" else {})


@pytest.fixture(scope="module")
def student(job_of, tmp_path_factory):
    """A finished run for each objective, which tests must leave as it is."""
    return cache(lambda name: tdcl.train(**job_of(name), scheduler="compvar", save_dir=tmp_path_factory.mktemp(name)))


@pytest.mark.parametrize(
    ("objective", "family", "fast"),
    [
        *((name, "bert", fast) for name in OBJECTIVES[:3] for fast in (True, False)),
        *(("token-classification", family, True) for family in ("roberta", "distilbert", "modernbert")),
        ("multi-label", "llama", False),
        *(("causal-lm", family, fast) for family in ("gpt2", "llama") for fast in (True, False)),
        ("causal-lm", "qwen3", True),
    ],
)
def test_loss_and_gradients_are_those_of_stock_transformers(job_of, tiny, monkeypatch, objective, family, fast):
    job, splits = resolved(**job_of(objective) | {"model": tiny(family, 0.0), "update_freq": 3})
    examples, name = splits.train, job.training.model
    kind, tokenizer = job.goal.objective, load_tokenizer(name)
    ours, theirs = (load_for_training(name, kind, examples, seed=1).model.eval() for _ in range(2))
    fold_scale(ours), fold_scale(theirs)
    expected = theirs(**stock_batch(objective, examples, tokenizer)).loss
    if objective == "regression":  # which learns in standard units
        expected = expected / np.var(examples.targets)
    expected.backward()

    data = kind.encode(examples, tokenizer, 64)
    network = make_network(ours, kind, data.tokens.ids, fast=fast)
    assert network.path == ("fast" if fast else "stock")
    monkeypatch.setattr("tdcl.inference.forward._TOKENS_PER_CPU_BATCH", 100)
    monkeypatch.setattr(Updater, "_step", lambda *_: None)
    updater = Updater(network, data, job.training, Hardware.choose("cpu", "fp32"), Processes())
    outcome = updater.update(0, np.arange(len(examples)))
    torch.testing.assert_close(outcome.loss, expected.detach(), rtol=1e-4, atol=1e-5)
    trimmed = ("word_embeddings.weight", "tok_embeddings.weight") if fast else ()
    gradients = {key: weight.grad for key, weight in ours.named_parameters() if not key.endswith(trimmed)}
    scale = max(float(gradient.abs().max()) for gradient in gradients.values())
    torch.testing.assert_close(
        gradients, {key: theirs.get_parameter(key).grad for key in gradients}, rtol=0, atol=2e-4 * scale
    )
    assert outcome.observed.shape == (len(examples), 3)


def test_with_one_label_the_signals_are_the_papers():
    logits, gold = torch.tensor([[0.3], [-1.2], [2.0]]), torch.tensor([[1.0], [1.0], [0.0]])
    two_classes = tdcl.Dynamics(
        ids=list("abc"), gold=np.array([1, 1, 0]), label_names="01", logits=[np.hstack([0 * logits, logits])]
    )
    loss, mistakes = torch.tensor(two_classes.loss[0]), torch.tensor([0.0, 1, 1])
    for found in (signals.of_label_sets(logits, gold), signals.of_tokens(loss, mistakes, torch.ones(3))):
        for name in signals.SIGNALS:
            assert_allclose(found[name], getattr(two_classes, name)[0], atol=1e-6)
    by_distance = signals.of_numbers(torch.tensor([5.0, 6, 7]), torch.full([3], 5.0), 2.0)
    assert_allclose(by_distance["gold_probability"], [1, 1 / 2, 1 / 16])
    assert by_distance["correct"].tolist() == [1, 1, 0]


def test_entity_f1_is_seqevals():
    rng, tags = np.random.default_rng(0), ["O", "O", *(f"{p}-{kind}" for p in "BIES" for kind in ("a", "b-c"))]
    for choices in (tags[:6], tags):
        gold = [rng.choice(choices, size).tolist() for size in rng.integers(1, 9, 200)]
        given = [[tag if rng.random() < 0.8 else str(rng.choice(choices)) for tag in row] for row in gold]
        found = Taggings.of(list(map(str, range(200))), given, gold)
        assert METRICS["entity-f1"]().compute(found) == pytest.approx(entity_f1(gold, given))
        assert METRICS["macro-f1"]().compute(found) == pytest.approx(entity_f1(gold, given, average="macro"))


def test_macro_f1_leaves_out_labels_that_are_neither_due_nor_given():
    gold, given = np.array([[[1, 1, 0, 0], [1, 0, 0, 0]], [[1, 1, 1, 0], [0, 0, 0, 0]]], bool)
    found = LabelSets(ids=["0", "1"], predicted=given, gold=gold, names=list("abcd"))
    assert METRICS["macro-f1"]().compute(found) == pytest.approx((2 / 3 + 1 + 0) / 3)


def test_the_stored_figures_are_scipys_and_scikit_learns(student):
    table, figures = student("regression").predictions("test"), student("regression").results["test"]["test"]["metrics"]
    pair = table["prediction"], table["label"]
    expected = {"spearman": stats.spearmanr(*pair)[0], "pearson": stats.pearsonr(*pair)[0]}
    assert figures == pytest.approx(expected | {"rmse": np.sqrt(np.mean(np.subtract(*pair) ** 2))})
    assert figures["rmse"] < 5  # of labels near 2,000

    run = student("multi-label")
    flags = MultiLabelBinarizer(classes=run.config["label_names"]).fit([])
    gold, given = (flags.transform(run.predictions("test")[column]) for column in ("label", "prediction"))
    for mean in ("micro", "macro"):
        assert run.results["test"]["test"]["metrics"][f"{mean}-f1"] == pytest.approx(
            f1_score(gold, given, average=mean)
        )


def test_the_threshold_is_the_best_on_dev(student, job_of):
    run, dev = student("multi-label"), job_of("multi-label")["dev_file"]
    table, names = tdcl.predict(run, dev, all_probabilities=True, precision="fp32"), run.config["label_names"]
    probabilities = np.transpose([table[f"probability:{name}"] for name in names])
    gold = MultiLabelBinarizer(classes=names).fit_transform(table["labels"])
    best = max(f1_score(gold, probabilities >= cut, average="micro") for cut in probabilities.ravel())
    assert run.results["dev"]["metrics"]["micro-f1"] == pytest.approx(best)


@each_objective
def test_the_saved_model_gives_the_runs_results_in_plain_transformers(student, job_of, objective):
    run, examples = student(objective), load(**job_of(objective)).test["test"]
    head = objective_of(job_of(objective)).head
    model = getattr(transformers, head).from_pretrained(run.path / "best")
    batch = stock_batch(objective, examples, transformers.AutoTokenizer.from_pretrained(run.path / "best"))
    with torch.no_grad():
        outputs, stored = model(**batch), run.predictions("test")
    if objective == "causal-lm":
        assert run.results["test"]["test"]["metrics"]["loss"] == pytest.approx(float(outputs.loss), abs=1e-5)
    elif objective == "regression":
        assert_allclose(outputs.logits[:, 0], stored["prediction"], atol=1e-3)
    elif objective == "multi-label":
        chosen = outputs.logits.sigmoid().numpy() >= model.config.tdcl["fitted"]["thresholds"]
        assert [[model.config.id2label[n] for n in np.flatnonzero(row)] for row in chosen] == stored["prediction"]
    else:
        tags = [
            row[labels >= 0].tolist() for row, labels in zip(outputs.logits.argmax(2), batch["labels"], strict=True)
        ]
        assert [[model.config.id2label[tag] for tag in row] for row in tags] == stored["prediction"]


@each_objective
def test_every_command_works_on_a_run(cli, student, job_of, objective):
    run, job = student(objective), job_of(objective)
    metric = run.config["best_metric"]["name"]
    assert run.dynamics.logits == []
    assert_allclose(run.scores["confidence"], run.dynamics.signals["gold_probability"].mean(0), atol=1e-6)
    assert_allclose(run.scores["loss"], run.dynamics.signals["loss"].mean(0), rtol=1e-5)

    cli("score", run.path, "--suspects", 3, "-o", "suspects.jsonl")
    with open("suspects.jsonl") as lines:
        assert [json.loads(line)["id"] for line in lines] == np.argsort(-run.scores["loss"])[:3].tolist()
    assert cli("score", run.path, "--per-epoch").out.startswith("id,epoch,loss,gold_probability,correct")
    cli("score", run.path, "-o", "scores.csv")
    for scheduler in SCHEDULERS:
        if SCHEDULERS[scheduler].__module__.startswith("tdcl.") and not SCHEDULERS[scheduler].needs_groups:
            with warnings.catch_warnings(action="ignore"):
                ranked = {"scores": "scores.csv", **({"difficulty": "loss"} if scheduler == "plateau" else {})}
                assert "times seen" in cli("plan", **job, scheduler=scheduler, **ranked).out

    figure = run.results["test"]["test"]["metrics"][metric] * (1 if metric == "loss" else 100)
    for model, options in ((run.path, {}), (run.path / "best", {"test_file": job["test_file"], "precision": "fp32"})):
        shown = re.search(r"^test +(\S+)", cli("evaluate", model, **options).out, re.MULTILINE)[1]
        assert float(shown) == pytest.approx(figure, abs=0.01)
    cli("predict", run.path, job["test_file"], "-o", "out.parquet", precision="fp32")
    table = pyarrow.parquet.read_table("out.parquet").to_pydict()
    if objective == "causal-lm":
        assert table == tdcl.predict(run, job["test_file"], precision="fp32")
    else:
        stored = run.predictions("test")["prediction"]
        given = list(map(sorted, table["prediction"])) if objective == "multi-label" else table["prediction"]
        assert given == (pytest.approx(stored) if objective == "regression" else stored)


@each_objective
def test_a_study_has_its_intervals_and_its_data_map(cli, job_of, tmp_path, objective):
    cli("study", "--schedulers", "annealvar", "--seeds", 1, 2, save_dir="study", **job_of(objective))
    gap = json.loads((tmp_path / "study/summary.json").read_text())["arms"]["annealvar"]["difference"]["test"]
    runs = [[tdcl.Run(tmp_path / f"study/{arm}/seed-{seed}") for seed in (1, 2)] for arm in ("annealvar", "random")]
    metric = runs[0][0].config["best_metric"]["name"]
    figures = np.array([[run.results["test"]["test"]["metrics"][metric] for run in arm] for arm in runs])
    assert gap["mean"] == pytest.approx(np.subtract(*figures).mean()) and gap["low"] < gap["mean"] < gap["high"]
    assert (tmp_path / "study/report/data-map.png").exists()
    assert "highest mean loss" in (tmp_path / "study/report.html").read_text()


@each_objective
def test_resuming_is_exact(job_of, student, interrupted, tmp_path, objective):
    job = job_of(objective) | {"scheduler": "compvar", "save_dir": tmp_path}
    interrupted(4, **job)
    interrupted(5 + 5, **job)  # the rest of the teacher, and part of the student
    run, expected = tdcl.train(**job), student(objective)
    torch.testing.assert_close(weights(run.path), weights(expected.path), rtol=0, atol=0)
    assert timeless_log(run.path) == timeless_log(expected.path)
    assert run.dynamics.digest() == expected.dynamics.digest()


@each_objective
def test_what_has_no_meaning_is_refused_or_noted(cli, job_of, student, objective):
    job = job_of(objective)
    assert "reads 'logits'" in cli("train", **job, scheduler="comp", difficulty="margin", status=2).err
    assert "Try --drop-hardest" in cli("train", **job, drop_suspects=True, status=2).err
    assert "needs classes" in cli("train", **job, class_weights="balanced", status=2).err
    assert "no meaning for" in cli("train", **job, best_metric="mcc", status=2).err
    said = cli("plan", **job, scheduler="comp", ranking="per-class", teacher=student(objective).path).err
    assert ("--ranking per-class has no effect" in said) == (objective == "causal-lm")
    assert "no rule for the order" in cli("plan", **job, scheduler="auto").out
    testing.check_objective(objective, **{name: value for name, value in job.items() if name != "objective"})


@pytest.mark.parametrize("objective", ["multi-label", "token-classification"])
def test_cross_review_counts_wholly_right_answers(job_of, tmp_path, objective):
    job = job_of(objective) | {"lr": 1e-2}
    scores = tdcl.score(**job, difficulty="cross-review", num_shards=2, save_dir=tmp_path)
    gold, right, partly_right = labelled(objective)["labels"], {}, 0
    items = set if objective == "multi-label" else lambda tags: set(enumerate(tags))
    for shard in "01":
        table = tdcl.Run(tmp_path / "shards" / shard).predictions("other-shards")
        for row, answer in zip(table["id"], table["prediction"], strict=True):
            right[row] = items(answer) == items(gold[row])
            partly_right += not right[row] and bool(items(answer) & items(gold[row]))
    assert scores["cross-review"].tolist() == [right[row] for row in range(len(gold))] and scores.classless
    assert any(right.values()) and partly_right


def test_a_long_sentence_has_every_word_tagged(student):
    words = [*(word for row in labelled("token-classification")["tokens"][:16] for word in row[:-1]), "\u200b"]
    parts = [words[start : start + 14] for start in range(0, len(words), 14)]  # a token each, and two special ones
    table = tdcl.predict(student("token-classification"), {"tokens": [words, *parts]}, max_length=16)
    (whole, *apart), entities = table["prediction"], table["entities"][0]
    assert len(whole) == len(words) and whole == [tag for tags in apart for tag in tags] and len(set(whole)) > 1
    assert [found["text"] for found in entities] == [word for word, tag in zip(words, whole, strict=True) if tag != "O"]


def test_every_layout_of_the_labels_gives_the_same_examples(tmp_path):
    def fingerprint(name, columns=None, **options):
        if columns:
            write_table(tmp_path / name, columns)
        return load("custom", train_file=tmp_path / name, dev_file=tmp_path / name, **options).train.fingerprint

    table, options = labelled("multi-label"), {"objective": "multi-label"}
    texts, names = {"text": table["text"]}, sorted({name for row in table["labels"] for name in row})
    flags = {name: [int(name in row) for row in table["labels"]] for name in names}
    assert {
        fingerprint("lists.csv", table, **options),
        fingerprint("pandas.csv", texts | {"labels": list(map(str, table["labels"]))}, **options),
        fingerprint(
            "joined.xlsx",
            texts | {"label": ["; ".join(row) for row in table["labels"]]},
            label_separator=";",
            **options,
        ),
        fingerprint("flags.tsv", texts | flags, label_column=names[::-1], **options),
    } == {fingerprint("lists.jsonl", table, **options)}

    table, options = labelled("token-classification"), {"objective": "token-classification"}
    sentences = [
        "".join(f"{word} NN {tag}\n" for word, tag in zip(*row, strict=True))
        for row in zip(*table.values(), strict=True)
    ]
    (tmp_path / "train.conll").write_text("\n".join(["-DOCSTART- -X- O\n", *sentences]))
    assert fingerprint("train.conll", **options) == fingerprint("tags.parquet", table, **options)


@pytest.mark.parametrize(
    ("objective", "change", "message"),
    [
        ("token-classification", {"labels": ["O"] * 30}, "line 3: the label column has 30 tags for"),
        ("regression", {"label": "high"}, "line 3: column 'label' holds 'high', not a plain number"),
        ("causal-lm", {"prompt": "a " * 80}, "line 3: it does not fit in 64 tokens"),
        ("causal-lm", {"response": " "}, "line 3: the label column is empty"),
        (
            "causal-lm",
            {"prompt": [{"role": "gpt", "content": "a"}]},
            "line 3: the row has the unknown role 'gpt'. Use one",
        ),
        ("multi-label", {"labels": [{"a": "b"}]}, "line 3: column 'label' holds"),
    ],
)
def test_a_bad_row_is_named_with_its_remedy(cli, job_of, tmp_path, objective, change, message):
    table = labelled(objective)
    for name, cell in change.items():
        table[name][2] = cell
    write_table(tmp_path / "bad.jsonl", table)
    assert message in cli("train", **job_of(objective) | {"train_file": "bad.jsonl"}, status=2).err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("objective", "columns"),
    [("multi-label", ["text", "labels"]), ("token-classification", ["tokens", "labels"])],
)
def test_another_objectives_labels_name_its_flag(cli, job_of, objective, columns):
    options = {"task": "custom", "text_columns": columns[0], "label_column": columns[1]}
    assert (
        f"--objective {objective}" in cli("plan", **options, train_file=job_of(objective)["train_file"], status=2).err
    )


def test_several_label_columns_are_one_flag(cli, tmp_path):
    write_table(tmp_path / "a.csv", {"text": list("abcdefghijklmnopqrst"), "x": [0, 1] * 10, "y": [1, 1, 0, 0] * 5})
    words = ("--task", "custom", "--train-file", "a.csv", "--label-column", "x", "y")
    assert "on 18 examples" in cli("plan", *words, objective="multi-label").out
    assert "pass --objective multi-label" in cli("plan", *words, status=2).err


def test_numbers_as_spreadsheets_save_them():
    table = {"text": list("abcd"), "label": ["3,5", "\N{MINUS SIGN}1", "2E+00", "4.5"]}
    assert load("custom", train_file=table, dev_file=table, objective="regression").train.targets == [3.5, -1, 2, 4.5]
    table = {"text": list("ab"), "x": ["1E+00", "0.0"], "y": ["", "TRUE"]}
    flags = load("custom", train_file=table, dev_file=table, objective="multi-label", label_column=["x", "y"])
    assert flags.train.targets == [["x"], ["y"]]
