"""What --unlabelled reads, keeps out and samples."""

import gzip
from collections import Counter
from dataclasses import replace
from pathlib import Path

import datasets
import pandas
import pytest
from helpers import labelled, load, resolved

import tdcl
from tdcl.config.fields import as_flags
from tdcl.errors import UserError
from tdcl.tables import chunks
from tdcl.tables.export import write_table
from tdcl.tasks.demo import Demo
from tdcl_cli.parsing import Parser, parse_job

TRAIN = {"text": [f"row {number}" for number in range(20)], "label": ["a", "b"] * 10}
DEV = {"text": ["dev one", "dev two"], "label": ["a", "b"]}


@pytest.fixture(autouse=True)
def in_small_chunks(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(chunks, "_ROWS_PER_CHUNK", 3)
    caplog.set_level("INFO")


def pool_of(unlabelled, **options):
    return load("custom", **{"train_file": TRAIN, "dev_file": DEV, "unlabelled": unlabelled, **options}).unlabelled


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(content) if isinstance(content, str) else write_table(Path(name), content)
    return name


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_any_table_is_read_without_its_labels(suffix):
    rows = {"id": list("vwxyz"), "text": ["one", " ", "three", "four", "five"], "label": ["unknown"] * 5}
    pool = pool_of(saved(f"more.{suffix}", rows))
    assert (pool.texts, pool.ids) == (["one", "three", "four", "five"], ["more:v", "more:x", "more:y", "more:z"])
    assert not pool.is_labelled and pool.label_names == ["a", "b"] and pool.groups == ["more"] * 4
    assert pool.place(3) == f"more.{suffix}, " + {"jsonl": "line 5", "parquet": "row 4"}.get(suffix, "line 6")


def test_each_line_of_a_text_file_is_a_text():
    lines = ["text", 'say "hi', "a, b\tc", "text, me"]
    assert pool_of(saved("a.txt", "\n\n".join(lines))).lines == [1, 3, 5, 7]
    Path("b.txt.gz").write_bytes(gzip.compress("\r\n".join(lines[::-1]).encode()))
    assert pool_of("a.txt").texts == lines == pool_of("b.txt.gz").texts[::-1]
    assert pool_of(saved("table.txt", "label\ttext\na\tone\n")).texts == ["one"]
    assert pool_of(saved("list.json", '["one", "two"]')).texts == ["one", "two"]
    saved("folder/de.txt", "eins"), saved("folder/fr.txt", "un")
    assert pool_of("folder").groups == ["de", "fr"]


def test_texts_from_python():
    texts = ["one", "two", "three", "four"]
    frame, dataset = pandas.DataFrame({"text": texts}), datasets.Dataset.from_dict({"text": texts})
    for source in (texts, {"text": texts}, frame, frame["text"], dataset, dataset["text"], [frame[:1], frame[1:]]):
        assert pool_of(source).texts == texts
    with pytest.raises(UserError, match=r"a\.csv does not exist"):
        pool_of(["a.csv", "b.csv"])


def test_pairs_choices_and_words():
    pairs = {"train_file": TRAIN | {"more": TRAIN["text"]}, "dev_file": None, "text_columns": ["text", "more"]}
    assert pool_of({"more": ["b"], "text": ["a"]}, **pairs).content(0) == ("a", "b")
    with pytest.raises(UserError, match="no column 'more'"):
        pool_of(["a", "b"], **pairs)
    questions = {"train_file": TRAIN | {"options": [["x", "y"]] * 20}, "dev_file": None, "choice_columns": "options"}
    assert pool_of({"text": ["q"], "options": [["1", "2", "3"]]}, **questions).choices == [["1", "2", "3"]]

    tags = {"train_file": labelled("token-classification"), "dev_file": None, "objective": "token-classification"}
    words = [["Ann", "left", "."], ["So", "did", "Bo"]]
    sources = [
        words,
        saved("lines.txt", "Ann left.\n\nSo did Bo\n"),
        saved("conll.txt", "Ann B-X\nleft O\n. O\n\nSo O\ndid O\nBo B-X\n"),
        saved("rows.csv", "sentence_id,word\n1,Ann\n1,left\n1,.\n2,So\n2,did\n2,Bo\n"),
    ]
    assert [pool_of(source, **tags).parts for source in sources] == [words] * 4


@pytest.mark.parametrize(
    ("words", "setting", "expected"),
    [
        ("--unlabelled", "", ()),
        ("--unlabelled de fr", "", ("de", "fr")),
        ("", "true", ()),
        ("", "[]", ()),
        ("", "[a.txt, b.txt]", ("a.txt", "b.txt")),
        ("", "false", None),
    ],
)
def test_the_flag_may_be_bare(words, setting, expected):
    def parsed(argv):
        return parse_job(Parser("tdcl-train", ""), ["--task", "demo", *argv])

    given = parsed([*words.split(), "--config", saved("job.yaml", f"unlabelled: {setting}")])
    files = given.get("unlabelled")
    assert (None if files is None else tuple(map(str, files))) == expected
    assert parsed(as_flags(given)) == given
    assert as_flags({"unlabelled": True}) == ["--unlabelled"] and as_flags({"unlabelled": False}) == []


def test_blank_labels_are_the_datas_own_pool():
    train = saved("t.csv", {"text": [*TRAIN["text"], ""], "label": ["", " ", *TRAIN["label"][2:], ""]})
    with pytest.raises(UserError, match="With --unlabelled, a model labels"):
        load("custom", train_file=train)
    job, splits = resolved("custom", train_file=train, dev_file=DEV, unlabelled=True)
    assert (splits.unlabelled.ids, splits.unlabelled.lines) == (["t:0", "t:1"], [2, 3])
    assert splits.train.ids == list(map(str, range(2, 20))) and job.options["unlabelled"] == []
    assert pool_of(saved("u.txt", "more"), train_file=train).groups == ["t", "t", "u"]


@pytest.mark.parametrize(
    ("objective", "labels", "expected"),
    [
        ("regression", {"label": [None, 0.0, 1.5, 2.5]}, ["row 0"]),
        ("multi-label", {"label": [None, [], ["a"], ["b"]]}, ["row 0"]),
        ("multi-label", {"label": [None, "", "a", "b"]}, []),
        ("multi-label", {"a": [None, 0, 1, None], "b": [None, 0, 0, 1]}, ["row 0"]),
        ("multi-label", {"a": ["", "", "x", ""], "b": ["", "", "", "x"]}, []),
        ("token-classification", {"label": [None, ["O", "O"], ["O", "B-X"], []]}, ["row 0", "row 3"]),
    ],
)
def test_what_is_blank_depends_on_the_objective(objective, labels, expected):
    dev = {"text": ["dev row"]} | {name: cells[2:3] for name, cells in labels.items()}
    options = {"train_file": {"text": TRAIN["text"][:4], **labels}, "dev_file": dev, "label_column": list(labels)}
    assert pool_of(["one", "two"], objective=objective, **options).texts == [*expected, "one", "two"]


def test_copies_stay_out_and_are_counted(caplog):
    texts = ["Dev  One!", "DEV TWO", "a test", "Row 3.", "new", "", "New", "newer", "newer"]
    pool = pool_of(texts, test_file={"text": ["A test"]}, skip_tests=True, max_eval_examples=1)
    assert pool.texts == ["new", "newer"]
    assert (
        "Using 2 of 9 unlabelled rows. Kept out are copies of dev or test texts: 3; copies of training rows: 1; "
        "repeats: 2; blank rows: 1."
    ) in caplog.text
    assert len(pool_of(TRAIN, max_train_examples=5)) == 15


def test_versions_and_customers_of_dev_stay_out():
    ids, customers = [f"t{number}" for number in range(20)], [f"c{number // 2}" for number in range(20)]
    train, texts = TRAIN | {"id": ids, "customer": customers}, [f"Zeile {number}" for number in range(20)]
    for more, options in [({"id": ids}, {}), ({"customer": customers}, {"holdout_by": "customer", "dev_share": 0.3})]:
        splits = load("custom", train_file=train, unlabelled={"text": texts, **more}, **options)
        assert splits.unlabelled.texts == [texts[int(row)] for row in splits.train.ids]
    numbered = {"train_file": TRAIN | {"id": range(20)}, "dev_file": DEV | {"id": range(2)}}
    assert len(pool_of({"text": texts, "id": range(20)}, **numbered)) == 20


def test_ids_are_never_those_of_other_rows():
    train = TRAIN | {"id": [f"u:{number}" for number in range(20)]}
    pool = pool_of(saved("u.csv", "id,text\n1,one\nx,two\nx,three\n"), train_file=train, dev_file=None, id_column="id")
    assert pool.ids == ["u:1#2", "u:x", "u:x#2"]


def test_the_sample_is_even_nested_and_ignores_the_order(caplog):
    rows = {"text": [f"text {number}" for number in range(100)], "lang": ["de"] * 60 + ["fr"] * 37 + ["sw"] * 3}
    options = {"train_file": TRAIN | {"lang": ["en"] * 20}, "dev_file": None, "group_column": "lang"}
    small, large = (pool_of(rows, max_unlabelled=size, **options) for size in (8, 23))
    assert Counter(large.groups) == {"de": 10, "fr": 10, "sw": 3} and set(small.ids) < set(large.ids)
    assert "--max-unlabelled takes more, up to 100." in caplog.text
    backwards = {name: cells[::-1] for name, cells in rows.items()}
    assert pool_of(backwards, max_unlabelled=8, **options).texts == small.texts[::-1]
    assert pool_of(rows, max_unlabelled=8, data_seed=1, **options).texts != small.texts


def test_bad_rows_follow_the_flag():
    saved("u.jsonl", '{"text": "one"}\n' * 3 + '{"text": \n{"text": "two"}\n')
    with pytest.raises(UserError, match=r"(?s)u\.jsonl, line 4.*--skip-bad-rows"):
        pool_of("u.jsonl")
    assert pool_of("u.jsonl", skip_bad_rows=True).texts == ["one", "two"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unlabelled": True}, "whose label is blank, and there are none"),
        ({"unlabelled": None, "max_unlabelled": 5}, "Add that flag"),
        ({"unlabelled": DEV}, "nothing for --unlabelled. Kept out are copies of dev or test texts: 2."),
        ({"unlabelled": ["", " "]}, "has no text to use"),
        ({"unlabelled": {"body": ["a"]}}, "no column 'text'"),
        ({"unlabelled": True, "train_file": TRAIN | {"label": [""] * 20}}, "no labelled rows"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(UserError, match=message):
        pool_of(**options)


def test_a_tasks_own_pool_is_used_only_under_the_flag(monkeypatch):
    with pytest.raises(UserError, match="--task demo has no unlabelled rows"):
        load("demo", demo_size=50, unlabelled=True)
    plain, own = Demo.load, tdcl.Examples(texts=["one", "two"], labels=[0, 0], label_names=["x"])
    monkeypatch.setattr(Demo, "load", lambda task, options: replace(plain(task, options), unlabelled=own))
    assert load("demo", demo_size=50).unlabelled is None
    splits = load("demo", demo_size=50, unlabelled=True)
    assert splits.unlabelled.texts == own.texts and not splits.unlabelled.is_labelled
    assert splits.unlabelled.label_names == splits.train.label_names


def test_a_run_keeps_its_pool_under_other_tests_and_is_evaluated_without_it(tiny, cli):
    train = saved("t.csv", {"text": [*TRAIN["text"], "one", "two"], "label": [*TRAIN["label"], "", ""]})
    tests = {text: saved(f"{text}.csv", {"text": [text], "label": ["a"]}) for text in ("one", "two", "new")}
    options = {"train_file": train, "dev_file": None, "model": tiny(), "epochs": 1, "save_dir": "run"}
    run = tdcl.train(unlabelled=saved("u.txt", "three"), test_file=tests["one"], **options)
    assert pool_of("u.txt", test_file=tests["new"], **options).texts == ["two", "three"]
    with pytest.raises(UserError, match=r"1 texts of two\.csv are among the unlabelled rows.*tdcl-eval"):
        pool_of("u.txt", test_file=tests["two"], **options)
    Path("u.txt").unlink()
    assert f"{100 * run.results['dev']['accuracy']:.1f}" in cli("evaluate", "run", split="dev").out
