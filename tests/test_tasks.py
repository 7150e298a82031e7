"""The built-in tasks on local imitations of their hub repositories, and on files made in the releases' formats."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets
import huggingface_hub
import pytest
from helpers import load

import tdcl
from tdcl.resolve import resolve, resolve_beside
from tdcl.tables.export import write_table
from tdcl.tasks import massive, mldoc, pawsx, sib200, xcopa, xnli
from tdcl.testing import check_task


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def imitate(repository, configs, splits, columns, names=None):
    """A folder named as the repository answers to its id."""
    table = datasets.Dataset.from_dict(columns)
    table = table.cast_column("label", datasets.ClassLabel(names=names)) if names else table
    for config in configs:
        for split in splits:
            table.to_parquet(f"{repository}/{config}/{split}-00000-of-00001.parquet")
    entries = [
        {"config_name": config, "data_files": [{"split": split, "path": f"{config}/{split}-*"} for split in splits]}
        for config in configs
    ]
    Path(repository, "README.md").write_text(f"---\nconfigs: {json.dumps(entries)}\n---\n")


def names(split):
    return [split.label_names[label] for label in split.labels]


PAIRS = {"premise": ["a", "b", "c"], "hypothesis": ["d", "e", "f"]}
SIQA = {"context": ["So."], "question": ["Why?"], **{f"answer{letter}": [letter] for letter in "ABC"}, "label": ["3"]}
COPA = {"premise": ["It fell."], "question": ["cause"], "choice1": ["a"], "choice2": ["b"], "label": [1]}


def test_xnli_from_the_hub(cli, tiny):
    imitate("nyu-mll/multi_nli", ["default"], ["train"], PAIRS | {"label": [2, -1, 0]}, list(xnli.LABELS))
    imitate("facebook/xnli", xnli.LANGUAGES, ["validation", "test"], PAIRS | {"label": [0, 1, 2]}, list(xnli.LABELS))
    for language, label in {"de": 0, "es": 1, "fr": 2, "zh": 2}.items():  # so that no model scores alike in all
        for file in Path("facebook/xnli", language).iterdir():
            datasets.Dataset.from_dict(PAIRS | {"label": [xnli.LABELS[label]] * 3}).to_parquet(file)
    imitate(
        "pietrolesci/glue_diagnostics", ["default"], ["test"], PAIRS | {"label": [0, 0, 1]}, list(xnli.LABELS[::-1])
    )
    splits = load("xnli")
    assert (splits.train.ids, names(splits.train)) == (["0", "2"], ["contradiction", "entailment"])
    assert names(splits.tests["diagnostics"]) == ["contradiction", "contradiction", "neutral"]  # by name, not position

    result = cli("train", "--track-languages", task="xnli", model=tiny(), epochs=1, save_dir="run")
    results = tdcl.Run("run").results
    assert "left out 1 of 3 rows" in result.err and list(results["test"]) == [*xnli.LANGUAGES, "diagnostics"]
    accuracies = [results["test"][language]["accuracy"] for language in xnli.LANGUAGES]
    assert len(set(accuracies)) > 1 and results["zero_shot"] == pytest.approx(sum(accuracies) / 15)
    assert tdcl.Run("run").log("dev")[0]["language_mean"] == pytest.approx(results["zero_shot"])
    assert result.out.index("\nzh ") < result.out.index("\nzero-shot mean") < result.out.index("\ndiagnostics (OOD)")


def test_rte_from_the_hub():
    columns = {
        "sentence1": list(map(str, range(20))),
        "sentence2": ["b"] * 20,
        "label": [0, 1] * 10,
        "idx": list(range(20)),
    }
    imitate("nyu-mll/glue", ["rte"], ["train", "validation"], columns, ["entailment", "not_entailment"])
    splits = load("rte")
    assert (len(splits.train), len(splits.dev), names(splits.test["test"])[:2]) == (
        18,
        2,
        ["entailment", "not_entailment"],
    )
    assert len(load("rte", select_on_test=True).train) == 20


def test_pawsx_from_the_hub(caplog):
    caplog.set_level("INFO")
    columns = {"id": [1, 2], "sentence1": ["a", "NS"], "sentence2": ["b", "NS"], "label": [1, 0]}
    imitate("google-research-datasets/paws-x", pawsx.LANGUAGES, ["train", "validation", "test"], columns, ["0", "1"])
    splits = load("pawsx")
    assert list(splits.tests) == list(pawsx.LANGUAGES) and names(splits.tests["ko"]) == ["paraphrase", "different"]
    assert "kept 1 rows" in caplog.text and "without the test set twitter" in caplog.text

    Path("TwitterPPDB").mkdir()
    for name, content in (("sentence1", "a\nb\n"), ("sentence2", "c\nd\n"), ("labels", "0\n1\n")):
        Path(f"TwitterPPDB/{name}.txt").write_text(content)
    assert load("pawsx", twitter_file="TwitterPPDB/labels.txt").tests["twitter"].labels.tolist() == [0, 1]


def test_xcopa_from_the_hub():
    imitate("lighteval/siqa", ["default"], ["train"], SIQA)
    imitate("aps/super_glue", ["copa"], ["validation"], COPA, ["choice1", "choice2"])
    imitate("pkavumba/balanced-copa", ["default"], ["test"], COPA)
    imitate("cambridgeltl/xcopa", xcopa.LANGUAGES[1:], ["validation", "test"], COPA)
    choices = [{"label": list("ABCDE"), "text": list("vwxyz")}]
    imitate(
        "tau/commonsense_qa",
        ["default"],
        ["validation"],
        {"id": ["k"], "question": ["Q?"], "choices": choices, "answerKey": ["E"]},
    )
    splits = load("xcopa")
    assert (splits.train.content(0), splits.train.labels[0]) == (("So. Why?", "A", "B", "C"), 2)
    assert (splits.dev.content(0), splits.dev.labels[0]) == (("It fell. What was the cause?", "a", "b"), 1)
    assert [split.labels[0] for split in splits.tests.values()] == [1] * 12 + [4]


def test_sib200_from_the_hub():
    columns = {"index_id": [431, 7], "text": ["a", "b"], "category": ["geography", "science/technology"]}
    imitate("Davlan/sib200", sib200.LANGUAGES.values(), ["train", "validation", "test"], columns)
    splits = load("sib200")
    assert (splits.train.ids, names(splits.train), len(splits.languages)) == (["431", "7"], columns["category"], 8)


def massive_rows(language, ids):
    intents = [massive.LABELS[number % 2 - 1] for number in ids]
    return {"id": list(map(str, ids)), "text": [f"{language} {number}" for number in ids], "label": intents}


def test_massive_from_the_hub(monkeypatch):
    monkeypatch.setattr(massive.Massive, "languages", ["en", "zh"])
    configs, ids = ["en", "zh-CN"], {"train": [1, 2], "validation": [3], "test": [4]}
    imitate("mteb/amazon_massive_intent", configs, ids, massive_rows("", [0]))
    for config in configs:
        for split in ids:
            rows = massive_rows(config, ids[split])
            path = f"mteb/amazon_massive_intent/{config}/{split}-00000-of-00001.parquet"
            datasets.Dataset.from_dict(rows | {"label_text": rows["label"]}).to_parquet(path)
    splits = load("massive", unlabelled=True)
    assert (splits.train.ids, names(splits.train)) == (["1", "2"], ["alarm_query", "weather_query"])
    assert splits.languages["zh"].texts == ["zh-CN 4"] and splits.unlabelled.ids == ["zh:1", "zh:2"]


def test_massive_in_amazons_layout_gives_each_language_its_own_rows(caplog):
    caplog.set_level("INFO")
    Path("1.1/data").mkdir(parents=True)
    for language, locale in massive.LANGUAGES.items():
        rows = massive_rows(language, range(32))
        partitions = ["dev", "test", *["train"] * 30]
        intents = rows["label"] if language == "en" else [*rows["label"][:2], *["never read"] * 30]
        columns = {"id": rows["id"], "utt": rows["text"], "intent": intents, "partition": partitions}
        write_table(Path(f"1.1/data/{locale}.jsonl"), columns)
    splits = load("massive", data=".", unlabelled=True, max_train_examples=6, max_unlabelled=24)
    pool, others = splits.unlabelled, set(map(str, range(2, 32))) - set(splits.train.ids)
    assert len(splits.train.label_names) == 60 and splits.languages["sw"].texts == ["sw 1"]
    assert sorted(name.partition(":")[2] for name in pool.ids) == sorted(others)
    assert Counter(pool.groups) == dict.fromkeys(list(massive.LANGUAGES)[1:], 2)

    assert "They are translations" not in caplog.text
    assert len(load("massive", data=".", unlabelled=True).unlabelled) == 12 * 30
    assert "They are translations of the training rows" in caplog.text


def test_any_hub_dataset():
    imitate(
        "someone/reviews", ["short"], ["train", "validation"], {"body": ["a", "b"], "label": [1, 0]}, ["bad", "good"]
    )
    splits = load("custom", dataset="someone/reviews", dataset_config="short", text_columns="body")
    assert names(splits.train) == names(splits.dev) == ["good", "bad"]
    datasets.Dataset.from_dict({"body": ["c"], "label": [-1]}).cast_column(
        "label", datasets.ClassLabel(names=["x", "y"])
    ).to_parquet("hidden.parquet")
    assert (
        load("custom", dataset="someone/reviews", text_columns="body", test_file="hidden.parquet").test["test"].labels
        is None
    )


def test_multinlis_odd_labels():
    Path("multinli.train.en.tsv").write_text("premise\thypo\tlabel\na\tb\t-\nc\td\tcontradictory\n")
    Path("dev-en.tsv").write_text("a\tb\tneutral\n")
    train = load("xnli", data=".").train
    assert (train.ids, names(train)) == (["1"], ["contradiction"])


@pytest.mark.parametrize("spell", [lambda text: repr(text.encode()), str], ids=["python 3", "python 2"])
def test_mldoc(spell):
    texts = ["Zürich's bank", '"東京" stocks', "a \\ b"]
    content = "".join(f"{topic}\t{spell(text)}\n" for topic, text in zip(["MCAT", "CCAT", "GCAT"], texts, strict=True))
    for name in ("english.train.10000", "en.dev", *(f"{code}.test" for code in mldoc.LANGUAGES)):
        Path(name).write_text(content)
    splits = load("mldoc", data=".")
    assert (splits.train.texts, names(splits.train)) == (texts, ["MCAT", "CCAT", "GCAT"])
    assert len(splits.languages) == 8 and not splits.translated
    check_task("mldoc", data=".")


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("xnli", (7e-6, 32, 128, 10)),
        ("pawsx", (1e-5, 32, 128, 10)),
        ("xcopa", (7e-6, 8, 128, 10)),
        ("mldoc", (3e-5, 32, 256, 5)),
    ],
)
def test_the_papers_settings(task, expected):
    job = resolve_beside(
        *resolve({"task": "demo"}), {"task": task, "scheduler": "anneal", "difficulty": "cross-review"}
    )
    assert (job.training.lr, job.training.batch_size, job.training.max_length, job.training.epochs) == expected
    assert (job.training.model, job.curriculum.ranking) == ("FacebookAI/xlm-roberta-base", "global")
    assert job.difficulty_named("cross-review").config.num_shards == (5 if task == "mldoc" else 10)


def test_the_demo_has_all_three_kinds_and_clean_evaluation_sets():
    splits = load("demo")
    assert {name.partition("-")[0] for name in splits.train.ids} == {"easy", "ambiguous", "mislabelled"}
    assert not any(name.startswith("mislabelled") for name in splits.dev.ids + splits.test["test"].ids)
    check_task("demo")


@pytest.fixture
def hub(monkeypatch):
    """A hub on loopback that gives one status to everything."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(self.server.status)
            if self.server.status == 404:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda _: None)  # the client's retries
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [404, 429, 503])
def test_a_busy_hub_does_not_take_languages_out_of_the_mean(hub, caplog, status):
    hub.status = status
    imitate("lighteval/siqa", ["default"], ["train"], SIQA)
    imitate("aps/super_glue", ["copa"], ["validation"], COPA, ["choice1", "choice2"])
    imitate("pkavumba/balanced-copa", ["default"], ["test"], COPA)
    if status == 404:
        assert list(load("xcopa").languages) == ["en"] and "without the test languages et, ht" in caplog.text
    else:
        with pytest.raises(tdcl.UserError, match=r"cambridgeltl/xcopa et test .* try again"):
            load("xcopa")


def test_evaluating_needs_no_training_file(cli, tiny):
    for name in ("train", "dev", "test"):
        Path(f"{name}-en.tsv").write_text(f"{name}\tb\tneutral\nc\t{name}\tentailment\n")
    cli("train", task="xnli", data=".", model=tiny(), epochs=1, save_dir="xnli")
    columns = {"text_columns": ["0", "1"], "label_column": "2"}
    files = {f"{name}_file": f"{name}-en.tsv" for name in ("train", "dev", "test")}
    cli("train", task="custom", model=tiny(), epochs=1, save_dir="custom", **files, **columns)
    before = [cli("evaluate", run, *words).out for run in ("xnli", "custom") for words in ([], ["--split", "dev"])]
    Path("train-en.tsv").unlink()
    assert [
        cli("evaluate", run, *words).out for run in ("xnli", "custom") for words in ([], ["--split", "dev"])
    ] == before
