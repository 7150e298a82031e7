"""What a label column becomes, and whether the advice of each refusal gives the right result."""

import re
import shlex
from collections import Counter

import numpy as np
import pytest
from helpers import ROOT, load

import tdcl
from tdcl.data.labels import class_positions, label_key
from tdcl.data.tokenising import tokenize
from tdcl.models.loading import load_tokenizer
from tdcl.objectives import OBJECTIVES
from tdcl.tables.export import write_table
from tdcl.tasks.from_table import Columns, ExampleReader

CASES = ROOT / "tests/cases"
TOPICS = ["bicycle", "garden", "kitchen"]


def rows(labels, **more):
    return {"text": [f"text {row}" for row in range(len(labels))], "label": list(labels)} | more


def read(source, **options):
    return load("custom", train_file=source, dev_file=source, **options).train


def refusal(source, **options):
    with pytest.raises(tdcl.UserError) as caught:
        read(source, **options)
    return str(caught.value)


def advised(message):
    """The first flags that a message says to pass, as options."""
    words = shlex.split(re.search(r"[Pp]ass (--objective [\w-]+( --label-separator '.')?)", message)[1])
    return {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}


@pytest.mark.parametrize(
    "sizes",
    [
        {"-1": 4, "0": 20, "1": 30},
        {"-1": 15, "0": 55, "1": 13, "2": 5},
        {"-1": 2, "1": 40},
        {"-1": 9, "0": 9, "+1": 9, "mixed": 2},
        {"-2": 9, "-1": 1, "0": 9, "1": 9},
        *(
            dict.fromkeys(labels, 5)
            for labels in (
                ["NA", "EU", "APAC"],
                ["NA", "DE", "ZA"],
                ["C", "C++", "C#"],
                ["food, drink", "food", "other"],
                ["A", "A-", "A+", "level 1", "level -1", "1-2", "12"],
                ["+", "-", "0"],
                ["None", "unknown", "total", "[PERSON]", "(other)", "[0, 10)", "kids'"],
                ["1", "2", "3", "4", "5"],
            )
        ),
    ],
    ids=" ".join,
)
def test_classes_that_only_look_odd_are_classes(sizes, caplog):
    assert Counter(read(rows(list(Counter(sizes).elements()))).label_texts()) == sizes and not caplog.messages


@pytest.mark.parametrize(
    ("classes", "mark"),
    [("012", "-1"), ("0123456", "-1.0"), (TOPICS, "-1"), ("01", "-100"), (["POS", "NEG"], "NA"), (TOPICS, "#N/A")],
)
def test_a_mark_for_no_label_is_left_out_or_a_class_as_the_user_says(classes, mark):
    table = rows([mark] * 2 + list(classes) * 9)
    message = refusal(table)
    assert "no label" in message and "--skip-bad-rows" in message
    skipped = read(table, skip_bad_rows=True)
    assert skipped.label_names == sorted(classes) and skipped.ids[0] == "2"
    assert set(read(table, **advised(message)).label_names) == {*classes, label_key(mark) if mark[0] == "-" else mark}


@pytest.mark.parametrize("footer", [("Total", "30"), ("Grand total:", "30"), ("30", "Total"), ("", "Total")])
def test_a_total_is_no_class(footer):
    table = rows(TOPICS * 10)
    table = {name: [*cells, cell] for (name, cells), cell in zip(table.items(), footer, strict=True)}
    assert re.search("row 30: .*\n--skip-bad-rows", refusal(table))
    assert read(table, skip_bad_rows=True).label_names == TOPICS


def test_the_cases_that_are_refused_and_their_ways_out():
    joined, scores, hidden = (
        CASES / name
        for name in ("joined-labels/train.csv", "scores-as-labels/train.csv", "hidden-labels/some/train.jsonl")
    )
    assert "'bicycle,garden'" in refusal(joined) and read(joined, **advised(refusal(joined))).label_names == TOPICS
    assert read(scores, **advised(refusal(scores))).targets[:2] == [2.4, 4.8]
    for file, num_classes in ((joined, 6), (scores, 26), (hidden, 4)):
        assert "--objective single-label" in refusal(file)
        assert read(file, objective="single-label").num_outputs == num_classes
    assert len(read(hidden, skip_bad_rows=True)) == 56


def test_spellings_are_merged_in_every_split():
    train = rows(["cancel_order"] * 3 + ["Cancel order", "cancelOrder", "cancel-order.", "top up", "top up"])
    splits = load("custom", train_file=train, dev_file=rows(["CANCEL  ORDER"]), test_file=[rows(["Top_Up"])])
    assert splits.train.label_names == ["cancel_order", "top up"] and splits.train.labels.tolist() == [0] * 6 + [1] * 2
    assert (splits.dev.labels.tolist(), splits.test["test"].labels.tolist()) == ([0], [1])


def test_a_sheet_may_spell_a_label_otherwise(tmp_path):
    train = rows(["cancel_order", "top up"] * 2)
    write_table(tmp_path / "sheet.csv", {"id": [0], "text": ["text 0"], "true_label": ["Top_Up"]})
    assert read(train, reviewed=[tmp_path / "sheet.csv"]).label_texts()[0] == "top up"


def test_a_model_with_two_spellings_as_classes_keeps_both():
    names = ["Cancel order", "cancel_order", "['a']", "-1"]
    examples = ExampleReader(Columns(), "utf-8", label_names=names).read(rows(names[::-1]), "test")
    assert examples.labels.tolist() == [3, 2, 1, 0] and class_positions(names)["a"] == 2


def test_fingerprints_are_those_of_stored_runs():
    table = rows(["card_arrival", "reverted_card_payment?", "Refund_not_showing_up", "1.0"], id=[4, 3, 2, 1])
    assert read(table).fingerprint == "bafa95b5fa12077216c5324bd4fc3796"


@pytest.mark.parametrize(
    "pattern",
    ["[a, b]", "{a,b}", "(a, b)", "('a', 'b')", "{'a', 'b'}", "['a' 'b']", "[\u201ca\u201d, \u2018b\u2019]",
     'c("a", "b")', "[a; b]", "[a], [b]", "[['a'], ['b']]", "'a', 'b'", "a | b", "a/b", "a b", '{"a": 1, "b": true}'],
)  # fmt: skip
def test_the_advice_for_several_labels_gives_those_labels(pattern):
    table = rows([re.sub(r"\bb\b", "anger", re.sub(r"\ba\b", "joy", pattern)), "joy", "anger"] * 3)
    options = advised(refusal(table))
    assert read(table, **options).targets[:3] == [["anger", "joy"], ["joy"], ["anger"]]
    assert read(table, **{"label_separator": ","} | options).label_names == ["anger", "joy"]


def test_lists_of_one_and_of_none():
    table = rows(["[joy]", "('joy',)", "{joy}", "set()", "()", "[]", "['food, drink']", "[joy (mild), kids']"])
    expected = [*[["joy"]] * 3, [], [], [], ["food, drink"], ["joy (mild)", "kids'"]]
    assert read(table, objective="multi-label").targets == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a,b", "b,c"], "--label-separator ','"),
        (["a~b", "a", "b"], "--label-separator '~'"),
        ([["a", "b"], "NA"], "no label"),
        ([[3, 0, 0], [1, 1, 1]], "counts of votes"),
        ([{"a": 0.8, "b": 0.2}], "shares"),
        ([[0, 1, 1], [1, 0, 1], [1, 1]], "2 flags, where most rows have 3"),
        ([["O", "O", "B-x"], ["O"]], "token-classification"),
    ],
)
def test_what_is_no_set_of_labels_is_refused(labels, message):
    assert message in refusal(rows(labels), objective="multi-label")


def test_shares_are_refused_with_no_advice_to_skip_them():
    for name, options in (("train.jsonl", {}), ("columns.csv", {"label_column": TOPICS})):
        message = refusal(CASES / "shares-as-labels" / name, objective="multi-label", **options)
        assert "shares" in message and "Write 1" in message and "skip" not in message
    flags = rows([[1, 0, 1], [], [False, True, False]])
    assert read(flags, objective="multi-label").targets == [["0", "2"], [], ["1"]]


def test_labels_in_an_object():
    choices = read(CASES / "labels-in-an-object/choices.csv", objective="multi-label")
    cats = read(CASES / "labels-in-an-object/cats.jsonl", objective="multi-label", label_column="cats")
    assert (choices.label_names, choices.targets[1]) == (TOPICS, ["bicycle", "kitchen"])
    assert choices.fingerprint == cats.fingerprint


def test_a_merged_cell_labels_all_of_its_rows():
    examples = read(CASES / "merged-cells/train.xlsx", objective="multi-label")
    assert Counter(examples.label_texts()) == dict.fromkeys(TOPICS, 20)


def test_annotators_who_agree_give_one_label():
    examples = read(CASES / "annotators-agree/train.jsonl", label_column="label.responses")
    assert (len(examples), examples.label_names) == (60, TOPICS)
    table = rows([["a", "A"], "['b', 'b']", ["a", "b"], {"choices": ["b"]}, "['a']"])
    assert read(table, skip_bad_rows=True).labels.tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("table", "options", "lost"),
    [
        (rows("aabbc", text=[*"wxyz", ""]), {}, "'c'"),
        (rows([*"aabb", ["a", "c"]]), {}, "'c'"),
        (rows([["a", "b"], ["a"], ["c"]], text=["x", "y", ""]), {"objective": "multi-label"}, "'c'"),
        (rows("101", b=["", "", "ja"]), {"label_column": ["label", "b"]}, "'ja'"),
        (rows("110", b=[0, 0, 1], text=["x", "y", ""]), {"label_column": ["label", "b"]}, "'b'"),
    ],
)
def test_skipping_never_drops_a_class(table, options, lost):
    options = options | ({"objective": "multi-label"} if options else {})
    assert lost in refusal(table, **options) and "--skip-bad-rows" not in refusal(table, **options)
    assert "would drop a class" in refusal(table, skip_bad_rows=True, **options)


def test_skipping_never_hides_a_label_that_training_lacks():
    options = {"train_file": rows("abab"), "dev_file": rows("ab"), "skip_bad_rows": True}
    assert len(load("custom", test_file=[rows(["a", "", "-1", "b"])], **options).test["test"]) == 2
    assert load("custom", test_file=[rows("??")], **options).test["test"].labels is None
    with pytest.raises(tdcl.UserError, match=r"(?s)'c' is not among.*flatter"):
        load("custom", test_file=[rows("abc")], **options)


def test_answers_in_another_format_are_not_skipped():
    table = rows("1212", a=list("wxyz"), b=list("zyxw"))
    options = {"choice_columns": ["a", "b"], "answer_format": "index", "skip_bad_rows": True}
    assert "written as one-based" in refusal(table, **options)


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_one_of_two_texts_may_be_blank(tiny, family):
    table = rows("abab", text=["rain", None, "snow", " "], body=["", "goal", "rain", ""])
    examples = read(table, text_columns=["text", "body"], skip_bad_rows=True)
    assert (examples.texts, examples.pairs) == (["rain", "", "snow"], ["", "goal", "rain"])
    tokenizer = load_tokenizer(tiny(family))
    alone = [tokenize(examples.take([row]), tokenizer, 16).ids for row in range(3)]
    assert np.concatenate(alone).tolist() == tokenize(examples, tokenizer, 16).ids.tolist()


def translations(folder, *, joined=False, **columns):
    labels = np.random.default_rng(0).choice(TOPICS, 30).tolist()
    parts = {name: rows(labels, text=[f"{name} {row}" for row in range(30)], **columns) for name in ("de", "en")}
    if joined:
        parts = {"all": {name: parts["de"][name] + parts["en"][name] for name in parts["de"]}}
    for name, part in parts.items():
        write_table(folder / f"{name}.csv", part)
    return folder


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize(("column", "id_column"), [("id", None), ("key", "key")])
def test_rows_that_share_an_id_stay_on_one_side(tmp_path, joined, column, id_column):
    folder = translations(tmp_path, joined=joined, **{column: list(range(100, 130))})
    splits = load("custom", train_file=folder, id_column=id_column)
    train, dev = ({text.split()[1] for text in split.texts} for split in (splits.train, splits.dev))
    assert dev and not dev & train and len({*splits.train.ids, *splits.dev.ids}) == 60


def test_without_ids_the_lines_of_parallel_files_stay_together(tmp_path):
    assert read(translations(tmp_path, id=[1] * 30)).originals.tolist() == [*range(30)] * 2
    write_table(tmp_path / "en.csv", rows(TOPICS * 10))
    assert read(tmp_path).origins is None


@pytest.mark.parametrize("ids", [[1] * 60, [1, 2, 3] * 20, range(60), [None] * 60])
def test_a_column_that_holds_no_shared_ids_changes_nothing(ids):
    examples = read(rows("ab" * 30, id=list(ids)))
    assert examples.origins is None and examples.fingerprint == read(rows("ab" * 30)).fingerprint


def test_further_columns_are_read_as_numbers():
    def examples(**options):
        reader = ExampleReader(Columns(**options), "utf-8", OBJECTIVES["single-label"]())
        return reader.read_training(rows("1212", level=["3", "hard", "0,5", 2]), numbers=["level", "label"])[0]

    with pytest.raises(tdcl.UserError, match="row 1: column 'level' holds 'hard', not a number"):
        examples()
    assert examples(skip_bad_rows=True).columns == {"level": [3, 0.5, 2], "label": [1, 1, 2]}
